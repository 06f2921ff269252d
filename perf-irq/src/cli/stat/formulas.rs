//! `-f`, `--metric` and `-M`, for live runs and stored ones.

use std::collections::BTreeMap;
use std::path::PathBuf;

use perf_core::EventParser;
use perf_core::formula::{Evaluator, Formulas, Plan, Recipe, Variables};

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

impl FormulaArgs {
    /// Plans a live run of these `-e` strings.
    pub fn plan(
        &self,
        event_lists: &[String],
        parser: &EventParser,
    ) -> anyhow::Result<(Plan, Recipe)> {
        let (recipe, plan) = Recipe::new(&self.load(parser)?, event_lists, parser)?;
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
        Ok(self.load(parser)?.plan(selectors, &recipe.environment(events, parser))?)
    }

    fn load(&self, parser: &EventParser) -> anyhow::Result<Formulas> {
        let mut formulas = Formulas::new();
        for list in &self.metrics {
            let metrics = parser.metrics_called(list)?;
            metrics.iter().for_each(|metric| formulas.add_vendor_metric(metric.name()));
        }
        self.metric.iter().try_for_each(|definition| formulas.add_metric(definition))?;
        self.formula.iter().try_for_each(|path| formulas.load(path))?;
        Ok(formulas)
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
