//! `stat report`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::formulas::{FormulaArgs, Plans};
use super::measurement::Aggregation;
use super::printer::Printer;
use super::report::Report;
use super::stored::{self, StoredRun, WholeRuns};
use super::{ViewArgs, is_over_budget};
use crate::exit;
use crate::options::{BudgetArgs, VendorArgs};

/// Print a stored run again, ours or perf's, in any format and with new formulas
///
/// Example:
///   perf-irq stat report -i before.data --metric 'ns_per_call=time_ns/calls' --format json
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The stored run
    #[arg(short, long, value_name = "FILE", default_value = stored::DEFAULT_PATH)]
    input: PathBuf,

    /// Formula sets to apply, such as formula-cpi
    #[arg(short, long, value_name = "formula-NAME", value_delimiter = ',')]
    event: Vec<String>,

    #[command(flatten)]
    formulas: FormulaArgs,

    #[command(flatten)]
    vendor: VendorArgs,

    #[command(flatten)]
    budget: BudgetArgs,

    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(event) = args.event.iter().find(|event| !event.starts_with("formula-")) {
        let message =
            format!("{event:?}: a stored run's events are fixed; -e takes only formula-NAME");
        return Err(exit::usage(message));
    }
    if args.view.output.as_deref().is_some_and(|output| stored::is_same_file(output, &args.input)) {
        return Err(exit::usage("-o would overwrite the stored run; name another file"));
    }
    let mut run = StoredRun::open(&args.input)?;
    if let Some(aggregation) = args.view.aggregation() {
        let places = &run.setup.places;
        let is_placed = places.iter().any(|place| place.position.is_some());
        if places.is_empty() || (aggregation != Aggregation::Cpu && !is_placed) {
            return Err(exit::usage("this run was not stored per CPU; record it with -A"));
        }
        run.setup.aggregation = aggregation;
    }
    let events: Vec<&str> = run.event_names.iter().map(String::as_str).collect();
    let parser = args.vendor.parser()?;
    let added = args.formulas.plan_stored(&args.event, &events, &run.setup.formulas, &parser)?;
    let plans = Plans(vec![run.setup.formulas.plan()?, added]);
    plans.bind(&events)?;

    let mut printer = Printer::open(&args.view, args.view.output.as_deref())?;
    let (mut whole_runs, mut repeats) = (WholeRuns::default(), Vec::new());
    let mut next = run.next_measurement()?;
    while let Some(measurement) = next {
        if args.budget.is_set() {
            whole_runs.add(measurement.clone());
        }
        next = run.next_measurement()?;
        let is_repeated =
            measurement.end_ns.is_none() && next.as_ref().is_some_and(|next| next.end_ns.is_none());
        repeats.push(measurement);
        if !is_repeated {
            printer.print(&Report::new(&run.setup, &repeats, &plans)?)?;
            repeats.clear();
        }
    }
    let whole_runs = whole_runs.finish();
    Ok(if is_over_budget(&args.budget, &whole_runs)? { exit::OVER_BUDGET } else { 0 }.into())
}
