//! `perf-irq stat`.
//!
//! Live and stored runs both become a `perf_irq::runs::Report`, which is all that the renderers see.

mod args;
mod derived;
mod diff;
mod formulas;
mod live;
mod plan;
mod printer;
mod render;
mod replay;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use args::{CountArgs, ViewArgs};
pub use formulas::FormulaArgs;
use perf_irq::runs::Measurement;

use crate::exit;
use crate::options::BudgetArgs;

const DEFAULT_PATH: &str = "perf.data";

/// Count events inside interrupt contexts; store, replay and compare runs
///
/// Examples:
///   perf-irq stat sleep 5                           every interrupt, costliest first
///   perf-irq stat --irq='nvme*' -e cycles -I 1000   one device, each second
///   perf-irq stat --by victim --duration 5s         whose time they took
///   perf-irq stat -C 3 --budget calls=0 ./bench     fail if CPU 3 is disturbed
#[derive(clap::Args)]
#[command(verbatim_doc_comment, args_conflicts_with_subcommands = true)]
#[command(disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    #[command(flatten)]
    count: CountArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count as stat does, and store the run in -o FILE, by default perf.data
    ///
    /// Example:
    ///   perf-irq stat record -o before.data -r 5 --irq='nvme*' -- fio job.fio
    #[command(verbatim_doc_comment, alias = "rec")]
    Record(Box<CountArgs>),
    #[command(alias = "rep")]
    Report(Box<replay::Args>),
    Diff(diff::Args),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.action {
        None => live::count(args.count),
        Some(Action::Record(args)) => live::record(*args),
        Some(Action::Report(args)) => replay::run(*args),
        Some(Action::Diff(args)) => diff::run(args),
    }
}

/// Each repeat is judged by itself, and the first that goes over is named.
fn is_over_budget(budget: &BudgetArgs, runs: &[Measurement]) -> anyhow::Result<bool> {
    for (number, run) in (1..).zip(runs) {
        if budget.judge(&run.snapshot)? {
            if runs.len() > 1 {
                exit::say("over budget", format_args!("in run {number} of {}", runs.len()));
            }
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
