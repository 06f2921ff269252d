//! The counters that the programs read: opened on each CPU, and again when one comes back online.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;

use crate::Setting::Unbound;
use perf_core::internal::{check_group, spin_check, watchdog_note};
use perf_core::{Counter, CpuSet, Event, EventClass, EventList, OpenErrorKind, OpenOptions, Root};
use perf_ebpf::layout::MAX_EVENTS;
use perf_ebpf::settings::Settings;

use super::probe::Probe;
use super::refusal::refused;
use super::sys;
use crate::{CountState, Error, Warning, WarningKind, message};

/// A pinned event is much cheaper to read, since it needs no running times. More than this many
/// are pinned only if counters stay free, so that other tools still get a turn on a small PMU.
const ALWAYS_PINNED: usize = 3;
const SPARE_COUNTERS: usize = 3;
/// More than this many seldom fit, and trying would open them all twice.
const MOST_PINNED: usize = 8;

/// One event on one CPU, or why it is not counted there.
type Opened = Result<Counter, CountState>;

pub(crate) struct Counters {
    events: EventList,
    /// Without running times a multiplexed count could not be told from a whole one.
    pin_hardware: bool,
    /// For each event that the programs read, in their order, its place in `events`.
    order: Vec<usize>,
    timed: usize,
    /// Each CPU's counters, in the order of `events`.
    open: BTreeMap<u32, Vec<Opened>>,
    /// The leaders of the weak groups that count event by event on some CPU.
    split_groups: BTreeSet<String>,
    /// Testing the PMU opens counters for a task. A second after the last such counter closes,
    /// `perf_sched_delayed` patches kernel code, with an IPI to every CPU. So one stays open.
    _task_counter: Option<Counter>,
    pub warnings: Vec<Warning>,
}

/// Refuses events whose count inside a context would mean nothing.
pub(crate) fn check(events: &EventList) -> Result<(), Error> {
    let count = events.events().count();
    if count > MAX_EVENTS {
        return Err(Error::usage(format!(
            "at most {MAX_EVENTS} events can be counted in interrupt contexts, not {count}: split them over several runs"
        )));
    }
    events.groups().iter().filter(|group| !group.is_weak()).try_for_each(check_group)?;
    for event in events.events() {
        let reason = if event.class() == EventClass::PackageWide || event.is_per_package() {
            "it counts for a whole package, so its change during a handler is not that handler's doing"
        } else if event.is_gauge() {
            "it is a level and not a count"
        } else if event.is_topdown_metric() {
            "it is a coarse fraction that means nothing over a few microseconds"
        } else {
            continue;
        };
        return Err(Error::usage(message!(
            "'{}' can't be bound to an interrupt context: {reason}; count it with {Unbound}",
            event.name()
        )));
    }
    Ok(())
}

impl Counters {
    pub fn open(events: &EventList, cpus: &CpuSet, running_times: bool) -> Result<Self, Error> {
        let hardware =
            events.events().filter(|event| event.class() == EventClass::Hardware).count();
        if running_times && (1..=MOST_PINNED).contains(&hardware) {
            let pinned = Self::open_all(events, cpus, true)?;
            if !pinned.open.values().flatten().any(is_crowded_out)
                && (hardware <= ALWAYS_PINNED || pinned.leaves_room())
            {
                return Ok(pinned);
            }
        }
        Self::open_all(events, cpus, !running_times)
    }

    fn open_all(events: &EventList, cpus: &CpuSet, pin_hardware: bool) -> Result<Self, Error> {
        let mut counters = Self {
            events: events.clone(),
            pin_hardware,
            order: Vec::new(),
            timed: 0,
            open: BTreeMap::new(),
            split_groups: BTreeSet::new(),
            _task_counter: has_hardware(events.events()).then(idle_task_counter).flatten(),
            warnings: Vec::new(),
        };
        let weak_pmu = has_hardware(events.events()).then(spin_check).flatten();
        for cpu in cpus.intersection(&CpuSet::online(&Root::host())?).iter() {
            counters.open_on(cpu)?;
        }
        let is_live = |place: &usize| counters.open.values().any(|opened| opened[*place].is_ok());
        let multiplexed = counters.multiplexed();
        let (timed, plain): (Vec<_>, Vec<_>) =
            (0..multiplexed.len()).filter(is_live).partition(|place| multiplexed[*place]);
        counters.timed = timed.len();
        counters.order = [timed, plain].concat();
        let weak_pmu = weak_pmu.map(|message| Warning::new(WarningKind::PmuInexact, message));
        counters.warnings = weak_pmu.into_iter().chain(counters.gaps()).collect();
        Ok(counters)
    }

    /// Whether each CPU has room for another tool's group. Each copy of an event needs a general counter.
    fn leaves_room(&self) -> bool {
        self.open.iter().all(|(cpu, opened)| {
            let mut events = self.events.events().zip(opened);
            events
                .find(|(event, opened)| opened.is_ok() && event.class() == EventClass::Hardware)
                .is_none_or(|(event, _)| Self::fits(*cpu, &vec![event.clone(); SPARE_COUNTERS]))
        })
    }

    /// For each event, whether it can lose its place on the PMU without a read failing.
    fn multiplexed(&self) -> Vec<bool> {
        let of_group =
            |events: &[Event]| vec![has_hardware(events) && !self.pins(events); events.len()];
        self.events.groups().iter().flat_map(|group| of_group(group.events())).collect()
    }

    fn pins(&self, group: &[Event]) -> bool {
        has_hardware(group) && (self.pin_hardware || group.iter().any(Event::is_pinned))
    }

    /// False if the CPU is offline.
    fn open_on(&mut self, cpu: u32) -> Result<bool, Error> {
        // Counters that the user did not ask for must raise no interrupts when they overflow. Others
        // stay narrow: on older Arm cores, a wide event takes two counters and is dearer to read.
        let wide = self.events.events().map(Event::name).eq(["cycles", "instructions"]);
        let mut all = Vec::new();
        for group in self.events.groups() {
            let (events, pinned) = (group.events(), self.pins(group.events()));
            let mut size = events.len();
            if size > 1 && group.is_weak() && !Self::fits(cpu, events) {
                self.split_groups.insert(events[0].name().into());
                size = 1;
            }
            let parts: Result<Option<Vec<_>>, Error> =
                events.chunks(size).map(|part| Self::open_group(cpu, part, pinned, wide)).collect();
            let Some(parts) = parts? else { return Ok(false) };
            all.extend(parts.into_iter().flatten());
        }
        self.open.insert(cpu, all);
        Ok(true)
    }

    /// The kernel accepts any group that would fit an empty PMU. Only a pinned one shows at once
    /// whether it has room beside the counters that stay, such as the NMI watchdog's.
    fn fits(cpu: u32, group: &[Event]) -> bool {
        let trial = Self::open_group(cpu, group, has_hardware(group), false);
        trial.is_ok_and(|opened| !opened.iter().flatten().any(is_crowded_out))
    }

    fn open_group(
        cpu: u32,
        events: &[Event],
        pinned: bool,
        wide: bool,
    ) -> Result<Option<Vec<Opened>>, Error> {
        let mut opened: Vec<Opened> = Vec::new();
        for event in events {
            if event.tool().is_some() || event.attr_on(cpu).is_none() {
                opened.push(Err(CountState::NotSupported));
                continue;
            }
            let leader = opened.iter().flatten().next();
            let options = OpenOptions::cpu(cpu).leader(leader).pinned(leader.is_none() && pinned);
            opened.push(match options.wide(wide).open(event) {
                Ok(counter) => Ok(counter),
                Err(error) if error.kind() == OpenErrorKind::NotSupported => {
                    Err(CountState::NotSupported)
                }
                Err(error) if error.kind() == OpenErrorKind::CpuOffline => return Ok(None),
                Err(error) => return Err(error.into()),
            });
        }
        if let Some(leader) = opened.iter().flatten().next() {
            leader.enable()?;
            if pinned && leader.read()?.is_none() {
                for one in opened.iter_mut().filter(|one| one.is_ok()) {
                    *one = Err(CountState::NotCounted);
                }
            }
        }
        Ok(Some(opened))
    }

    fn gaps(&self) -> Vec<Warning> {
        let split = |leader| {
            let message = format!(
                "the group of {leader} does not fit the PMU, so its events count singly{}",
                watchdog()
            );
            Warning::new(WarningKind::GroupSplit, message)
        };
        let mut warnings: Vec<_> = self.split_groups.iter().map(split).collect();
        for (place, event) in self.events.events().enumerate() {
            let cpus_with = |state| -> CpuSet {
                let cpus = self.open.keys().copied();
                cpus.filter(|cpu| self.gap(*cpu, place) == Some(state)).collect()
            };
            let name = event.name();
            let crowded = cpus_with(CountState::NotCounted);
            let lacking = cpus_with(CountState::NotSupported);
            let mut warn =
                |kind, message: String| warnings.push(Warning::new(kind, message).about(name));
            if event.tracepoint().is_some_and(marks_an_edge) {
                warn(
                    WarningKind::EventScope,
                    format!(
                        "'{name}' fires at the very edge of a context, and may be counted outside it; the calls are its true count"
                    ),
                );
            }
            if !crowded.is_empty() {
                let why = if self.pin_hardware {
                    "this kernel gives BPF no running times, so events are pinned"
                } else {
                    "it is pinned"
                };
                warn(
                    WarningKind::EventNotCounted,
                    format!(
                        "'{name}' is not counted on CPU {crowded}: {why}, and the PMU is full; count fewer events{}",
                        watchdog()
                    ),
                );
            }
            if !lacking.is_empty() && lacking.len() < self.open.len() {
                warn(
                    WarningKind::EventMissing,
                    format!(
                        "'{name}' does not exist on CPU {lacking}; its counts and ratios are those of the other CPUs alone"
                    ),
                );
            }
        }
        warnings
    }

    /// Why an event has no counter on a CPU.
    pub fn gap(&self, cpu: u32, place: usize) -> Option<CountState> {
        self.open.get(&cpu)?[place].as_ref().err().copied()
    }

    /// Where the programs keep an event, or why they don't read it at all.
    pub fn slot(&self, place: usize) -> Result<usize, CountState> {
        let crowded_out =
            || self.open.keys().any(|cpu| self.gap(*cpu, place) == Some(CountState::NotCounted));
        let slot = self.order.iter().position(|read| *read == place);
        slot.ok_or_else(|| {
            if crowded_out() { CountState::NotCounted } else { CountState::NotSupported }
        })
    }

    /// The events that the programs read, by slot, with their places in the request.
    pub fn read_events(&self) -> impl Iterator<Item = (usize, &Event)> {
        self.order.iter().filter_map(|place| Some((*place, self.events.events().nth(*place)?)))
    }

    pub fn configure(&self, settings: &mut Settings, histogram: Option<&str>) {
        settings.events = self.order.len() as u64;
        settings.timed_events = self.timed as u64;
        settings.slots = settings.events + 2 * settings.timed_events;
        let slot = self.read_events().position(|(_, event)| Some(event.name()) == histogram);
        settings.histogram_event = slot.map_or(0, |slot| slot as u64 + 1);
    }

    /// Hands every CPU's counters to the programs.
    pub fn publish_all(&self, probe: &Probe) -> Result<(), Error> {
        for (number, cpu) in probe.cpus() {
            cpu.first_counter.set(self.first_counter(number).into());
            if self.open.contains_key(&number) {
                self.publish(probe, number)?;
            } else {
                cpu.dead_counters.set(u64::MAX);
            }
        }
        Ok(())
    }

    pub fn first_counter(&self, cpu: u32) -> u32 {
        cpu * self.order.len() as u32
    }

    fn publish(&self, probe: &Probe, cpu: u32) -> Result<(), Error> {
        let map = probe.object.counters.as_fd();
        for (index, place) in (self.first_counter(cpu)..).zip(&self.order) {
            match self.open.get(&cpu).map(|opened| &opened[*place]) {
                Some(Ok(counter)) => sys::set_event(map, index, Some(counter.as_fd()))
                    .map_err(|error| refused("hand a counter to BPF", error))?,
                _ => drop(sys::set_event(map, index, None)),
            }
        }
        Ok(())
    }

    pub fn on_cpu(&self, cpu: u32, place: usize) -> Option<&Counter> {
        self.open.get(&cpu)?[place].as_ref().ok()
    }

    /// Opens counters on those of `cpus` that are not measured, and returns which those are.
    pub fn borrow_cpus(
        &mut self,
        probe: &Probe,
        cpus: impl Iterator<Item = u32>,
    ) -> Result<Vec<u32>, Error> {
        let borrowed: Vec<_> = cpus.filter(|cpu| !probe.plan.cpus.contains(*cpu)).collect();
        for cpu in &borrowed {
            self.open_on(*cpu)?;
            self.publish(probe, *cpu)?;
        }
        Ok(borrowed)
    }

    pub fn give_back(&mut self, probe: &Probe, borrowed: Vec<u32>) -> Result<(), Error> {
        borrowed.into_iter().try_for_each(|cpu| {
            self.close(cpu);
            self.publish(probe, cpu)
        })
    }

    /// Opens new counters on the CPUs that have come online.
    pub fn revive(&mut self, probe: &Probe) -> Result<(), Error> {
        for (number, cpu) in probe.cpus().filter(|(_, cpu)| cpu.dead_counters.is_set()) {
            let steps = cpu.hotplug_steps.get();
            self.close(number);
            // While a CPU is coming up, the kernel accepts a counter for it and never starts that.
            if CpuSet::online(&Root::host())?.contains(number) && self.open_on(number)? {
                self.publish(probe, number)?;
                cpu.dead_counters.set(0);
                if cpu.hotplug_steps.get() != steps {
                    cpu.dead_counters.set(u64::MAX);
                }
            }
        }
        Ok(())
    }

    /// The map releases a counter only after an RCU grace period. Until then the counter would keep
    /// its place on the PMU, which the next run may need.
    fn close(&mut self, cpu: u32) {
        let opened = self.open.remove(&cpu).unwrap_or_default();
        for (counter, event) in opened.iter().zip(self.events.events()) {
            if let (Ok(counter), EventClass::Hardware) = (counter, event.class()) {
                let _ = counter.disable();
            }
        }
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        while let Some(cpu) = self.open.keys().next().copied() {
            self.close(cpu);
        }
    }
}

fn is_crowded_out(opened: &Opened) -> bool {
    matches!(opened, Err(CountState::NotCounted))
}

/// The end of a sentence on a PMU that is full.
pub(crate) fn watchdog() -> String {
    watchdog_note().map(|note| format!(". Also, {note}")).unwrap_or_default()
}

fn has_hardware<'a>(events: impl IntoIterator<Item = &'a Event>) -> bool {
    events.into_iter().any(|event| event.class() == EventClass::Hardware)
}

/// Whether our own programs are on this tracepoint. They may run before or after perf's probe.
fn marks_an_edge(tracepoint: &str) -> bool {
    let stem = tracepoint.strip_suffix("_entry").or(tracepoint.strip_suffix("_exit"));
    stem.is_some_and(|stem| {
        matches!(stem, "irq:irq_handler" | "irq:softirq") || stem.starts_with("irq_vectors:")
    })
}

fn idle_task_counter() -> Option<Counter> {
    let list = "dummy:u".parse::<EventList>().ok()?;
    OpenOptions::this_thread().open(list.events().next()?).ok()
}
