//! `-f`, `--metric` and `-M`, for live runs and stored ones.

use std::path::PathBuf;

use perf_core::EventParser;
use perf_core::formula::Formulas;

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
    pub fn load(&self, parser: &EventParser) -> anyhow::Result<Formulas> {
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
