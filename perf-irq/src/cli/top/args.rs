use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use perf_irq::Split;

use super::columns::{Column, SORT_KEYS};
use crate::options::{FormulaArgs, MeasureArgs, RunArgs, duration, split};

/// Watch interrupt contexts live
///
/// Examples:
///   perf-irq top                           everything; ? lists the keys
///   perf-irq top --fold -e formula-cpi     one row a device, with cycles per instruction
///   perf-irq top --by owner,cgroup         for whom they ran, and who paid
///   perf-irq top -n 5 -d 2 > irq.log       five tables of plain text, two seconds apart
#[derive(clap::Args)]
#[command(verbatim_doc_comment, mut_arg("null", |null| null.short(None)))]
pub struct Args {
    /// The time between refreshes, in seconds or with a unit
    #[arg(short, long, value_name = "TIME", default_value = "1", value_parser = delay)]
    pub(super) delay: Duration,

    /// Print plain text, as happens anyway when the output is not a terminal
    #[arg(short, long, visible_alias = "stdio")]
    pub(super) batch: bool,

    /// Print this many tables of plain text, and stop
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) iterations: Option<u64>,

    /// Write the plain text to this file
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,

    /// The column to sort by
    #[arg(short, long, value_name = "KEY", default_value = "time", value_parser = sort_key())]
    pub(super) sort: Column,

    /// Give each owner, or each cgroup that was interrupted, lines of its own
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    #[arg(value_parser = split::parser([Split::Owner, Split::Cgroup]))]
    pub(super) by: Vec<Split>,

    /// Add up each device's queues in one row
    #[arg(long)]
    pub(super) fold: bool,

    /// Add a column for the wait from raise or wake-up to run
    #[arg(long)]
    pub(super) latency: bool,

    #[command(flatten)]
    pub(super) measure: MeasureArgs,

    #[command(flatten)]
    pub(super) formulas: FormulaArgs,

    #[command(flatten)]
    pub(super) run: RunArgs,
}

fn delay(text: &str) -> Result<Duration, String> {
    duration::at_least(duration::seconds(text)?, Duration::from_millis(10), "the shortest is 10ms")
}

fn sort_key() -> impl TypedValueParser<Value = Column> {
    PossibleValuesParser::new(SORT_KEYS.map(|(name, _)| name)).map(|typed| {
        SORT_KEYS.iter().find(|(name, _)| *name == typed).map(|key| key.1).unwrap_or_default()
    })
}
