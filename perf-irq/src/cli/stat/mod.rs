//! `perf-irq stat`.
//!
//! Live and stored runs both become a `perf_irq::runs::Report`, which is all that the renderers see.

mod args;
mod live;
mod plan;
mod printer;
mod render;
mod replay;

use std::process::ExitCode;

use args::CountArgs;

use crate::compare;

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
    Diff(Box<compare::Args>),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.action {
        None => live::count(&args.count, None),
        Some(Action::Record(args)) => live::record(*args),
        Some(Action::Report(args)) => replay::run(*args),
        Some(Action::Diff(args)) => compare::run(*args),
    }
}
