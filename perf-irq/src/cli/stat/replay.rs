//! `stat report`.

use std::path::PathBuf;
use std::process::ExitCode;

use perf_irq::runs::{Reader, Report, Run};

use super::args::ViewArgs;
use super::printer::Printer;
use crate::exit;
use crate::options::{BudgetArgs, DEFAULT_PATH, FormulaArgs, VendorArgs, is_same_file};

/// Print a stored run again, ours or perf's, in any format and with new formulas
///
/// Example:
///   perf-irq stat report -i before.data --metric 'ns_per_call=time_ns/calls' --format json
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The stored run
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_PATH)]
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
    if args.view.output.as_deref().is_some_and(|output| is_same_file(output, &args.input)) {
        return Err(exit::usage("-o would overwrite the stored run; name another file"));
    }
    let mut reader = Reader::open(&args.input)?;
    let mut setup = reader.setup().clone();
    if let Some(aggregation) = args.view.aggregation() {
        if !setup.allows(aggregation) {
            return Err(exit::usage("this run was not stored per CPU; record it with -A"));
        }
        setup.aggregation = aggregation;
    }
    let events: Vec<&str> = reader.event_names().iter().map(String::as_str).collect();
    let parser = args.vendor.parser(perf_core::Root::host());
    let formulas = args.formulas.load(&parser)?;
    let added = formulas.plan(&args.event, &setup.formulas.environment(&events, &parser))?;
    let plans = [setup.formulas.plan()?, added];
    plans.iter().try_for_each(|plan| plan.bind(&events).map(drop))?;

    let mut printer = Printer::open(&args.view, args.view.output.as_deref())?;
    let (mut whole, mut repeats) = (Run::default(), Vec::new());
    let mut next = reader.next().transpose()?;
    while let Some(measurement) = next {
        if args.budget.is_set() {
            whole.add(measurement.clone());
        }
        next = reader.next().transpose()?;
        if next.is_none() {
            reader.warnings().iter().for_each(exit::warn);
        }
        let is_repeated =
            measurement.end_ns.is_none() && next.as_ref().is_some_and(|next| next.end_ns.is_none());
        repeats.push(measurement);
        if !is_repeated {
            printer.print(&Report::new(&setup, &repeats, &plans)?, &repeats)?;
            repeats.clear();
        }
    }
    printer.finish(&setup, &plans, &reader.warnings())?;
    whole.note_damage(&reader);
    Ok(if args.budget.judge_each(&whole.repeats())? { exit::OVER_BUDGET } else { 0 }.into())
}
