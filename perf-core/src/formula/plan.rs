use std::collections::{HashMap, HashSet};

use super::compile::{self, EventUse, Unit};
use super::environment::not_counted;
use super::error::quoted;
use super::file::Set;
use super::program::{self, Step, StepId};
use super::{Environment, Error, Variables, event_text};

/// One value that is shown for each row.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    name: String,
    unit: Option<String>,
    /// The set that prints it, and the modifiers that the set was selected with.
    set: Option<(String, String)>,
}

impl Output {
    /// The printed variable or the metric. Where several sets print one name it is `set.name`,
    /// and where one set is selected with different modifiers, `name:modifiers`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A vendor metric's unit, such as `%` or `MB/s`. The value is already scaled to it.
    pub fn unit(&self) -> Option<&str> {
        self.unit.as_deref()
    }
}

/// The events to open and the values to compute from them.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    events: Vec<String>,
    outputs: Vec<Output>,
    /// Each unit with the steps of its outputs, in the order of `outputs`.
    units: Vec<(Unit, Vec<StepId>)>,
}

impl Plan {
    /// The event lists to open: those given, with a group in the place of each `formula-NAME`,
    /// and then one of the events that metrics need besides. A list left empty is dropped.
    pub fn events(&self) -> &[String] {
        &self.events
    }

    /// The values that each row gets.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// Finds the formulas' events among the names of those that a run reports.
    pub fn bind(&self, event_names: &[impl AsRef<str>]) -> Result<Evaluator, Error> {
        let names: Vec<&str> = event_names.iter().map(AsRef::as_ref).collect();
        let mut units = Vec::new();
        let mut groups_taken = HashSet::new();
        for (unit, printed) in &self.units {
            let columns = find_columns(&unit.events, &names, &mut groups_taken)?;
            let steps = unit.steps.iter().map(|&step| match step {
                Step::Event(event) => Step::Event(columns[event]),
                other => other,
            });
            units.push((steps.collect(), printed.clone()));
        }
        Ok(Evaluator { outputs: self.outputs.clone(), units })
    }

    pub(super) fn add_events(&mut self, items: &[String]) {
        if !items.is_empty() {
            self.events.push(items.join(","));
        }
    }

    pub(super) fn event_names(&self) -> Vec<String> {
        let items = self.events.iter().flat_map(|list| event_text::split(list));
        items.flat_map(event_text::names).map(str::to_owned).collect()
    }

    /// Adds a set's values, and returns its group unless it has no events.
    pub(super) fn add_set(
        &mut self,
        set: &Set,
        modifiers: &str,
        environment: &dyn Environment,
    ) -> Result<Option<String>, Error> {
        let (unit, steps) = compile::set(set, modifiers, environment)?;
        for used in &unit.events {
            environment.check_event(&used.event.text).map_err(|why| unusable(used, why))?;
        }
        let events: Vec<&str> = unit.events.iter().map(|used| &*used.event.text).collect();
        let group = (!events.is_empty()).then(|| format!("{{{}}}", events.join(",")));
        let (mut printed, mut seen) = (Vec::new(), HashSet::new());
        for (name, step) in set.printed.iter().zip(steps).filter(|(it, _)| seen.insert(&it.text)) {
            let set = Some((set.name.text.clone(), modifiers.to_owned()));
            self.outputs.push(Output { name: name.text.clone(), unit: None, set });
            printed.push(step);
        }
        self.units.push((unit, printed));
        Ok(group)
    }

    pub(super) fn add_metrics(
        &mut self,
        unit: Unit,
        outputs: Vec<(&str, Option<String>, StepId)>,
        counted: &[String],
    ) {
        let mut missing: Vec<String> = Vec::new();
        for EventUse { event, .. } in &unit.events {
            if !counted.iter().chain(&missing).any(|name| event_text::same(name, &event.text)) {
                missing.push(event.text.clone());
            }
        }
        // A weak group covers one stretch of time where it fits, and falls apart where it does not.
        if missing.len() > 1 {
            missing = vec![format!("{{{}}}:W", missing.join(","))];
        }
        self.add_events(&missing);
        self.units.push((unit, outputs.iter().map(|&(.., step)| step).collect()));
        let outputs = outputs.into_iter();
        self.outputs.extend(outputs.map(|(name, unit, _)| Output {
            name: name.into(),
            unit,
            set: None,
        }));
    }

    /// Makes the outputs' names unique, since they are keys in JSON.
    pub(super) fn tell_outputs_apart(&mut self) {
        let mut sets_of_name = HashMap::<String, Vec<Option<String>>>::new();
        for output in &self.outputs {
            let set = output.set.as_ref().map(|(set, _)| set.clone());
            sets_of_name.entry(output.name.clone()).or_default().push(set);
        }
        for output in &mut self.outputs {
            let (sets, Some((set, modifiers))) = (&sets_of_name[&output.name], &output.set) else {
                continue;
            };
            if sets.iter().any(|other| other.as_ref() != Some(set)) {
                output.name = format!("{set}.{}", output.name);
            }
            if sets.len() > 1 && !modifiers.is_empty() {
                output.name = format!("{}:{modifiers}", output.name);
            }
        }
    }
}

fn unusable(used: &EventUse, why: impl std::fmt::Display) -> Error {
    let message = format_args!("can't use the event {}: {why}", quoted(&used.event.text));
    used.source.error(used.event.offset, message)
}

/// The index in `names` of each event that a unit uses.
fn find_columns(
    events: &[EventUse],
    names: &[&str],
    groups_taken: &mut HashSet<usize>,
) -> Result<Vec<usize>, Error> {
    let as_asked: Vec<String> =
        events.iter().map(|used| event_text::name(&used.event.text).to_owned()).collect();
    let position = |wanted: &String| names.iter().position(|name| event_text::same(name, wanted));
    // Without rights every event falls back to user space. Mixing the two would be a wrong ratio.
    let fell_back =
        |name: &String| Some(event_text::user_only(name)).filter(|it| position(it).is_some());
    let all_user_only = || {
        let stays = |name: &String| name.ends_with(":u").then(|| name.clone());
        as_asked
            .iter()
            .map(|name| fell_back(name).or_else(|| stays(name)))
            .collect::<Option<Vec<_>>>()
    };
    let wanted = if as_asked.iter().all(|name| position(name).is_some()) {
        as_asked.clone()
    } else {
        all_user_only().unwrap_or_else(|| as_asked.clone())
    };
    // Under multiplexing only the members of one group cover the same time, so an event that was
    // opened twice is taken from the place where the whole set stands together.
    let stands_at = |&start: &usize| {
        names.len() - start >= wanted.len()
            && wanted.iter().zip(&names[start..]).all(|(a, b)| event_text::same(a, b))
    };
    let mut starts = (0..names.len()).filter(stands_at);
    let first = starts.clone().next();
    if let Some(start) = starts.find(|start| !groups_taken.contains(start)).or(first) {
        if !wanted.is_empty() {
            groups_taken.insert(start);
        }
        return Ok((start..start + wanted.len()).collect());
    }
    let columns = wanted.iter().zip(events);
    columns
        .map(|(name, used)| position(name).ok_or_else(|| unusable(used, not_counted(names))))
        .collect()
}

/// Computes a plan's values from rows of counts.
#[derive(Clone, Debug, Default)]
pub struct Evaluator {
    outputs: Vec<Output>,
    units: Vec<(Vec<Step>, Vec<StepId>)>,
}

impl Evaluator {
    /// The values that each row gets.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// For each of [`outputs`](Self::outputs), the events that it is computed from, as indices into
    /// the names passed to [`Plan::bind`].
    pub fn inputs(&self) -> Vec<Vec<usize>> {
        let of_unit = self.units.iter().flat_map(|(steps, printed)| {
            printed.iter().map(|&step| program::events_behind(steps, step))
        });
        of_unit.collect()
    }

    /// One value for each of [`outputs`](Self::outputs); `None` where a count is missing or a
    /// divisor is zero.
    ///
    /// `count` is given an index into the names passed to [`Plan::bind`], and returns that event's
    /// count in its unit, or `None` if it was not counted.
    pub fn evaluate(
        &self,
        count: impl Fn(usize) -> Option<f64>,
        variables: Variables,
    ) -> Vec<Option<f64>> {
        let mut results = Vec::with_capacity(self.outputs.len());
        for (steps, printed) in &self.units {
            let values = program::run(steps, &count, variables);
            results.extend(printed.iter().map(|&step| values[step]));
        }
        results
    }
}
