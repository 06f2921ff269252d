//! `perf-irq try`.

mod page;
mod progress;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use perf_irq::internal::exit_status;
use perf_irq::internal::format::trial::{records, write_text};
use perf_irq::trial::{self, Figure, Trial, TrialBuilder};
use rustix::fs::{Access, access};

use crate::exit;
use crate::options::{MeasureArgs, Signals, duration};
use crate::output::{OutputArgs, PageFormat as Format, escape};

/// Measure whether a setting helps, in alternating rounds, and put it back
///
/// Examples:
///   perf-irq try net/eth0/rps=2-3 --score 'p99: ([0-9.]+)' -- ./bench   by your own figure
///   perf-irq try net/eth0/rx-usecs=0/16/64 --duration 2s                ranked, on live traffic
///   perf-irq try irq/eth0/cpus=0 -p 4711 --duration 2s                  by a task's lateness
///   perf-irq try --apply ./on.sh --revert ./off.sh -- ./bench           any other change
///
/// Settings:
///   irq/SEL/cpus  thread/SEL/priority  workqueue/cpus  disk/DEV/rq_affinity  sysctl/NAME
///   net/DEV/ with rps, xps, threaded, gro, rx-usecs, gro_flush_timeout or napi_defer_hard_irqs
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// What to try; CPUs are lists, and several values of one setting are written A/B/C
    #[arg(value_name = "SETTING=VALUE")]
    settings: Vec<String>,

    /// The command to run and score in each round
    #[arg(value_name = "WORKLOAD", last = true)]
    workload: Vec<OsString>,

    /// In place of settings: a shell command that makes the change
    #[arg(long, value_name = "CMD", requires = "revert")]
    apply: Option<String>,

    /// The shell command that takes it back
    #[arg(long, value_name = "CMD", requires = "apply")]
    revert: Option<String>,

    /// Print the writes, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Put back what a trial left that was killed together with its guardian
    #[arg(long, conflicts_with_all = ["settings", "workload", "apply", "dry_run", "store"])]
    undo: bool,

    /// Write each side's interrupts into this directory, as a.data and b.data for `diff`
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,

    #[command(flatten)]
    out: OutputArgs<Format>,

    /// Read the score from the workload's output: the first group of the last match [default: its wall time]
    #[arg(long, value_name = "REGEX", help_heading = "Score")]
    score: Option<String>,

    /// Judge by a figure of ours: cpu, calls, time/packet, time/request, late-p99 or late-mean
    #[arg(long, value_name = "NAME", help_heading = "Score")]
    figure: Option<Figure>,

    /// For a score such as throughput
    #[arg(long, help_heading = "Score")]
    higher_is_better: bool,

    /// A change that is too small to matter
    #[arg(long, value_name = "PERCENT", default_value = "2%", value_parser = percent, help_heading = "Score")]
    margin: f64,

    /// The length of each run, to judge live traffic; a workload then gets SIGTERM
    #[arg(long, value_name = "TIME", value_parser = duration::seconds, help_heading = "How long")]
    duration: Option<Duration>,

    /// How often each side is scored
    #[arg(long, value_name = "N", default_value_t = 10, help_heading = "How long")]
    rounds: usize,

    /// The rounds that come first and are not scored
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "How long")]
    warmup: usize,

    /// The wait before each run, for a change to take effect
    #[arg(long, value_name = "TIME", default_value = "200ms", value_parser = duration::with_unit, help_heading = "How long")]
    pause: Duration,

    #[command(flatten)]
    measure: MeasureArgs,
}

fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').or((text == "0").then_some(text));
    let share = number.and_then(|it| it.trim().parse::<f64>().ok()).map(|it| it / 100.0);
    share.ok_or_else(|| "write it with a per cent sign, such as 2%".into())
}

impl Args {
    fn builder(&self) -> anyhow::Result<TrialBuilder> {
        let mut builder = Trial::builder()
            .session(self.measure.builder(None)?)
            .workload(&self.workload)
            .rounds(self.rounds)
            .warmup(self.warmup)
            .pause(self.pause)
            .margin(self.margin);
        builder = self.settings.iter().fold(builder, TrialBuilder::set);
        builder = self.score.iter().fold(builder, TrialBuilder::score);
        builder = self.figure.into_iter().fold(builder, TrialBuilder::figure);
        builder = self.duration.into_iter().fold(builder, TrialBuilder::duration);
        if let (Some(apply), Some(revert)) = (&self.apply, &self.revert) {
            builder = builder.commands(apply, revert);
        }
        Ok(if self.higher_is_better { builder.higher_is_better() } else { builder })
    }

    /// Prints a plan, or what was undone.
    fn print(&self, result: &(impl Display + serde::Serialize)) -> anyhow::Result<ExitCode> {
        self.out.write(|out| match self.out.format {
            Format::Json => escape::json_line(out, result),
            _ => writeln!(out, "{result}"),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if (args.undo || args.dry_run) && !matches!(args.out.format, Format::Text | Format::Json) {
        return Err(exit::usage("--undo and --dry-run print text or JSON"));
    }
    if args.dry_run {
        let plan = args.builder()?.plan()?;
        plan.cautions().iter().for_each(exit::warn);
        return args.print(&plan);
    }
    // From here on, no signal that can be caught cuts a restore short.
    let signals = Signals::catch()?;
    if args.undo {
        return args.print(&trial::undo()?);
    }
    let trial = Trial::start(args.builder()?)?;
    args.store.as_deref().map(prepare_directory).transpose()?;
    let mut out = args.out.create()?;
    trial.plan().cautions().iter().for_each(exit::warn);

    let (mut display, mut signal) = (progress::Display::new(), None);
    let outcome = trial.run_while(|progress| {
        display.show(progress);
        signal = signals.take();
        signal.is_none()
    });
    drop(display);
    let report = outcome.map_err(|error| {
        match signal.map(|signal| 128 + signal.number as u8).or(exit_status(&error)) {
            Some(status) => exit::with_status(status, error),
            None => error.into(),
        }
    })?;

    let style = out.style();
    let mut write = || -> anyhow::Result<()> {
        match args.out.format {
            Format::Text => write_text(&mut out, &report, &style)?,
            Format::Json => escape::json_line(&mut out, &report)?,
            Format::Csv => records(&report).write_csv(&mut out)?,
            Format::Html => page::page(&report).write(&mut out)?,
        }
        Ok(out.flush()?)
    };
    let written = exit::unless_closed_pipe(write());
    if args.out.format != Format::Text {
        report.notes.iter().for_each(|note| exit::say("note", note));
        report.warnings.iter().for_each(exit::caveat);
    }
    args.store.map(|directory| report.store(directory)).transpose()?;
    written.map(|_| ExitCode::SUCCESS)
}

/// A directory that can't be written must not be found out after the last round.
fn prepare_directory(directory: &Path) -> anyhow::Result<()> {
    let made =
        std::fs::create_dir_all(directory).and_then(|()| Ok(access(directory, Access::WRITE_OK)?));
    made.map_err(|error| {
        exit::usage(perf_core::internal::cannot_write(directory.display(), &error))
    })
}
