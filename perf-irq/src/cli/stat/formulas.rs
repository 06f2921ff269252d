//! `-f`, `--metric` and `-M`, for live runs and stored ones.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use perf_core::EventParser;
use perf_core::formula::{
    Environment, Evaluator, Formulas, Plan, StoredRun, Variables, VendorMetric,
};
use serde::{Deserialize, Serialize};

/// Kept with every stored run, for formulas that are applied to it later.
const MACHINE_FACTS: [&str; 7] =
    ["num_cpus", "num_cpus_online", "num_cores", "num_dies", "num_packages", "smt_on", "core_wide"];

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Formulas")]
pub struct FormulaArgs {
    /// A file of formula sets; -e formula-NAME picks one. cpi, branch and cache are built in
    #[arg(short = 'f', long, value_name = "FILE")]
    formula: Vec<PathBuf>,

    /// A value to compute for each row, such as 'ipc=instructions/cycles'
    #[arg(long, value_name = "NAME=EXPR")]
    metric: Vec<String>,

    /// The vendor's metrics, as `list metrics` shows them
    #[arg(short = 'M', long, value_name = "NAMES", value_delimiter = ',')]
    metrics: Vec<String>,
}

/// All that it takes to plan a run's formulas again, without their files or their machine.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// Each file's name and text.
    files: Vec<(String, String)>,
    inline: Vec<String>,
    vendor: Vec<String>,
    event_lists: Vec<String>,
    answers: Answers,
}

/// What the machine said when the formulas were planned.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Answers {
    events: Vec<String>,
    /// The expression, and the scale with its unit.
    metrics: BTreeMap<String, (String, String)>,
    literals: BTreeMap<String, f64>,
    sources: BTreeMap<String, usize>,
    cpuids: BTreeMap<String, bool>,
}

impl FormulaArgs {
    /// Plans a live run of these `-e` strings.
    pub fn plan(
        &self,
        event_lists: &[String],
        parser: &EventParser,
    ) -> anyhow::Result<(Plan, Recipe)> {
        let vendor = self.vendor_metrics(parser)?;
        let formulas = self.load(&vendor)?;
        let witness = Witness { machine: parser, answers: RefCell::default() };
        let plan = formulas.plan(event_lists, &witness)?;
        let recipe = Recipe {
            files: formulas.sources().map(|(name, text)| (name.into(), text.into())).collect(),
            inline: self.metric.clone(),
            vendor,
            event_lists: event_lists.into(),
            answers: witness.answers.into_inner(),
        };
        Ok((plan, recipe))
    }

    /// Plans new formulas for a run that counted `events`.
    pub fn plan_stored(
        &self,
        selectors: &[String],
        events: &[&str],
        recipe: &Recipe,
        parser: &EventParser,
    ) -> anyhow::Result<Plan> {
        let run =
            Past { run: StoredRun::new(events.iter().copied()), answers: &recipe.answers, parser };
        Ok(self.load(&self.vendor_metrics(parser)?)?.plan(selectors, &run)?)
    }

    /// The metrics of `-M`, with each group replaced by its members.
    fn vendor_metrics(&self, parser: &EventParser) -> anyhow::Result<Vec<String>> {
        let mut names = Vec::new();
        for list in &self.metrics {
            names
                .extend(parser.metrics_called(list)?.iter().map(|metric| metric.name().to_owned()));
        }
        Ok(names)
    }

    fn load(&self, vendor: &[String]) -> anyhow::Result<Formulas> {
        let mut formulas = with_metrics(&self.metric, vendor)?;
        self.formula.iter().try_for_each(|path| formulas.load(path))?;
        Ok(formulas)
    }
}

fn with_metrics(inline: &[String], vendor: &[String]) -> anyhow::Result<Formulas> {
    let mut formulas = Formulas::new();
    inline.iter().try_for_each(|definition| formulas.add_metric(definition))?;
    vendor.iter().for_each(|name| formulas.add_vendor_metric(name));
    Ok(formulas)
}

impl Recipe {
    pub fn note_machine(&mut self, machine: &EventParser) {
        let facts = MACHINE_FACTS.map(|name| Some((name.into(), machine.literal(name)?)));
        self.answers.literals.extend(facts.into_iter().flatten());
    }

    pub fn plan(&self) -> anyhow::Result<Plan> {
        let mut formulas = with_metrics(&self.inline, &self.vendor)?;
        self.files.iter().try_for_each(|(name, text)| formulas.add_sets(name, text))?;
        Ok(formulas.plan(&self.event_lists, &self.answers)?)
    }
}

impl Environment for Answers {
    fn check_event(&self, event: &str) -> Result<(), String> {
        let known = self.events.iter().any(|known| known == event);
        if known { Ok(()) } else { Err("the run did not count it".into()) }
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        self.metrics.get(name).map(|(expression, unit)| VendorMetric::new(expression, Some(unit)))
    }

    fn literal(&self, name: &str) -> Option<f64> {
        self.literals.get(name).copied()
    }

    fn source_count(&self, event: &str) -> Option<usize> {
        self.sources.get(event).copied()
    }

    fn is_cpuid(&self, cpuid: &str) -> Option<bool> {
        self.cpuids.get(cpuid).copied()
    }
}

/// Asks the machine, and notes its answers.
struct Witness<'a> {
    machine: &'a EventParser,
    answers: RefCell<Answers>,
}

impl Environment for Witness<'_> {
    fn check_event(&self, event: &str) -> Result<(), String> {
        self.machine.check_event(event)?;
        self.answers.borrow_mut().events.push(event.into());
        Ok(())
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        let metric = Environment::vendor_metric(self.machine, name)?;
        let (expression, unit) = metric.parts();
        self.answers.borrow_mut().metrics.insert(name.into(), (expression.into(), unit));
        Some(metric)
    }

    fn literal(&self, name: &str) -> Option<f64> {
        let value = self.machine.literal(name)?;
        Some(*self.answers.borrow_mut().literals.entry(name.into()).or_insert(value))
    }

    fn source_count(&self, event: &str) -> Option<usize> {
        let count = self.machine.source_count(event)?;
        Some(*self.answers.borrow_mut().sources.entry(event.into()).or_insert(count))
    }

    fn is_cpuid(&self, cpuid: &str) -> Option<bool> {
        let is = self.machine.is_cpuid(cpuid)?;
        Some(*self.answers.borrow_mut().cpuids.entry(cpuid.into()).or_insert(is))
    }
}

/// A stored run's events and facts, with today's vendor tables.
struct Past<'a> {
    run: StoredRun,
    answers: &'a Answers,
    parser: &'a EventParser,
}

impl Environment for Past<'_> {
    fn check_event(&self, event: &str) -> Result<(), String> {
        self.run.check_event(event)
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        Environment::vendor_metric(self.parser, name)
    }

    fn literal(&self, name: &str) -> Option<f64> {
        self.answers.literal(name)
    }
}

/// A run's own formulas, then any that were added to it later.
#[derive(Default)]
pub struct Plans(pub Vec<Plan>);

pub struct Metric {
    pub name: String,
    pub unit: Option<String>,
}

pub struct Metrics {
    evaluators: Vec<Evaluator>,
    outputs: Vec<Metric>,
    /// For each of the evaluators' outputs, its index in `outputs`.
    slots: Vec<usize>,
}

impl Plans {
    /// A later formula takes the place of an earlier one of the same name.
    pub fn bind(&self, events: &[&str]) -> anyhow::Result<Metrics> {
        let evaluators =
            self.0.iter().map(|plan| plan.bind(events)).collect::<Result<Vec<_>, _>>()?;
        let (mut outputs, mut slots) = (Vec::new(), Vec::new());
        let mut by_name = BTreeMap::new();
        for output in evaluators.iter().flat_map(Evaluator::outputs) {
            let metric = Metric { name: output.name().into(), unit: output.unit().map(Into::into) };
            let slot = *by_name.entry(output.name()).or_insert(outputs.len());
            match outputs.get_mut(slot) {
                Some(earlier) => *earlier = metric,
                None => outputs.push(metric),
            }
            slots.push(slot);
        }
        Ok(Metrics { evaluators, outputs, slots })
    }
}

impl Metrics {
    pub fn outputs(&self) -> &[Metric] {
        &self.outputs
    }

    pub fn evaluate(
        &self,
        count: impl Fn(usize) -> Option<f64>,
        variables: Variables,
    ) -> Vec<Option<f64>> {
        let mut values = vec![None; self.outputs.len()];
        let computed = self.evaluators.iter().flat_map(|it| it.evaluate(&count, variables));
        computed.zip(&self.slots).for_each(|(value, &slot)| values[slot] = value);
        values
    }
}
