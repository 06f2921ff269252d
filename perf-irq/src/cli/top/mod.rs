//! `perf-irq top`.
//!
//! A `source` gives intervals, the `board` adds them up, `lines` picks from it what the user chose,
//! and `screen` or `batch` shows that.

mod batch;
mod board;
mod columns;
mod detail;
mod lines;
mod live;
mod profile;
mod screen;
mod source;
mod state;
mod terminal;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use perf_irq::Session;

use crate::exit;
use crate::options::{MeasureArgs, Run, RunArgs, Wake, duration};
use crate::output::Output;
use crate::stat::FormulaArgs;
use columns::{Column, SORT_KEYS};
use lines::{Choice, Sheet};
use state::State;

/// Watch interrupt contexts live
///
/// Examples:
///   perf-irq top                           everything; ? lists the keys
///   perf-irq top --fold -e formula-cpi     one row a device, with cycles per instruction
///   perf-irq top -n 5 -d 2 > irq.log       five tables of plain text, two seconds apart
#[derive(clap::Args)]
#[command(verbatim_doc_comment, mut_arg("null", |null| null.short(None)))]
pub struct Args {
    /// The time between refreshes, in seconds or with a unit
    #[arg(short, long, value_name = "TIME", default_value = "1", value_parser = delay)]
    delay: Duration,

    /// Print plain text, as happens anyway when the output is not a terminal
    #[arg(short, long, visible_alias = "stdio")]
    batch: bool,

    /// Print this many tables of plain text, and stop
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    iterations: Option<u64>,

    /// Write the plain text to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The column to sort by
    #[arg(short, long, value_name = "KEY", default_value = "time", value_parser = sort_key())]
    sort: Column,

    /// Add up each device's queues in one row
    #[arg(long)]
    fold: bool,

    /// Add a column for the wait from raise or wake-up to run
    #[arg(long)]
    latency: bool,

    #[command(flatten)]
    measure: MeasureArgs,

    #[command(flatten)]
    formulas: FormulaArgs,

    #[command(flatten)]
    run: RunArgs,
}

fn delay(text: &str) -> Result<Duration, String> {
    let long_enough = |delay: &Duration| *delay >= Duration::from_millis(10);
    Some(duration::seconds(text)?).filter(long_enough).ok_or("the shortest is 10ms".into())
}

fn sort_key() -> impl TypedValueParser<Value = Column> {
    PossibleValuesParser::new(SORT_KEYS.map(|(name, _)| name)).map(|typed| {
        SORT_KEYS.iter().find(|(name, _)| *name == typed).map(|key| key.1).unwrap_or_default()
    })
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let again = without_the_word_irq(&args).map(crate::parse).transpose();
    let args = match again.unwrap_or_else(|error| error.exit()).map(|cli| cli.command) {
        Some(crate::Command::Top(args)) => *args,
        _ => args,
    };
    if args.measure.contexts.unbound || args.measure.contexts.outside_irq {
        return Err(exit::usage(
            "top shows interrupt contexts; for the rest, use `stat --outside-irq -I 1000` or `perf top`",
        ));
    }
    let mut run = Run::hold(&args.run)?;
    let (mut source, board) = source::start(&args, run.pid())?;
    let choice = Choice { sort: args.sort, fold: args.fold, ..Choice::default() };
    let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let state = State { board, choice, colour, ..State::default() };

    run.follow(&args.measure.targets.tasks());
    match is_plain(&args) {
        true => print_tables(&mut run, &mut source, state, &args)?,
        false => live::run(&mut run, &mut source, state, &args.measure, args.delay)?,
    }
    Ok(run.finish()?.into())
}

/// `top irq` is `top`. The parser took that word, and the options after it, for a workload.
fn without_the_word_irq(args: &Args) -> Option<Vec<OsString>> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let start = words.len() - args.run.workload.len();
    if args.run.workload.first()? != "irq" || words[start - 1] == "--" {
        return None;
    }
    words.remove(start);
    Some(words)
}

/// A workload shares the terminal, so it can't run beside the live view.
fn is_plain(args: &Args) -> bool {
    let has_terminal = std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let asked = args.batch || args.iterations.is_some() || args.output.is_some();
    asked || !has_terminal || !args.run.workload.is_empty()
}

fn print_tables(
    run: &mut Run,
    source: &mut Session,
    State { mut board, choice, .. }: State,
    args: &Args,
) -> anyhow::Result<()> {
    let mut out = Output::create(args.output.as_deref())?;
    run.start(Some(args.delay))?;
    for _ in 0..args.iterations.unwrap_or(u64::MAX) {
        let is_last = run.wait()? == Wake::Done;
        let interval = source.interval()?;
        // Rates over the sliver that is left when a run ends on a refresh would be noise.
        let is_sliver = is_last && u128::from(interval.elapsed_ns) < args.delay.as_nanos() / 10;
        if !is_sliver || board.total_ns == 0 {
            board.add(interval);
            let width = out.columns();
            let written = batch::write(&mut out, &Sheet::new(&board, &choice), width);
            // A workload is not stopped for want of a reader.
            if exit::unless_closed_pipe(written.map_err(Into::into))?.is_none()
                && run.pid().is_none()
            {
                break;
            }
        }
        if is_last {
            break;
        }
    }
    Ok(())
}
