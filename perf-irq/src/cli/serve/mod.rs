//! `perf-irq serve`.

mod counters;
mod exposition;
mod findings;
mod http;
mod incidents;
mod metrics;
mod place;
mod presence;
mod recent;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod resolver;
mod series;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use perf_core::internal::reserve_descriptors;
use perf_irq::{Builder, Session, Split, WarningKind};

use crate::exit;
use crate::options::{MeasureArgs, Run, RunArgs, Wake, duration, split};
use exposition::Format;
use findings::Findings;
use incidents::{IncidentArgs, Keeper};
use recent::Recent;
use series::{Options, Series};

/// File descriptors to reserve for the async runtime, and for the files that a scrape reads.
const OWN_DESCRIPTORS: usize = 16;
const INCIDENT_POLL: Duration = Duration::from_millis(100);

/// Export interrupt contexts to Prometheus
///
/// Examples:
///   perf-irq serve                          calls and time, on 127.0.0.1:9469
///   perf-irq serve -e cycles,instructions   with events, which are off by default
///   perf-irq serve --by device              with packets and time for each queue and disk
///   perf-irq serve --by owner,cgroup        for whom they ran, and who paid
///   perf-irq serve --incidents /var/irq     and keep what ran around each slow call
///   perf-irq serve --listen '[::]:9469'     for other machines too
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// Where to answer /metrics; a port alone is on loopback
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9469", value_parser = address)]
    listen: SocketAddr,

    /// Give the counters a cpu label, the same as --by cpu
    #[arg(short = 'A', long, visible_alias = "no-aggr")]
    per_cpu: bool,

    /// Split the counters further; victims and causes are not offered, and owners go by name, not by id
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    #[arg(value_parser = split::parser([Split::Cpu, Split::Callback, Split::Device, Split::Owner, Split::Cgroup]))]
    by: Vec<Split>,

    /// Add a histogram of the wait from raise or wake-up to run
    #[arg(long)]
    latency: bool,

    /// Leave the histograms out, which are 14 of a context's 17 or 18 series
    #[arg(long, conflicts_with = "latency")]
    no_histograms: bool,

    /// The most rows to export; later ones are added up under the name (other)
    #[arg(long, value_name = "N", default_value_t = 4096)]
    max_rows: usize,

    /// How far back the recent maximum looks, and how long a device that has gone keeps its
    /// series; make it no less than the time between two scrapes
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = window)]
    recent: Duration,

    /// Stop after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = duration::seconds)]
    duration: Option<Duration>,

    #[command(flatten)]
    incidents: IncidentArgs,

    #[command(flatten)]
    measure: MeasureArgs,
}

fn window(text: &str) -> Result<Duration, String> {
    duration::at_least(duration::seconds(text)?, Duration::from_secs(1), "the least is 1s")
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok(([127, 0, 0, 1], port).into());
    }
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    resolver::use_built_in();
    let found = text.to_socket_addrs().ok().and_then(|mut found| found.next());
    found.ok_or_else(|| "write an address and a port, such as 127.0.0.1:9469 or [::]:9469".into())
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    if args.measure.contexts.unbound {
        return Err(exit::usage("serve exports interrupt contexts, so it takes no --unbound"));
    }
    // There is no workload: without privileges, we could not stop it.
    let mut run = Run::hold(&RunArgs { duration: args.duration, workload: Vec::new() })?;
    // A daemon should not hold the PMU's counters unasked.
    args.measure.events.null |= args.measure.events.list()?.is_none();
    let mut builder = args.by.iter().copied().fold(args.measure.builder(None)?, Builder::split);
    // The series are sums of intervals, so the session's own totals need no detail.
    builder = builder.whole_calls().wait_for_matches().max_passing_rows(0);
    // Nobody reads a daemon's warnings, and alerts on times would never fire.
    builder = builder.no_fallback();
    let per_cpu = args.per_cpu || args.by.contains(&Split::Cpu);
    // Each CPU's total is always exported: one full CPU is lost in a sum over many.
    if per_cpu || !args.measure.contexts.outside_irq {
        builder = builder.split(Split::Cpu);
    }
    if args.latency {
        builder = builder.latency();
    }
    let mut session = args.incidents.apply(builder).start()?;
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {}; --listen takes another", args.listen))?;
    let keeper = args.incidents.open()?.map(Arc::new);
    reserve_descriptors(http::MAX_CONNECTIONS + OWN_DESCRIPTORS)?;
    session.drop_privileges()?;
    if let Some(keeper) = &keeper {
        keeper.dir.check()?;
    }

    let recent = Recent::new(args.recent);
    let series = Series::new(Options {
        max_rows: args.max_rows,
        per_cpu,
        histograms: !args.no_histograms,
        grace: recent.reach(),
        root: "/".into(),
    });
    let findings =
        args.measure.in_interrupts().then(|| Findings::start(args.recent, recent.step())).flatten();
    let mut exporter =
        Exporter { session, series, recent, findings, keeper, warned: HashSet::new() };
    // This logs the start-up warnings now, not at the first scrape.
    exporter.scrape(Format::Text)?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        exit::warn("anyone who can reach this address can read the metrics; there is no login");
    }
    exit::say("note", format_args!("listening on http://{address}/metrics"));
    let tick = if exporter.keeper.is_some() { INCIDENT_POLL } else { exporter.recent.step() };
    run.start(Some(tick))?;
    serve(listener, exporter, run)?;
    Ok(ExitCode::SUCCESS)
}

/// Answers scrapes until the run ends.
fn serve(listener: TcpListener, exporter: Exporter, run: Run) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exporter = Arc::new(Mutex::new(exporter));
    let shared = Arc::clone(&exporter);
    tokio::task::LocalSet::new().block_on(&runtime, async {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let end = tokio::task::spawn_blocking(move || look_after(&shared, run));
        let scrape = Rc::new(move |format| lock(&exporter).scrape(format));
        tokio::select! {
            ended = end => ended?,
            never = http::serve(listener, scrape) => match never {},
        }
    })
}

fn lock(exporter: &Mutex<Exporter>) -> MutexGuard<'_, Exporter> {
    exporter.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does the work between scrapes. A slow disk holds up only this.
fn look_after(exporter: &Mutex<Exporter>, mut run: Run) -> anyhow::Result<()> {
    let (keeper, step) = {
        let exporter = lock(exporter);
        (exporter.keeper.clone(), exporter.recent.step())
    };
    let mut next_step = Instant::now() + step / 2;
    loop {
        let is_done = run.wait()? == Wake::Done;
        if let Some(keeper) = &keeper {
            let incidents = lock(exporter).session.incidents()?;
            incidents.into_iter().for_each(|incident| keeper.keep(incident));
            // This also reaps a command that has ended.
            if keeper.action().is_running() && is_done {
                keeper.action().finish();
            }
        }
        if is_done {
            return Ok(());
        }
        if Instant::now() >= next_step {
            // The next scrape reports a failure, and its interval covers this one.
            let _ = lock(exporter).end_interval();
            next_step = Instant::now() + step / 2;
        }
    }
}

struct Exporter {
    session: Session,
    series: Series,
    recent: Recent,
    findings: Option<Findings>,
    keeper: Option<Arc<Keeper>>,
    warned: HashSet<(WarningKind, Option<String>)>,
}

impl Exporter {
    fn end_interval(&mut self) -> anyhow::Result<()> {
        let (interval, now) = (self.session.interval()?, Instant::now());
        self.recent.add(&interval, now);
        self.series.add(&interval, now);
        if let Some(findings) = &mut self.findings {
            findings.add(&interval, now);
            self.series.findings = findings.levels(now);
        }
        Ok(())
    }

    fn scrape(&mut self, format: Format) -> anyhow::Result<String> {
        self.end_interval()?;
        let snapshot = self.session.snapshot()?;
        for warning in snapshot.caveats() {
            if self.warned.insert(warning.key()) {
                exit::caveat(&warning);
            }
        }
        self.series.mark_scraped(Instant::now());
        self.series.awaited = self.session.awaited().map(Into::into).collect();
        self.series.set_recent(self.recent.maxima());
        self.series.incidents = self.keeper.as_ref().map(|keeper| keeper.outcomes());
        Ok(metrics::render(&self.series, &snapshot, format))
    }
}
