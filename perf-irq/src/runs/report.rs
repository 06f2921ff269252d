//! Adds measurements up into the lines that a reader sees.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use perf_core::formula::{Output, Plan, Variables};

use super::increments::Increments;
use super::measurement::join;
use super::metrics::Metrics;
use super::served::Servers;
use super::{Aggregation, Area, Line, Measure, Measurement, Setup, line};
use crate::model::cores::Need;
use crate::{Combine, Context, Error, Figure, Row, Snapshot, Split, Untimed, WorkUnit};

/// One interval, one run, or the mean of repeated runs, with a line for each context and for each
/// part of it that the [`Setup`] splits off.
///
/// ```no_run
/// use perf_irq::runs::{Measure, Report, Run};
///
/// let run = Run::load("perf.data")?;
/// for line in Report::new(run.setup(), &run.repeats(), &[])?.lines() {
///     let (time, error) = (line.per_call(Measure::TIME), line.standard_error(Measure::TIME));
///     println!("{}: {time:?} ns a call, +- {error:?}", line.row().id());
/// }
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Debug)]
pub struct Report<'a> {
    setup: &'a Setup,
    snapshot: Snapshot,
    lines: Vec<Line>,
    end_ns: Option<u64>,
    /// Each run's length.
    pub(super) elapsed_ns: Vec<f64>,
    workload_ns: Option<[u64; 2]>,
    findings: Vec<String>,
    event_keys: Vec<String>,
    metrics: Metrics,
}

impl<'a> Report<'a> {
    /// `runs` are repeats, or a single interval. Where `plans` have two formulas of one name, the
    /// later one is computed.
    pub fn new(setup: &'a Setup, runs: &[Measurement], plans: &[Plan]) -> Result<Self, Error> {
        let has_totals = runs.windows(2).any(|pair| pair[0].snapshot.overlaps(&pair[1].snapshot));
        let increments = has_totals.then(|| Increments::default().of(runs));
        let runs = increments.as_deref().unwrap_or(runs);
        let last = check(runs)?;
        let mut snapshot = Snapshot { rows: Vec::new(), ..join(runs).unwrap_or_default() };
        if let Some(untimed) = &mut snapshot.untimed {
            *untimed = Untimed::totals(untimed.drain(..), setup.aggregation != Aggregation::Global);
            // Rounded up, so that what ran at all is not shown as 0.
            untimed.iter_mut().for_each(|it| it.calls = it.calls.div_ceil(runs.len() as u64));
        }
        let names: Vec<&str> = snapshot.events.iter().map(|event| event.name.as_str()).collect();
        Ok(Self {
            setup,
            lines: fold(setup, runs),
            end_ns: last.end_ns,
            elapsed_ns: runs.iter().map(|run| run.snapshot.elapsed_ns as f64).collect(),
            workload_ns: last.workload_ns.filter(|_| runs.len() == 1),
            findings: last.findings.clone(),
            event_keys: snapshot.event_keys(),
            metrics: Metrics::bind(plans, &names)?,
            snapshot,
        })
    }

    /// The setup that it was made with.
    pub fn setup(&self) -> &'a Setup {
        self.setup
    }

    /// All but the rows. Time and drops are summed over the runs; untimed calls are their mean.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The lines, costliest first.
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// The lines of interrupt contexts.
    pub fn interrupts(&self) -> Vec<&Line> {
        self.lines.iter().filter(|line| line.is_interrupt()).collect()
    }

    /// [`Measurement::end_ns`], if it is of an interval.
    pub(crate) fn end_ns(&self) -> Option<u64> {
        self.end_ns
    }

    /// [`Measurement::workload_ns`], if it is of a single run.
    pub(crate) fn workload_ns(&self) -> Option<[u64; 2]> {
        self.workload_ns
    }

    /// The last run's [`Measurement::findings`].
    pub fn findings(&self) -> &[String] {
        &self.findings
    }

    /// [`Snapshot::event_keys`].
    pub fn event_keys(&self) -> &[String] {
        &self.event_keys
    }

    /// How many repeats there are.
    pub fn runs(&self) -> usize {
        self.elapsed_ns.len()
    }

    /// One run's share of a sum over all runs, rounded.
    pub fn mean(&self, sum: u64) -> u64 {
        mean(sum, self.runs())
    }

    /// A value as it is shown: a sum becomes the mean of the runs.
    pub fn value(&self, measure: Measure, line: &Line) -> Option<u64> {
        match measure {
            Measure::Figure(figure) => self.figure(figure, line),
            Measure::Event(_) => Some(self.mean(line.total(measure)?)),
        }
    }

    pub(crate) fn figure(&self, figure: &Figure, line: &Line) -> Option<u64> {
        let value = figure.of(&line.row)?;
        Some(if figure.combine == Combine::Sum { self.mean(value) } else { value })
    }

    /// [`Line::standard_error`] for the runs' length.
    pub(crate) fn elapsed_standard_error(&self) -> Option<f64> {
        line::standard_error(&self.elapsed_ns)
    }

    /// The line's time as a share of one CPU.
    pub fn share(&self, line: &Line) -> Option<f64> {
        Some(line.row.time_ns? as f64 / self.snapshot.elapsed_ns.max(1) as f64)
    }

    /// An event's mean count, in its unit.
    pub fn quantity(&self, line: &Line, event: usize) -> Option<f64> {
        let count = line.total(Measure::Event(event))? as f64 / self.runs() as f64;
        Some(count * self.scale(event))
    }

    /// What an event's count is multiplied by to be in its unit.
    pub fn scale(&self, event: usize) -> f64 {
        self.snapshot.events.get(event).and_then(|event| event.scale).unwrap_or(1.0)
    }

    /// The values that the formulas compute.
    pub fn metrics(&self) -> &[Output] {
        &self.metrics.outputs
    }

    /// One value for each of [`Report::metrics`], computed on the [CPUs that have its
    /// events](Row::for_formula).
    pub fn evaluate(&self, line: &Line) -> Vec<Option<f64>> {
        let mut values = self.evaluate_whole(line);
        for (index, inputs) in self.metrics.inputs.iter().enumerate() {
            if let Cow::Owned(part) =
                line.narrowed(&Need::of_formula(inputs, &self.snapshot.events))
            {
                values[index] = self.evaluate_whole(&part)[index];
            }
        }
        values
    }

    fn evaluate_whole(&self, line: &Line) -> Vec<Option<f64>> {
        let mean = |sum: Option<u64>| Some(sum? as f64 / self.runs() as f64);
        let done = |unit| mean(line.work(unit));
        let variables = Variables::new()
            .work(done(WorkUnit::Packets), done(WorkUnit::Requests))
            .means(mean(line.row.calls), mean(line.row.time_ns))
            .elapsed_ns(self.mean(self.snapshot.elapsed_ns));
        self.metrics.evaluate(|event| self.quantity(line, event), variables)
    }
}

/// Checks that `runs` can be averaged, and returns the last.
pub(super) fn check(runs: &[Measurement]) -> Result<&Measurement, Error> {
    let last = runs.last().ok_or_else(|| Error::usage("the run holds no results"))?;
    let keys = last.snapshot.event_keys();
    let mut starts = HashSet::new();
    for Measurement { snapshot, .. } in runs {
        if snapshot.event_keys() != keys {
            return Err(Error::usage("the repeats of a run must all count the same events"));
        }
        if let Some((one, other)) = snapshot.coverage.as_ref().zip(last.snapshot.coverage.as_ref())
            && ((&one.contexts, &one.cpus) != (&other.contexts, &other.cpus)
                || !one.has_same_tasks(other))
        {
            return Err(Error::usage(
                "the repeats of a run must all cover the same contexts, CPUs and tasks",
            ));
        }
        if snapshot.start_id.is_some_and(|id| !starts.insert(id)) {
            return Err(Error::usage(
                "two repeats count the same time of one session; take each with the session's interval()",
            ));
        }
    }
    Ok(last)
}

pub(super) fn mean(sum: u64, runs: usize) -> u64 {
    let runs = runs as u64;
    sum / runs + u64::from(sum % runs * 2 >= runs)
}

fn fold(setup: &Setup, runs: &[Measurement]) -> Vec<Line> {
    let areas = areas(setup);
    let mut groups = BTreeMap::<_, Vec<(usize, &Row)>>::new();
    for (run, measurement) in runs.iter().enumerate() {
        for row in &measurement.snapshot.rows {
            let area = row.cpu.and_then(|cpu| match setup.aggregation {
                Aggregation::Global => None,
                _ => Some(areas.get(&cpu).cloned().unwrap_or_else(|| cpu_area(cpu))),
            });
            let key = (row.id(), area, Split::keys(&setup.by, row));
            groups.entry(key).or_default().push((run, row));
        }
    }
    let servers = Servers::of(runs.iter().flat_map(|run| &run.snapshot.rows));
    let lines = groups.into_iter().filter_map(|((_, area, _), rows)| {
        let mut line = Line::with_work(&rows, runs.len(), area, &servers)?;
        line.row.cpu = line.row.cpu.filter(|_| setup.aggregation == Aggregation::Cpu);
        Some(line)
    });
    let mut lines: Vec<Line> = lines.collect();
    lines.sort_by_key(|line| match line.row.context {
        Context::Outside | Context::Unbound => (true, Reverse((None, None))),
        _ => (false, Reverse((line.row.time_ns, line.row.calls))),
    });
    lines
}

fn cpu_area(cpu: u32) -> Area {
    Area { order: [u32::MAX, 0, cpu], label: format!("CPU{cpu}"), cpus: 1 }
}

/// The core or socket of each CPU whose place is known.
fn areas(setup: &Setup) -> HashMap<u32, Area> {
    let mut members = BTreeMap::<_, Vec<u32>>::new();
    for place in &setup.places {
        let area = match (setup.aggregation, place.position) {
            (Aggregation::Core, Some(order @ [socket, die, core])) => {
                (order, format!("S{socket}-D{die}-C{core}"))
            }
            (Aggregation::Socket, Some([socket, ..])) => ([socket, 0, 0], format!("S{socket}")),
            _ => continue,
        };
        members.entry(area).or_default().push(place.cpu);
    }
    let of_each_cpu = members.into_iter().flat_map(|((order, label), cpus)| {
        let area = Area { order, label, cpus: cpus.len() };
        cpus.into_iter().map(move |cpu| (cpu, area.clone()))
    });
    of_each_cpu.collect()
}
