//! `perf-irq late`.

mod page;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use perf_irq::CpuSet;
use perf_irq::internal::format::late::{write_ranking, write_summary, write_wakeup};
use perf_irq::late::{Late, LateBuilder, Summary, Wakeup};

use crate::exit;
use crate::options::{BreachArgs, BudgetArgs, Run, RunArgs, Wake, cpu_list, duration};
use crate::output::{NestedFormat, Output, OutputArgs, Style, escape};

const POLL: Duration = Duration::from_millis(100);
const DEFAULT_WORST: usize = 10;

/// Explain why a task ran late: after a timer, an interrupt, a wake-up or a preemption
///
/// Examples:
///   perf-irq late -p 4711 --slower-than 200us           one process's, as they happen
///   perf-irq late --worst 3 -- cyclictest -qp80 -D1m     a workload's three latest
///   perf-irq late -G web --budget p99=2ms --duration 1m  a cgroup's, as a test
///   perf-irq late -C 3 --priority 80 --duration 1m      with a periodic thread of its own
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(mut_arg("budget", |arg| arg.help("Exit with 3 if the waits go over max=1ms or p99=200us, their sum over cpu=5% of the run, or their number over calls=N")))]
pub struct Args {
    /// Time the waits of these processes, and of what they start
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,

    /// Time those of these threads
    #[arg(short, long, value_name = "TID", value_delimiter = ',')]
    tid: Vec<u32>,

    /// Time those of all tasks in these cgroups
    #[arg(short = 'G', long, value_name = "CGROUP", value_delimiter = ',')]
    cgroup: Vec<String>,

    /// Only waits for these CPUs; without a task, each gets a periodic thread
    #[arg(short = 'C', long, value_name = "LIST", value_parser = cpu_list)]
    cpu: Vec<CpuSet>,

    /// Explain each wait that is this long, as it happens; the kernel only counts the others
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

    /// Draw how long all waits were
    #[arg(long)]
    hist: bool,

    /// In text, give times of day, in UTC
    #[arg(long)]
    wall_clock: bool,

    #[command(flatten)]
    out: OutputArgs<NestedFormat>,

    #[command(flatten)]
    budget: BudgetArgs,

    #[command(flatten)]
    breach: BreachArgs,

    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    /// How many are listed at the end; `None` if they are listed as they happen.
    fn worst(&self) -> Option<usize> {
        // A page is written at the end.
        let is_listed_live = self.slower_than.is_some() && self.out.format != NestedFormat::Html;
        self.worst.or((!is_listed_live).then_some(DEFAULT_WORST))
    }

    /// A wait of this length runs the command of `--on-breach`.
    fn breach_ns(&self) -> Option<u64> {
        let over_budget = self.budget.max().map(|max| max.saturating_add(Duration::from_nanos(1)));
        Some(over_budget.or(self.slower_than)?.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    fn builder(&self, workload: Option<u32>) -> LateBuilder {
        let mut builder = Late::builder().spelling(crate::flags::spell).keep_off_cpus();
        builder = self.cpu.iter().cloned().fold(builder, LateBuilder::cpus);
        builder = self.pid.iter().copied().fold(builder, LateBuilder::pid);
        builder = self.tid.iter().copied().fold(builder, LateBuilder::tid);
        builder = self.cgroup.iter().fold(builder, LateBuilder::cgroup);
        if let Some(worst) = self.worst() {
            builder = builder.worst(worst);
        }
        if let Some(ns) = self.breach_ns().filter(|_| self.breach.is_set()) {
            builder = builder.alert_at(Duration::from_nanos(ns));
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
        // The ranking goes above the worst, and below what was listed as it happened.
        let ranked = summary.filter(|_| self.out.format == NestedFormat::Text);
        let (above, below) = if self.worst().is_some() { (ranked, None) } else { (None, ranked) };
        above.iter().try_for_each(|summary| write_ranking(out, summary, &style))?;
        for wakeup in wakeups {
            match self.out.format {
                NestedFormat::Text => write_wakeup(out, wakeup, &style)?,
                NestedFormat::Json => escape::json_line(out, wakeup)?,
                NestedFormat::Html => {}
            }
        }
        below.iter().try_for_each(|summary| write_ranking(out, summary, &style))?;
        if let Some(summary) = summary {
            match self.out.format {
                NestedFormat::Text => write_summary(out, summary, self.hist, &style)?,
                NestedFormat::Json => escape::json_line(out, summary)?,
                NestedFormat::Html => page::page(wakeups, summary).write(out)?,
            }
        }
        Ok(out.flush()?)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.breach.is_set() && args.slower_than.is_none() && !args.budget.is_set() {
        return Err(exit::usage(
            "--on-breach needs something to breach: give --slower-than or --budget",
        ));
    }
    let mut run = Run::hold(&args.run)?;
    let late = Late::start(args.builder(run.pid()))?;
    let (mut out, mut action) = (args.out.create()?, args.breach.action());
    if args.cgroup.is_empty() {
        run.follow(&[&args.pid[..], &args.tid].concat());
    }
    // With nothing to do until the end, this thread sleeps, and so delays no task.
    run.start((args.worst().is_none() || args.breach.is_set()).then_some(POLL))?;
    let outlives_reader = run.pid().is_some() || args.budget.is_set() || args.breach.is_set();
    let mut has_reader = true;
    while run.wait()? != Wake::Done && (has_reader || outlives_reader) {
        late.alert().iter().for_each(|wakeup| action.run(wakeup, None));
        let wakeups = late.wakeups();
        has_reader =
            has_reader && exit::unless_closed_pipe(args.write(&mut out, &wakeups, None))?.is_some();
    }
    let (wakeups, mut summary) = late.finish()?;
    summary.warnings.extend(run.cut_short(false).filter(|_| args.budget.is_set()));
    let status = run.finish()?;
    exit::unless_closed_pipe(args.write(&mut out, &wakeups, Some(&summary)))?;
    args.out.warn(args.out.format == NestedFormat::Text, &summary.warnings);
    let is_over = args.budget.judge_waits(&summary);
    match &summary.last_alert {
        Some(wakeup) => action.run(wakeup, None),
        None if !action.has_run && matches!(is_over, Ok(true)) => action.run(&summary, None),
        None => {}
    }
    action.finish();
    Ok(if is_over? { exit::OVER_BUDGET } else { status }.into())
}
