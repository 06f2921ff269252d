use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use perf_core::data::{Event, EventContext, Writer};
use perf_core::sampling::{EventUpdate, Stat, StatConfig, StatRound, encode};
use perf_core::{Attr, EventList};
use perf_irq::{Context, Row};

use super::super::measurement::Aggregation;
use super::super::render::labels;
use super::super::report::Report;
use super::super::{Measurement, Setup};
use super::{MEASUREMENT_NOTE, SETUP_NOTE};
use crate::output::create_data_file;

/// The size of attr that perf 6.1 knows.
const ATTR_BYTES: usize = 128;

pub struct Recorder {
    writer: Writer,
    path: PathBuf,
    /// Rising; empty if the rows have no CPU.
    cpus: Vec<u32>,
    /// By context, and by position among its figures.
    counters: BTreeMap<(EventContext, usize), Counter>,
    has_intervals: bool,
}

/// One figure of one context, which perf sees as an event. It wants totals since the start.
struct Counter {
    per_cpu: Vec<Stat>,
    /// For contexts, in which silence on a CPU or in an interval is a count of 0.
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
    pub fn create(path: &Path, setup: &Setup) -> anyhow::Result<Self> {
        let mut writer = Writer::new(create_data_file(path)?);
        writer.set_stat();
        writer.note(SETUP_NOTE, &serde_json::to_vec(setup)?)?;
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
        Ok(Self { writer, path: path.into(), cpus, counters: BTreeMap::new(), has_intervals })
    }

    /// Once this returns, the file keeps these results whatever happens to the process.
    pub fn add(&mut self, runs: &[Measurement], report: &Report) -> anyhow::Result<()> {
        for measurement in runs {
            self.writer.note(MEASUREMENT_NOTE, &serde_json::to_vec(measurement)?)?;
        }
        if report.end_ns.is_some() || !self.has_intervals {
            self.add_round(runs, report);
        }
        let flushed = self.writer.flush();
        named(&self.path, flushed)
    }

    pub fn finish(self) -> anyhow::Result<()> {
        named(&self.path, self.writer.finish())
    }

    fn add_round(&mut self, runs: &[Measurement], report: &Report) {
        let elapsed_ns = report.mean(report.snapshot.elapsed_ns).max(1);
        let mut round = BTreeMap::<_, (u64, f64)>::new();
        for row in runs.iter().flat_map(|run| &run.snapshot.rows) {
            let column = row.cpu.and_then(|cpu| self.cpus.binary_search(&cpu).ok()).unwrap_or(0);
            for (position, figure) in figures(report, row) {
                let key = (labels::context(row), position);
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
            self.writer.add_event(Event::new(
                "dummy",
                &placeholder().to_bytes(ATTR_BYTES),
                vec![1],
            ));
        }
        for (key, counter) in &mut self.counters {
            for (column, stat) in counter.per_cpu.iter_mut().enumerate() {
                let absent = (0, f64::from(counter.zero_if_absent));
                let (sum, coverage) = round.get(&(key.clone(), column)).copied().unwrap_or(absent);
                if coverage > 0.0 {
                    stat.value = stat.value.saturating_add(report.mean(sum));
                    stat.enabled += elapsed_ns;
                    stat.running += (elapsed_ns as f64 * coverage).ceil() as u64;
                }
                self.writer.write(&encode::stat(stat));
            }
        }
        let round =
            StatRound { is_final: !self.has_intervals, time: report.end_ns.unwrap_or(elapsed_ns) };
        self.writer.write(&encode::stat_round(&round));
    }

    fn declare(&mut self, row: &Row, figure: &Figure) -> Counter {
        let columns = self.cpus.len().max(1) as u64;
        let first_id = 1 + self.writer.events().len() as u64 * columns;
        let ids = first_id..first_id + columns;
        let is_unbound = row.context == Context::Unbound;
        // perf derives rates from an event's kind, which would mix contexts up.
        let attr = is_unbound.then(|| attr_of(figure.name)).flatten().unwrap_or_else(placeholder);
        let event = Event::new(figure.name, &attr.to_bytes(ATTR_BYTES), ids.clone().collect());
        self.writer.add_event(if is_unbound {
            event
        } else {
            event.in_context(labels::context(row))
        });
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

fn figures<'a>(report: &'a Report, row: &'a Row) -> impl Iterator<Item = (usize, Figure<'a>)> {
    let own = |name, unit, value: Option<u64>| {
        value.map(|_| Figure { name, unit, scale: None, value, coverage: 1.0 })
    };
    let events = report.snapshot.events.iter().zip(&row.events).map(|(info, count)| {
        let (name, unit, coverage) =
            (&info.name, info.unit.as_deref(), count.coverage.unwrap_or(1.0));
        Some(Figure { name, unit, scale: info.scale, value: count.value, coverage })
    });
    let all = [own("calls", None, row.calls), own("time", Some("ns"), row.time_ns)]
        .into_iter()
        .chain(events);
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
    const SOFTWARE_DUMMY: u64 = 9;
    Attr::new(Attr::TYPE_SOFTWARE, SOFTWARE_DUMMY)
}

fn named(path: &Path, result: io::Result<()>) -> anyhow::Result<()> {
    result.with_context(|| format!("cannot write to {}", path.display()))
}
