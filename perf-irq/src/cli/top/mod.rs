//! `perf-irq top`.
//!
//! `source` gives intervals, `stats` adds them up, `lines` picks out what the user chose,
//! and `screen` or `batch` shows that.

mod args;
mod batch;
mod cells;
mod columns;
mod detail;
mod lines;
mod live;
mod profile;

mod screen;
mod source;
mod state;
mod stats;
mod subject;
mod terminal;
#[cfg(test)]
mod tests;

use std::io::IsTerminal;
use std::process::ExitCode;

use perf_irq::Session;
use perf_irq::diagnosis::Monitor;

use crate::exit;
use crate::options::{Run, Wake};
use crate::output::Output;
pub use args::Args;
use lines::{Choice, View};
use state::State;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if !args.measure.in_interrupts() {
        return Err(exit::usage(
            "top shows interrupt contexts; for the rest, use `stat --outside-irq -I 1000` or `perf top`",
        ));
    }
    let mut run = Run::hold(&args.run)?;
    let (mut source, stats) = source::start(&args, run.pid())?;
    let choice = Choice { sort: args.sort, fold: args.fold, ..Choice::default() };
    let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let stats = stats::Stats { monitor: Monitor::start().ok(), ..stats };
    let state = State { stats, choice, colour, ..State::default() };

    run.follow(&args.measure.targets.tasks());
    if is_plain(&args) {
        print_tables(&mut run, &mut source, state, &args)?
    } else {
        live::run(&mut run, &mut source, state, &args.measure, args.delay)?
    }
    Ok(run.finish()?.into())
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
    State { mut stats, choice, .. }: State,
    args: &Args,
) -> anyhow::Result<()> {
    let mut out = Output::create(args.output.as_deref())?;
    run.start(Some(args.delay))?;
    for _ in 0..args.iterations.unwrap_or(u64::MAX) {
        let is_last = run.wait()? == Wake::Done;
        let interval = source.interval()?;
        // A run that ends just after a refresh leaves an interval too short to give rates.
        let is_too_short = is_last && u128::from(interval.elapsed_ns) < args.delay.as_nanos() / 10;
        if !is_too_short || stats.total_ns == 0 {
            stats.add(interval);
            let width = out.table_columns();
            let written = batch::write(&mut out, &View::new(&stats, &choice), width);
            // A workload keeps running when the reader of the output has gone.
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
