//! Writes a stored run, one measurement at a time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use perf_core::internal::create_data_file;
use perf_core::internal::data::{ATTR_LEN, Event, Writer};
use perf_core::internal::sampling::{EventUpdate, Stat, StatConfig, StatRound, encode};
use perf_core::internal::sys::PERF_COUNT_SW_DUMMY;
use perf_core::{Attr, EventList};

use super::increments::Increments;
use super::report::{check, mean};
use super::{Aggregation, MEASUREMENT_NOTE, Measurement, SETUP_NOTE, Setup};
use crate::{Context, ContextId, Error, EventInfo, Row};

/// Writes a file that a [`Reader`](super::Reader) and `perf stat report` can read.
///
/// ```no_run
/// use perf_irq::runs::{Measurement, Recorder, Setup};
///
/// let mut session = perf_irq::Session::builder().start()?;
/// let mut setup = Setup::default();
/// setup.interval_ns = Some(1_000_000_000);
/// let mut recorder = Recorder::create("perf.data", &setup)?;
/// for second in 1..=60 {
///     std::thread::sleep(std::time::Duration::from_secs(1));
///     let mut interval = Measurement::from(session.interval()?);
///     interval.end_ns = Some(second * 1_000_000_000);
///     recorder.add(&[interval])?;
/// }
/// recorder.finish()?;
/// # Ok::<(), perf_irq::Error>(())
/// ```
pub struct Recorder {
    writer: Writer,
    path: PathBuf,
    /// Rising; empty if the rows have no CPU.
    cpus: Vec<u32>,
    /// By context, and by position among its figures.
    counters: BTreeMap<(ContextId, usize), Counter>,
    has_intervals: bool,
    increments: Increments,
}

/// One figure of one context, which perf sees as an event. Its values are totals since the start.
struct Counter {
    per_cpu: Vec<Stat>,
    /// Whether a missing row means 0, as it does for a context that did not run.
    zero_if_absent: bool,
}

struct Figure<'a> {
    name: &'a str,
    unit: Option<&'a str>,
    scale: Option<f64>,
    value: Option<u64>,
    coverage: f64,
}

impl Recorder {
    /// Creates the file with mode 0600. An earlier one becomes `PATH.old`.
    pub fn create(path: impl AsRef<Path>, setup: &Setup) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut writer = Writer::new(create_data_file(path)?);
        writer.set_stat();
        named(path, note(&mut writer, SETUP_NOTE, setup))?;
        let cpus: Vec<u32> = setup.places.iter().map(|place| place.cpu).collect();
        let map: Vec<i32> = cpus.iter().map(|&cpu| cpu as i32).collect();
        writer.write(&encode::thread_map(&[(-1, "")]));
        writer.write(&encode::cpu_map(if map.is_empty() { &[-1] } else { &map }));
        // The values are scaled already; the times only tell perf what share to print beside them.
        writer.write(&encode::stat_config(&StatConfig {
            aggregation: u64::from(setup.aggregation != Aggregation::Cpu),
            interval_ms: setup.interval_ns.map_or(0, |interval| interval / 1_000_000),
            scale: false,
        }));
        let has_intervals = setup.interval_ns.is_some();
        let (counters, increments) = Default::default();
        Ok(Self { writer, path: path.into(), cpus, counters, has_intervals, increments })
    }

    /// Adds one interval, or all repeats of a run. Totals of one session count as in [`Run::new`](super::Run::new).
    /// Once this returns, the file keeps these results whatever happens to the process.
    pub fn add(&mut self, runs: &[Measurement]) -> Result<(), Error> {
        let runs = &self.increments.of(runs)[..];
        let last = check(runs)?;
        for measurement in runs {
            named(&self.path, note(&mut self.writer, MEASUREMENT_NOTE, measurement))?;
        }
        if last.end_ns.is_some() || !self.has_intervals {
            self.add_round(runs, last);
        }
        let flushed = self.writer.flush();
        named(&self.path, flushed)
    }

    /// Completes the file. Without this it is read with a warning.
    pub fn finish(self) -> Result<(), Error> {
        named(&self.path, self.writer.finish().map(drop))
    }

    fn add_round(&mut self, runs: &[Measurement], last: &Measurement) {
        let elapsed_ns = mean(
            runs.iter().fold(0, |sum, run| run.snapshot.elapsed_ns.saturating_add(sum)),
            runs.len(),
        )
        .max(1);
        let mut round = BTreeMap::<_, (u64, f64)>::new();
        for row in runs.iter().flat_map(|run| &run.snapshot.rows) {
            let column = row.cpu.and_then(|cpu| self.cpus.binary_search(&cpu).ok()).unwrap_or(0);
            for (position, figure) in figures(&last.snapshot.events, row) {
                let key = (row.id(), position);
                if !self.counters.contains_key(&key) {
                    let counter = self.declare(row, &figure);
                    self.counters.insert(key.clone(), counter);
                }
                let (sum, coverage) = round.entry((key, column)).or_insert((0, 1.0));
                *sum = sum.saturating_add(figure.value.unwrap_or(0));
                *coverage = figure.value.map_or(0.0, |_| figure.coverage.min(*coverage));
            }
        }
        if self.writer.events().is_empty() {
            self.writer.add_event(Event::new("dummy", &placeholder().to_bytes(ATTR_LEN), vec![1]));
        }
        for (key, counter) in &mut self.counters {
            for (column, stat) in counter.per_cpu.iter_mut().enumerate() {
                let absent = (0, f64::from(counter.zero_if_absent));
                let (sum, coverage) = round.get(&(key.clone(), column)).copied().unwrap_or(absent);
                if coverage > 0.0 {
                    stat.value = stat.value.saturating_add(mean(sum, runs.len()));
                    stat.enabled += elapsed_ns;
                    stat.running += (elapsed_ns as f64 * coverage).ceil() as u64;
                }
                self.writer.write(&encode::stat(stat));
            }
        }
        let round =
            StatRound { is_final: !self.has_intervals, time: last.end_ns.unwrap_or(elapsed_ns) };
        self.writer.write(&encode::stat_round(&round));
    }

    fn declare(&mut self, row: &Row, figure: &Figure) -> Counter {
        let columns = self.cpus.len().max(1) as u64;
        let first_id = 1 + self.writer.events().len() as u64 * columns;
        let ids = first_id..first_id + columns;
        let is_unbound = row.context == Context::Unbound;
        // With real attrs, perf would divide one context's instructions by another's cycles.
        let attr = is_unbound.then(|| attr_of(figure.name)).flatten().unwrap_or_else(placeholder);
        let event = Event::new(figure.name, &attr.to_bytes(ATTR_LEN), ids.clone().collect());
        self.writer.add_event(if is_unbound { event } else { event.with_label(&row.id()) });
        let unit = figure.unit.map(|unit| EventUpdate::Unit(unit.into()));
        for update in unit.into_iter().chain(figure.scale.map(EventUpdate::Scale)) {
            self.writer.write(&encode::event_update(first_id, &update));
        }
        // perf names a CPU here by its number, with -1 for none.
        let cpus = self.cpus.iter().copied().chain([u32::MAX]);
        let per_cpu = ids.zip(cpus).map(|(id, cpu)| Stat { id, cpu, ..Stat::default() });
        Counter {
            per_cpu: per_cpu.collect(),
            zero_if_absent: !is_unbound && figure.value.is_some(),
        }
    }
}

fn figures<'a>(events: &'a [EventInfo], row: &'a Row) -> impl Iterator<Item = (usize, Figure<'a>)> {
    let own = |name, unit, value: Option<u64>| {
        value.map(|_| Figure { name, unit, scale: None, value, coverage: 1.0 })
    };
    let events = events.iter().zip(&row.events).map(|(info, count)| {
        let (name, unit, coverage) =
            (&info.name, info.unit.as_deref(), count.coverage.unwrap_or(1.0));
        Some(Figure { name, unit, scale: info.scale, value: count.value, coverage })
    });
    // perf is given whole contexts, whose calls are not those of their parts.
    let calls = row.calls.filter(|_| !row.is_part());
    let all =
        [own("calls", None, calls), own("time", Some("ns"), row.time_ns)].into_iter().chain(events);
    all.enumerate().filter_map(|(position, figure)| Some((position, figure?)))
}

/// perf refuses a tracepoint's attr without the tracing data, which counts have no use for.
fn attr_of(name: &str) -> Option<Attr> {
    let list: EventList = name.parse().ok()?;
    let event = list.events().next().filter(|event| event.tracepoint().is_none())?;
    Some(*event.instances().first()?.attr())
}

/// The software event that counts nothing.
fn placeholder() -> Attr {
    Attr::new(Attr::TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY.into())
}

fn note(writer: &mut Writer, tag: u32, value: &impl serde::Serialize) -> io::Result<()> {
    writer.note(tag, &serde_json::to_vec(value)?)
}

fn named(path: &Path, result: io::Result<()>) -> Result<(), Error> {
    result.map_err(|error| perf_core::internal::write_error(path, error))
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("path", &self.path).finish_non_exhaustive()
    }
}
