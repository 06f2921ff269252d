//! `perf-irq trace`.

mod html;
mod lanes;
mod lines;
mod listing;
mod protobuf;
mod stored;
mod timeline;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use perf_irq::internal::Worst;
use perf_irq::internal::format::calls::CallColumns;
use perf_irq::{Builder, Incident, Invocation, Session, Split};

use crate::exit;
use crate::options::{
    BreachArgs, BudgetArgs, MeasureArgs, Run, RunArgs, Wake, duration, is_same_file, split,
};
use crate::output::OutputArgs;
use lines::Lines;
use listing::{Format, Listing, Totals};

const POLL: Duration = Duration::from_millis(25);

/// List single invocations: the slow ones, the worst, or a timeline of all
///
/// Examples:
///   perf-irq trace --slower-than 50us                        as they happen
///   perf-irq trace --worst 10 --latency sleep 60             the ten slowest of a minute
///   perf-irq trace --worst 10 --by callback sleep 60         and the timer or poll behind each
///   perf-irq trace --slower-than 1ms --around 5ms            with all that ran around each
///   perf-irq trace -i /var/irq --worst 1                     the worst stored incident
///   perf-irq trace --format perfetto -o irq.pftrace sleep 1  for ui.perfetto.dev
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(mut_arg("on_breach", |arg| arg.requires("slower_than")))]
pub struct Args {
    /// Measure nothing, and show the incidents in this file or directory of `serve --incidents`
    #[arg(short, long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["around", "latency", "by", "inside", "budget", "on_breach", "RunArgs", "ContextArgs", "TargetArgs"])]
    input: Vec<PathBuf>,

    /// Only calls that took longer than this, such as 50us; the kernel drops the others
    #[arg(long, value_name = "TIME", value_parser = duration::with_unit)]
    slower_than: Option<Duration>,

    /// Only the N slowest calls, listed at the end
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    worst: Option<u32>,

    /// With each slow call, list the calls and task switches of this long before and after it
    #[arg(long, value_name = "TIME", value_parser = duration::with_unit)]
    around: Option<Duration>,

    /// Show how long a softirq waited since it was raised, and a thread since it was woken
    #[arg(long)]
    latency: bool,

    /// Name the callback or device that took the most of each call
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    #[arg(value_parser = split::parser([Split::Callback, Split::Device]))]
    by: Vec<Split>,

    /// Name the one of these kernel functions that took the most: names, globs or '[module]'
    #[arg(long, value_name = "FUNC")]
    inside: Vec<String>,

    /// In text, give times of day, in UTC
    #[arg(long)]
    wall_clock: bool,

    #[command(flatten)]
    out: OutputArgs<Format>,

    #[command(flatten)]
    budget: BudgetArgs,

    #[command(flatten)]
    breach: BreachArgs,

    #[command(flatten)]
    measure: MeasureArgs,

    #[command(flatten)]
    run: RunArgs,
}

/// The listing; `None` once its pipe is closed.
struct OpenListing(Option<Box<dyn Listing>>);

impl OpenListing {
    fn write(
        &mut self,
        write: impl FnOnce(&mut dyn Listing) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if let Some(mut listing) = self.0.take() {
            self.0 = exit::unless_closed_pipe(write(&mut *listing))?.map(|()| listing);
        }
        Ok(())
    }
}

/// A run finds only one of the two kinds.
enum Found {
    Call(Invocation),
    Incident(Incident),
}

impl Found {
    fn call(&self) -> &Invocation {
        match self {
            Self::Call(call) | Self::Incident(Incident { call, .. }) => call,
        }
    }
}

fn find(session: &mut Session, args: &Args) -> anyhow::Result<Vec<Found>> {
    if args.around.is_some() {
        return Ok(session.incidents()?.into_iter().map(Found::Incident).collect());
    }
    // The last snapshot reports the lost calls.
    let (calls, _lost) = session.invocations_and_lost()?;
    Ok(calls.into_iter().map(Found::Call).collect())
}

fn list(listing: &mut dyn Listing, found: Vec<Found>) -> anyhow::Result<()> {
    let mut calls = Vec::new();
    for found in found {
        match found {
            Found::Call(call) => calls.push(call),
            Found::Incident(incident) => listing.add_incident(incident)?,
        }
    }
    listing.add(calls)
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    if !args.input.is_empty() {
        return show_stored(&args);
    }
    check(&args)?;
    if args.out.format == Format::Html {
        // A page has room for the worst calls, and draws what ran around them.
        args.worst.get_or_insert(html::MAX_TIMELINES as u32);
        args.around.get_or_insert(Duration::from_millis(1));
    }
    let mut run = Run::hold(&args.run)?;
    // Every call is a candidate for the worst at first, and a window needs some threshold.
    let has_worst_windows = args.worst.is_some() && args.around.is_some();
    let mut threshold = args.slower_than.unwrap_or(Duration::from_nanos(has_worst_windows.into()));
    let builder = args.measure.builder(run.pid())?.trace(threshold);
    let builder = args.by.iter().copied().fold(builder, Builder::split);
    let mut builder = args.inside.iter().fold(builder, Builder::inside);
    if let Some(around) = args.around {
        builder = builder.around(around);
    }
    let mut session = if args.latency { builder.latency() } else { builder }.start()?;
    let columns = CallColumns::of(&session);
    let mut reader = OpenListing(exit::unless_closed_pipe(open(&args, columns))?);
    let outlives_reader = run.pid().is_some() || args.budget.is_set() || args.breach.is_set();
    let mut action = args.breach.action();

    let mut worst = args.worst.map(|limit| Worst::new(limit as usize));
    let mut listed = 0;
    run.follow(&args.measure.targets.tasks());
    run.start(Some(POLL))?;
    let mut snapshot = loop {
        let is_done = run.wait()? == Wake::Done || (reader.0.is_none() && !outlives_reader);
        let mut found = find(&mut session, &args)?;
        // Take the totals after reading the last calls, so that they include all that is listed, and
        // before printing them, so that they don't include the interrupts that printing causes.
        let last = is_done.then(|| session.snapshot()).transpose()?;
        if is_done && let Some(around) = args.around {
            // The last slow call needs its time after it.
            session.set_slower_than(Duration::MAX);
            std::thread::sleep(around);
            found.extend(find(&mut session, &args)?);
        }
        match found.iter().max_by_key(|it| it.call().time_ns) {
            Some(Found::Call(call)) => action.run(call, None),
            Some(Found::Incident(incident)) => action.run(incident, None),
            None => {}
        }
        match &mut worst {
            // The command is to run for each breach, so the kernel must go on sending them.
            Some(worst) if args.breach.is_set() => {
                found.into_iter().for_each(|it| worst.offer(it.call().time_ns, it))
            }
            Some(worst) => keep_worst(worst, found, &mut session, &mut threshold),
            None => {
                found.sort_by_key(|it| it.call().start_ns);
                listed += found.len() as u64;
                reader.write(|listing| list(listing, found))?;
            }
        }
        if let Some(snapshot) = last {
            break snapshot;
        }
    };
    drop(session);
    if let Some(warning) = run.cut_short(false) {
        snapshot.warn(warning);
    }
    if let Some(found) = worst.map(Worst::slowest_first) {
        listed = found.len() as u64;
        reader.write(|listing| list(listing, found))?;
    }
    let calls = snapshot.rows.iter().filter(|row| !row.is_part()).filter_map(|row| row.calls).sum();
    reader.write(|listing| listing.finish(&snapshot, Totals { listed, calls }))?;
    args.out.warn(args.out.format == Format::Text, &snapshot.caveats());

    let status = run.finish()?;
    action.finish();
    Ok(if args.budget.judge(&snapshot)? { exit::OVER_BUDGET } else { status }.into())
}

fn show_stored(args: &Args) -> anyhow::Result<ExitCode> {
    if matches!(args.out.format, Format::Csv | Format::Perfetto) {
        return Err(exit::usage("stored incidents are shown with --format text, json or html"));
    }
    if args.out.file().is_some_and(|out| args.input.iter().any(|it| is_same_file(it, out))) {
        return Err(exit::usage("-o names the file that -i reads; write to another"));
    }
    let of_page = (args.out.format == Format::Html).then_some(usize::MAX);
    let worst = args.worst.map(|worst| worst as usize).or(of_page);
    let (incidents, columns) = stored::load(&args.input, args.slower_than, worst)?;
    let mut listing = open(args, columns)?;
    incidents.into_iter().try_for_each(|incident| listing.add_incident(incident))?;
    listing.finish_stored()?;
    Ok(ExitCode::SUCCESS)
}

fn check(args: &Args) -> anyhow::Result<()> {
    if !args.measure.in_interrupts() {
        return Err(exit::usage(
            "trace lists the calls of interrupt contexts; --unbound and --outside-irq have none",
        ));
    }
    if args.out.format == Format::Perfetto && args.out.is_terminal() {
        return Err(exit::usage("a Perfetto trace is binary; add -o FILE"));
    }
    if args.out.format == Format::Csv && args.around.is_some() {
        return Err(exit::usage(
            "--around has calls and task switches, which one CSV table can't hold; use --format json",
        ));
    }
    args.budget.check_parts(!args.by.is_empty() || !args.inside.is_empty())
}

fn open(args: &Args, columns: CallColumns) -> anyhow::Result<Box<dyn Listing>> {
    let out = args.out.create()?;
    Ok(match args.out.format {
        Format::Html => Box::new(html::Html::new(out, columns)),
        Format::Perfetto => Box::new(timeline::Timeline::new(out, columns.events)),
        format => {
            Box::new(Lines { out, format, columns, wall_clock: args.wall_clock }.with_headings()?)
        }
    })
}

/// Once the list is full, the kernel need not send a call that would not get in. The calls of one
/// incident can fill it too, long before there are that many incidents.
fn keep_worst(
    worst: &mut Worst<Found>,
    found: Vec<Found>,
    session: &mut Session,
    floor: &mut Duration,
) {
    let mut bar_ns = None;
    for found in found {
        if let Found::Incident(incident) = &found {
            let mut within = Worst::new(worst.limit());
            incident.calls.iter().for_each(|call| within.offer(call.time_ns, ()));
            bar_ns = bar_ns.max(within.bar_ns());
        }
        worst.offer(found.call().time_ns, found);
    }
    if let Some(bar_ns) = bar_ns.max(worst.bar_ns()) {
        *floor = Duration::from_nanos(bar_ns).max(*floor);
        session.set_slower_than(*floor);
    }
}
