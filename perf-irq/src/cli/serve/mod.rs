//! `perf-irq serve`.

mod exposition;
mod http;
mod metrics;
mod series;

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context as _;
use perf_core::internal::reserve_descriptors;
use perf_irq::{Builder, Session, Split, WarningKind};

use crate::exit;
use crate::options::{MeasureArgs, Run, RunArgs, duration, split};
use exposition::Format;
use series::Series;

/// For the runtime, and the files that a scrape reads.
const OWN_DESCRIPTORS: usize = 16;

/// Export interrupt contexts to Prometheus
///
/// Examples:
///   perf-irq serve                          calls and time, on 127.0.0.1:9469
///   perf-irq serve -e cycles,instructions   with events, which are off by default
///   perf-irq serve --by device              with packets and time for each queue and disk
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

    /// Split the counters further; victims and causes have no bound, so they are not offered
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    #[arg(value_parser = split::parser([Split::Cpu, Split::Callback, Split::Device]))]
    by: Vec<Split>,

    /// Add a histogram of the wait from raise or wake-up to run
    #[arg(long)]
    latency: bool,

    /// The most rows to export; later ones are added up under the name (other)
    #[arg(long, value_name = "N", default_value_t = 4096)]
    max_rows: usize,

    /// Stop after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = duration::seconds)]
    duration: Option<Duration>,

    #[command(flatten)]
    measure: MeasureArgs,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok(([127, 0, 0, 1], port).into());
    }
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
    if args.per_cpu {
        builder = builder.split(Split::Cpu);
    }
    if args.latency {
        builder = builder.latency();
    }
    let mut session = builder.start()?;
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {}; --listen takes another", args.listen))?;
    reserve_descriptors(http::MAX_CONNECTIONS + OWN_DESCRIPTORS)?;
    session.drop_privileges()?;

    let mut exporter =
        Exporter { session, series: Series::new(args.max_rows), warned: HashSet::new() };
    // This logs the start-up warnings now, not at the first scrape.
    exporter.scrape(Format::Text)?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        exit::warn("anyone who can reach this address can read the metrics; there is no login");
    }
    exit::say("note", format_args!("listening on http://{address}/metrics"));
    run.start(None)?;
    serve(listener, exporter, run)?;
    Ok(ExitCode::SUCCESS)
}

/// Answers scrapes until the run ends.
fn serve(listener: TcpListener, exporter: Exporter, mut run: Run) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exporter = RefCell::new(exporter);
    tokio::task::LocalSet::new().block_on(&runtime, async {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let end = tokio::task::spawn_blocking(move || run.wait().map(drop));
        let scrape = Rc::new(move |format| exporter.borrow_mut().scrape(format));
        tokio::select! {
            ended = end => ended?,
            never = http::serve(listener, scrape) => match never {},
        }
    })
}

struct Exporter {
    session: Session,
    series: Series,
    warned: HashSet<(WarningKind, Option<String>)>,
}

impl Exporter {
    fn scrape(&mut self, format: Format) -> anyhow::Result<String> {
        let snapshot = self.session.snapshot()?;
        for warning in snapshot.caveats() {
            if self.warned.insert(warning.key()) {
                exit::caveat(&warning);
            }
        }
        self.series.update(&snapshot);
        Ok(metrics::render(&self.series, &snapshot, format))
    }
}
