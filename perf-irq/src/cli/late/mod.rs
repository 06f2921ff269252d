//! `perf-irq late`.

mod page;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use perf_irq::CpuSet;
use perf_irq::internal::format::late::{write_summary, write_wakeup};
use perf_irq::late::{Late, LateBuilder, Summary, Wakeup};

use crate::exit;
use crate::options::{Run, RunArgs, Wake, cpu_list, duration};
use crate::output::{Output, OutputArgs, Style, escape};

const POLL: Duration = Duration::from_millis(100);
const DEFAULT_WORST: usize = 10;

/// Explain why a task woke late
///
/// Examples:
///   perf-irq late -p 4711 --slower-than 200us        one process's, as they happen
///   perf-irq late --worst 3 -- cyclictest -qp80 -D1m  a workload's three latest
///   perf-irq late -C 3 --priority 80 --duration 1m   with a periodic thread of its own
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// Time the wake-ups of these processes, and of what they start
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,

    /// Time those of these threads
    #[arg(short, long, value_name = "TID", value_delimiter = ',')]
    tid: Vec<u32>,

    /// Only wake-ups on these CPUs; without a task, each gets a periodic thread
    #[arg(short = 'C', long, value_name = "LIST", value_parser = cpu_list)]
    cpu: Vec<CpuSet>,

    /// Explain each wake-up that is this late, as it happens; the kernel only counts the others
    #[arg(long, value_name = "TIME", value_parser = duration::with_unit)]
    slower_than: Option<Duration>,

    /// Explain only the N latest, at the end [default: 10, without --slower-than]
    #[arg(long, value_name = "N")]
    worst: Option<usize>,

    /// Without a task: the period of our own threads [default: 1ms]
    #[arg(long, value_name = "TIME", value_parser = duration::with_unit)]
    period: Option<Duration>,

    /// Without a task: their real-time priority; they have none otherwise
    #[arg(long, value_name = "1-99")]
    priority: Option<u32>,

    /// Draw how late all wake-ups were
    #[arg(long)]
    hist: bool,

    /// In text, give times of day, in UTC
    #[arg(long)]
    wall_clock: bool,

    #[command(flatten)]
    out: OutputArgs<Format>,

    #[command(flatten)]
    run: RunArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
    Html,
}

impl Args {
    fn builder(&self, workload: Option<u32>) -> LateBuilder {
        let mut builder = Late::builder().spelling(crate::flags::spell).keep_off_cpus();
        builder = self.cpu.iter().cloned().fold(builder, LateBuilder::cpus);
        builder = self.pid.iter().copied().fold(builder, LateBuilder::pid);
        builder = self.tid.iter().copied().fold(builder, LateBuilder::tid);
        // A page is written at the end.
        let is_listed_live = self.slower_than.is_some() && self.out.format != Format::Html;
        let worst = self.worst.or((!is_listed_live).then_some(DEFAULT_WORST));
        if let Some(worst) = worst {
            builder = builder.worst(worst);
        }
        if let Some(pid) = workload {
            builder = builder.workload(pid);
        }
        if let Some(period) = self.period {
            builder = builder.period(period);
        }
        if let Some(priority) = self.priority {
            builder = builder.priority(priority);
        }
        builder.slower_than(self.slower_than.unwrap_or_default())
    }

    fn write(
        &self,
        out: &mut Output,
        wakeups: &[Wakeup],
        summary: Option<&Summary>,
    ) -> anyhow::Result<()> {
        let style = Style { wall_clock: self.wall_clock, ..out.style() };
        for wakeup in wakeups {
            match self.out.format {
                Format::Text => write_wakeup(out, wakeup, &style)?,
                Format::Json => escape::json_line(out, wakeup)?,
                Format::Html => {}
            }
        }
        if let Some(summary) = summary {
            match self.out.format {
                Format::Text => write_summary(out, summary, self.hist, &style)?,
                Format::Json => escape::json_line(out, summary)?,
                Format::Html => page::page(wakeups, summary).write(out)?,
            }
        }
        Ok(out.flush()?)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut run = Run::hold(&args.run)?;
    let late = Late::start(args.builder(run.pid()))?;
    let mut out = args.out.create()?;
    run.follow(&[&args.pid[..], &args.tid].concat());
    run.start(Some(POLL))?;
    let mut has_reader = true;
    while run.wait()? != Wake::Done && (has_reader || run.pid().is_some()) {
        let wakeups = late.wakeups();
        has_reader =
            has_reader && exit::unless_closed_pipe(args.write(&mut out, &wakeups, None))?.is_some();
    }
    let (wakeups, summary) = late.finish()?;
    let status = run.finish()?;
    exit::unless_closed_pipe(args.write(&mut out, &wakeups, Some(&summary)))?;
    args.out.warn(args.out.format == Format::Text, &summary.warnings);
    Ok(status.into())
}
