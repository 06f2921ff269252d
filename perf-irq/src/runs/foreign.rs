//! Reads the files of `perf stat record` into our model.

use std::collections::{BTreeMap, BTreeSet};

use perf_core::internal::data::{Header, Item};
use perf_core::internal::sampling::{Record, Stat, StatConfig, StatRound};

use super::{Aggregation, Measurement, Place, Setup};
use crate::{Backend, Context, Count, CountState, EventInfo, Row, Snapshot};

/// The value, the time enabled and the time running.
type Reading = [u64; 3];
/// By CPU, if the counter has one, and by event.
type Readings = BTreeMap<(Option<u32>, usize), Reading>;

#[derive(Default)]
pub(super) struct Rounds {
    cpus: Vec<i32>,
    config: StatConfig,
    /// Totals so far, by event, CPU and thread.
    totals: BTreeMap<(usize, u32, u32), Reading>,
    pending: Readings,
    /// When the current interval began.
    start_ns: u64,
    /// This round's records that have no id.
    of_tools: Vec<Stat>,
}

/// The type of the events that perf works out itself, since 6.13. They have no ids.
const TOOL_PMU: u32 = u32::MAX - 1;
const DURATION_TIME: u64 = 1;
const SYSTEM_TIME: u64 = 3;

impl Rounds {
    /// Returns the round that the record ends, if any.
    pub fn add(&mut self, item: &Item) -> Option<Measurement> {
        match &item.record {
            Record::CpuMap(cpus) => self.cpus.clone_from(cpus),
            Record::StatConfig(config) => self.config = *config,
            Record::Stat(stat) => match item.header.event_index(stat.id) {
                Some(event) => self.add_stat(event, stat, item.header),
                None => self.of_tools.push(*stat),
            },
            Record::StatRound(round) if !self.pending.is_empty() || !self.of_tools.is_empty() => {
                self.add_tools(round, item.header);
                return Some(self.end_round(round, item.header));
            }
            _ => {}
        }
        None
    }

    /// The records come event by event, and each event's in the order of CPUs and threads.
    fn add_tools(&mut self, round: &StatRound, header: &Header) {
        let stats = std::mem::take(&mut self.of_tools);
        let of_each = stats.chunk_by(|a, b| (a.cpu, a.thread) < (b.cpu, b.thread));
        let events = (0..).zip(&header.events).filter(|(_, it)| it.layout.type_ == TOOL_PMU);
        if of_each.clone().count() != events.clone().count() {
            return;
        }
        for ((index, event), stats) in events.zip(of_each) {
            for (place, &stat) in stats.iter().enumerate() {
                // perf 7.3 stores 0 as a workload's duration.
                let is_duration = event.layout.config == DURATION_TIME;
                let value =
                    if is_duration { round.time * u64::from(place == 0) } else { stat.value };
                if event.layout.config > SYSTEM_TIME {
                    self.totals.remove(&(index, stat.cpu, stat.thread));
                }
                let time = round.time.max(1);
                self.add_stat(index, &Stat { value, enabled: time, running: time, ..stat }, header);
            }
        }
    }

    fn add_stat(&mut self, event: usize, stat: &Stat, header: &Header) {
        let cpus = header.events[event].cpus.as_ref().unwrap_or(&self.cpus);
        let cpu = if names_cpus_by_number(header) {
            Some(stat.cpu as i32)
        } else {
            cpus.get(stat.cpu as usize).copied()
        };
        let cpu = cpu.and_then(|cpu| u32::try_from(cpu).ok());
        // A task's counter is on no CPU, whichever CPUs its PMU serves.
        let cpu = cpu.filter(|_| self.cpus != [-1]);
        let now = [stat.value, stat.enabled, stat.running];
        let before = self.totals.insert((event, stat.cpu, stat.thread), now).unwrap_or_default();
        let sums = self.pending.entry((cpu, event)).or_default();
        for (sum, (now, before)) in sums.iter_mut().zip(now.into_iter().zip(before)) {
            *sum = sum.saturating_add(now.saturating_sub(before));
        }
    }

    /// perf reads every CPU in every round, so the first shows which there are.
    pub fn setup(&self, header: &Header, first: &Measurement) -> Setup {
        let cpus = &first.snapshot.cpus;
        let place = |&cpu: &u32| {
            let position = header.topology.get(cpu as usize).map(|it| [it.socket, 0, it.core]);
            Place { cpu, position }
        };
        let has_intervals = self.config.interval_ms > 0;
        Setup {
            title: format!("'{}'", header.cmdline.join(" ")),
            // The other modes have different numbers in different versions of perf.
            aggregation: match self.config.aggregation {
                0 if !cpus.is_empty() => Aggregation::Cpu,
                2 if !cpus.is_empty() => Aggregation::Socket,
                _ => Aggregation::Global,
            },
            places: cpus.iter().map(place).collect(),
            interval_ns: has_intervals.then(|| self.config.interval_ms.saturating_mul(1_000_000)),
            ..Setup::default()
        }
    }

    fn end_round(&mut self, round: &StatRound, header: &Header) -> Measurement {
        let readings = std::mem::take(&mut self.pending);
        let mut snapshot = self.snapshot(header, &readings);
        snapshot.elapsed_ns = round.time.saturating_sub(self.start_ns);
        let end_ns = (self.config.interval_ms > 0).then_some(round.time);
        self.start_ns = end_ns.unwrap_or(0);
        Measurement { snapshot, end_ns, ..Measurement::default() }
    }

    fn snapshot(&self, header: &Header, readings: &Readings) -> Snapshot {
        let cpus: BTreeSet<Option<u32>> = readings.keys().map(|(cpu, _)| *cpu).collect();
        // Each of perf's default metrics adds its events again. Those without an id say nothing new.
        let mut names = BTreeSet::new();
        let shown = (0..)
            .zip(&header.events)
            .filter(|(_, it)| names.insert(&it.name) || !it.ids.is_empty());
        let shown: Vec<_> = shown.collect();
        let rows = cpus.iter().map(|&cpu| {
            let count = |(event, _): &(usize, _)| self.count(readings.get(&(cpu, *event)));
            let events = shown.iter().map(count).collect();
            Row { context: Context::Unbound, cpu, events, ..Row::default() }
        });
        let events = shown.iter().map(|(_, event)| EventInfo {
            name: event.name.clone(),
            scale: event.scale.filter(|&scale| scale != 1.0),
            unit: event.unit.clone().filter(|unit| !unit.is_empty()).or_else(|| {
                (event.layout.type_ == TOOL_PMU && event.layout.config <= SYSTEM_TIME)
                    .then(|| "ns".into())
            }),
            ..EventInfo::default()
        });
        Snapshot {
            backend: Backend::Perf,
            cpus: cpus.iter().flatten().copied().collect(),
            rows: rows.collect(),
            events: events.collect(),
            ..Snapshot::default()
        }
    }

    fn count(&self, reading: Option<&Reading>) -> Count {
        // perf writes nothing for an event that it could not open.
        let Some(&[value, enabled, running]) = reading else {
            return Count::missing(CountState::NotSupported);
        };
        if running == 0 {
            return Count::missing(CountState::NotCounted);
        }
        let mut count = Count::covering(value, running as f64 / enabled as f64);
        if !self.config.scale {
            (count.state, count.value) = (CountState::Counted, Some(value));
        }
        Count { running_ns: Some(running), ..count }
    }
}

/// Before 5.17, perf wrote an index into the CPU map.
fn names_cpus_by_number(header: &Header) -> bool {
    let parts = header.version.iter().flat_map(|version| version.split('.'));
    let numbers: Vec<u32> = parts.take(2).map_while(|part| part.parse().ok()).collect();
    numbers.len() < 2 || numbers[..] >= [5, 17][..]
}
