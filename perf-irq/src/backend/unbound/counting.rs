//! Reads the counters of many CPUs, tasks or cgroups into rows. The native back end uses it too.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use perf_core::internal::{spin_check, watchdog_note};
use perf_core::{Counter, CounterSet, CpuSet, Event, EventClass, Reading, Root, Tool};

use super::cpu_time::{self, CpuTime, Times};
use super::sum::Sum;
use crate::backend::{Engine, Request, Span};
use crate::{Backend, Count, CountState, Error, Row, Snapshot, Split, Warning, WarningKind};

/// Readings with their event's index; see [`CounterSet::read`].
type Readings = Vec<(usize, Option<Reading>)>;

pub(super) fn is_package_wide(event: &Event) -> bool {
    event.class() == EventClass::PackageWide || event.is_per_package()
}

/// The counters of one CPU, task or cgroup.
pub(crate) struct Place {
    cpu: Option<u32>,
    counters: CounterSet,
    /// Its counters are enabled for as long as the CPU stays online.
    whole_cpu: bool,
    clock: Option<Counter>,
}

impl Place {
    pub fn new(cpu: Option<u32>, counters: CounterSet) -> Self {
        Self { cpu, counters, whole_cpu: false, clock: None }
    }

    pub fn whole_cpu(cpu: u32, counters: CounterSet) -> Self {
        Self { whole_cpu: true, ..Self::new(Some(cpu), counters) }
    }

    /// Takes the enabled time from the running time of `clock`, which is never multiplexed. A
    /// task's own is wrong in two cases: on one CPU it includes the time spent on others, and it
    /// stops when a pinned event is evicted, which the kernel no longer reports once the task exits.
    pub fn timed_by(self, clock: Counter) -> Self {
        Self { clock: Some(clock), ..self }
    }

    fn enable(&self) -> Result<(), Error> {
        self.counters.enable()?;
        self.clock.iter().try_for_each(Counter::enable)
    }

    fn read(&self) -> Result<Readings, Error> {
        // The clock is enabled last and read first, so that a counter that was never multiplexed
        // does not seem to have been.
        let clock = self.clock.as_ref().map(Counter::read).transpose()?.flatten();
        let mut readings = self.counters.read()?;
        if let Some(clock) = clock {
            for reading in readings.iter_mut().filter_map(|(_, reading)| reading.as_mut()) {
                reading.enabled_ns = clock.running_ns.max(reading.running_ns);
            }
        }
        Ok(readings)
    }
}

/// All counters' readings at one moment.
#[derive(Clone)]
struct Checkpoint {
    at: Instant,
    /// Empty at the very start.
    places: Vec<Readings>,
    times: Times,
}

pub(crate) struct Counting {
    /// What each snapshot starts from: its rows have no counts yet.
    blank: Snapshot,
    events: Vec<Event>,
    /// The chosen CPUs that are online.
    pub cpus: CpuSet,
    /// Where to look for CPUs that came online, if all were asked for.
    watch_for_cpus: Option<Root>,
    by_cpu: bool,
    /// Each set of counters, with the index of its row.
    places: Vec<(usize, Place)>,
    cpu_time: Option<CpuTime>,
    all_enabled_at: Instant,
    at_reset: Checkpoint,
    at_interval: Checkpoint,
    misses_a_cpu: bool,
}

impl Counting {
    pub fn new(request: &Request, backend: Backend, root: &Root) -> Result<Self, Error> {
        let online = CpuSet::online(root)?;
        let cpus = request.cpus.as_ref().map_or(online.clone(), |cpus| cpus.intersection(&online));
        let start = Checkpoint { at: Instant::now(), places: Vec::new(), times: [0; 2] };
        let events = request.event_infos();
        let mut counting = Self {
            blank: Snapshot { backend, cpus: cpus.iter().collect(), events, ..Snapshot::default() },
            events: request.events.events().cloned().collect(),
            cpus,
            watch_for_cpus: request.cpus.is_none().then(|| root.clone()),
            by_cpu: request.splits_by(Split::Cpu),
            places: Vec::new(),
            cpu_time: None,
            all_enabled_at: start.at,
            at_reset: start.clone(),
            at_interval: start,
            misses_a_cpu: false,
        };
        let offline = request.cpus.as_ref().map(|cpus| cpus.difference(&online));
        if let Some(offline) = offline.filter(|offline| !offline.is_empty()) {
            counting.warn(cpu_warning(&offline, "is offline and is not counted"));
        }
        let uses_the_pmu =
            counting.events.iter().any(|event| event.class() == EventClass::Hardware);
        if let Some(warning) = uses_the_pmu.then(spin_check).flatten() {
            counting.warn(Warning::new(WarningKind::PmuInexact, warning));
        }
        Ok(counting)
    }

    pub fn warn(&mut self, warning: Warning) {
        self.blank.warn(warning);
    }

    /// Counts `place` into a row like `row`: the same one for all CPUs, unless they are split.
    pub fn add(&mut self, row: &Row, place: Place) {
        for note in place.counters.notes() {
            self.warn(Warning::new(WarningKind::GroupSplit, note));
        }
        let row = Row { cpu: place.cpu.filter(|_| self.by_cpu), ..row.clone() };
        let rows = &mut self.blank.rows;
        let index = rows.iter().rposition(|known| *known == row).unwrap_or_else(|| {
            rows.push(row);
            rows.len() - 1
        });
        self.places.push((index, place));
    }

    /// Says where `user_time` and `system_time` come from, should they be among the events.
    pub(super) fn time_with(&mut self, source: CpuTime) {
        let wanted = |event: &Event| matches!(event.tool(), Some(Tool::User | Tool::System));
        self.cpu_time = self.events.iter().any(wanted).then_some(source);
    }

    /// Starts counting. A workload's counters are left for its exec to enable.
    pub fn begin(&mut self, tasks_too: bool) -> Result<(), Error> {
        let times = self.cpu_time.as_mut().map(CpuTime::now).unwrap_or_default();
        self.at_reset = Checkpoint { at: Instant::now(), places: Vec::new(), times };
        self.at_interval = self.at_reset.clone();
        let mut places = self.places.iter().filter(|(_, place)| tasks_too || place.whole_cpu);
        places.try_for_each(|(_, place)| place.enable())?;
        self.all_enabled_at = Instant::now();
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<Checkpoint, Error> {
        let at = Instant::now();
        let places = self.places.iter().map(|(_, place)| place.read()).collect::<Result<_, _>>()?;
        Ok(Checkpoint {
            at,
            places,
            times: self.cpu_time.as_mut().map(CpuTime::now).unwrap_or_default(),
        })
    }

    fn between(&self, before: &Checkpoint, now: &Checkpoint) -> Snapshot {
        let mut sums = vec![vec![Sum::default(); self.events.len()]; self.blank.rows.len()];
        // For each row and each set of events that a CPU has, the sums on such CPUs.
        let mut kinds = BTreeMap::<(usize, Vec<usize>), Vec<Sum>>::new();
        let is_of_core = |event: &usize| !is_package_wide(&self.events[*event]);
        for (index, ((row, _), readings)) in self.places.iter().zip(&now.places).enumerate() {
            let kind = BTreeSet::from_iter(readings.iter().map(|it| it.0).filter(is_of_core));
            let of_kind = kinds
                .entry((*row, Vec::from_iter(kind)))
                .or_insert_with(|| vec![Sum::default(); self.events.len()]);
            for (slot, (event, reading)) in readings.iter().enumerate() {
                let earlier = before.places.get(index).and_then(|readings| readings[slot].1);
                let added = reading.map(|reading| {
                    let mut added = reading.since(&earlier.unwrap_or_default());
                    if self.events[*event].is_gauge() {
                        (added.value, added.enabled_ns) = (reading.value, added.running_ns);
                    }
                    added
                });
                sums[*row][*event].add(added);
                if is_of_core(event) {
                    of_kind[*event].add(added);
                }
            }
        }
        let mut snapshot = self.blank.clone();
        snapshot.elapsed_ns = (now.at - before.at).as_nanos() as u64;
        for (row, sums) in snapshot.rows.iter_mut().zip(&sums) {
            row.events = sums.iter().map(Sum::count).collect();
        }
        kinds.retain(|(_, kind), _| !kind.is_empty());
        if BTreeSet::from_iter(kinds.keys().map(|(_, kind)| kind)).len() > 1 {
            for ((row, _), sums) in &kinds {
                let events = sums.iter().map(Sum::count).collect();
                let share = Row { events, is_core_share: true, ..self.blank.rows[*row].clone() };
                snapshot.rows[*row].cores.push(share);
            }
        }
        self.fill_in_tool_events(&mut snapshot, cpu_time::since(now.times, before.times));
        snapshot.warn_all(self.hotplug_warnings(now));
        let mut counts = snapshot.rows.iter().flat_map(|row| &row.events);
        if counts.any(|count| count.state == CountState::NotCounted) {
            let note = watchdog_note().map(|note| format!("; {note}")).unwrap_or_default();
            let message = format!("some events never had a place on the PMU{note}");
            snapshot.warn(Warning::new(WarningKind::EventNotCounted, message));
        }
        snapshot
    }

    /// The tool events go in the first row alone, as in perf, so that the rows still add up.
    fn fill_in_tool_events(&self, snapshot: &mut Snapshot, [user_ns, system_ns]: Times) {
        let elapsed_ns = snapshot.elapsed_ns;
        let counts = snapshot.rows.iter_mut().take(1).flat_map(|row| &mut row.events);
        for (count, event) in counts.zip(&self.events) {
            let value = match (event.tool(), &self.cpu_time) {
                _ if let Some(constant) = event.constant() => constant,
                (Some(Tool::Duration), _) => elapsed_ns,
                (Some(Tool::User), Some(_)) => user_ns,
                (Some(Tool::System), Some(_)) => system_ns,
                _ => continue,
            };
            *count = Count { running_ns: Some(value), ..Count::covering(value, 1.0) };
        }
    }

    /// The kernel stops a CPU's counters for good when it goes offline, and their clocks with them.
    fn hotplug_warnings(&self, now: &Checkpoint) -> Vec<Warning> {
        const CLOCK_SLACK: Duration = Duration::from_millis(10);
        let least = (now.at - self.all_enabled_at).mul_f64(0.99).saturating_sub(CLOCK_SLACK);
        let stopped = |readings: &Readings| {
            let enabled_ns =
                readings.iter().filter_map(|(_, r)| Some(r.as_ref()?.enabled_ns)).max();
            enabled_ns.is_some_and(|enabled_ns| u128::from(enabled_ns) < least.as_nanos())
        };
        let places = self.places.iter().zip(&now.places);
        let lost = places.filter(|((_, place), readings)| place.whole_cpu && stopped(readings));
        let lost: CpuSet = lost.filter_map(|((_, place), _)| place.cpu).collect();

        let by_cpus = self.places.iter().any(|(_, place)| place.cpu.is_some());
        let online = self.watch_for_cpus.as_ref().filter(|_| by_cpus).map(CpuSet::online);
        let new = online.and_then(Result::ok).unwrap_or_default().difference(&self.cpus);
        let mut warnings = Vec::new();
        if !lost.is_empty() {
            warnings.push(cpu_warning(&lost, "went offline, and has not been counted since"));
        }
        if !new.is_empty() {
            warnings.push(cpu_warning(&new, "came online and is not counted"));
        }
        warnings
    }
}

fn cpu_warning(cpus: &CpuSet, what: &str) -> Warning {
    Warning::new(WarningKind::CpuNotMeasured, format!("CPU {cpus} {what}")).about(cpus)
}

impl Engine for Counting {
    fn read(&mut self, span: Span) -> Result<Snapshot, Error> {
        let now = self.checkpoint()?;
        self.misses_a_cpu = !self.hotplug_warnings(&now).is_empty();
        Ok(match span {
            Span::Total => self.between(&self.at_reset, &now),
            Span::Interval => {
                let before = std::mem::replace(&mut self.at_interval, now);
                self.between(&before, &self.at_interval)
            }
        })
    }

    fn misses_a_cpu(&self) -> bool {
        self.misses_a_cpu
    }

    fn reset(&mut self) -> Result<(), Error> {
        self.at_reset = self.checkpoint()?;
        self.at_interval = self.at_reset.clone();
        Ok(())
    }
}
