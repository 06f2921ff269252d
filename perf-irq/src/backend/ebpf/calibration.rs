//! Measures what the probe itself adds.
//!
//! The real accounting is attached, entry and exit back to back, to a tracepoint that a thread can
//! fire by renaming itself. With nothing between them, all that it measures is its own cost.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use perf_core::{CpuSet, EventClass};
use perf_ebpf::settings::Settings;

use super::counters::Counters;
use super::probe::{Probe, give_rows, link};
use super::totals::Totals;
use crate::Error;
use crate::thread::affinity;

const FIRINGS: usize = 48;
/// How long to wait for multiplexed events to get their turn on the PMU.
const PATIENCE: Duration = Duration::from_millis(100);

/// The probe's cost in time, or in one event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Cost {
    /// What lands inside a handler's, a vector's or a thread's call.
    pub hard: u64,
    /// What lands inside a softirq's.
    pub soft: u64,
    /// What a pair adds to the context that it interrupts.
    pub around: u64,
    /// How much `hard` varies.
    pub noise: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Calibration {
    pub time: Option<Cost>,
    /// By slot; `None` for an event that is not corrected.
    pub events: Vec<Option<Cost>>,
}

/// The values of single firings: the time's, then each event's.
type Samples = Vec<Vec<u64>>;

/// Measures on one CPU of each kind, and keeps the least: too little is better taken off than too much.
pub(super) fn calibrate(probe: &Probe, counters: &mut Counters) -> Result<Calibration, Error> {
    let corrected = counters
        .read_events()
        .map(|(_, event)| matches!(event.class(), EventClass::Hardware | EventClass::Clock));
    let corrected: Vec<bool> = [true].into_iter().chain(corrected).collect();
    let mut costs = vec![None; corrected.len()];
    for cpu in representatives(probe, counters) {
        let first_counter = counters.first_counter(cpu);
        let on_own_thread = || {
            thread::scope(|scope| {
                let measure = || {
                    if affinity::pin(cpu) {
                        measure(probe, cpu, first_counter)
                    } else {
                        Ok(Vec::new())
                    }
                };
                let thread = thread::Builder::new().spawn_scoped(scope, measure);
                let thread = thread.map_err(|error| {
                    Error::machine(format!("can't start a thread: {error}; raise `ulimit -u`"))
                })?;
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        };
        for (least, cost) in
            costs.iter_mut().zip(counters.borrow_cpu(probe, cpu, on_own_thread)??)
        {
            *least = [*least, cost].into_iter().flatten().min_by_key(|cost: &Cost| cost.hard);
        }
    }
    let mut costs =
        costs.into_iter().zip(corrected).map(|(cost, corrected)| cost.filter(|_| corrected));
    Ok(Calibration { time: costs.next().flatten(), events: costs.collect() })
}

/// One CPU for each kind of core that is measured; where possible, one that is not measured itself.
fn representatives(probe: &Probe, counters: &Counters) -> Vec<u32> {
    let kind_of = |cpu: u32| -> Vec<_> {
        counters
            .read_events()
            .map(|(_, event)| event.instances().iter().position(|instance| instance.serves(cpu)))
            .collect()
    };
    let (measured, allowed): (&CpuSet, _) = (&probe.plan.cpus, affinity::allowed());
    let here = rustix::thread::sched_getcpu() as u32;
    let mut best = BTreeMap::new();
    for cpu in allowed.iter() {
        let rank = (measured.contains(cpu), cpu != here, cpu);
        let entry = best.entry(kind_of(cpu)).or_insert(rank);
        *entry = rank.min(*entry);
    }
    let mut cpus: Vec<_> =
        measured.iter().filter_map(|cpu| Some(best.get(&kind_of(cpu))?.2)).collect();
    cpus.sort_unstable();
    cpus.dedup();
    cpus
}

fn measure(probe: &Probe, cpu: u32, first_counter: u32) -> Result<Vec<Option<Cost>>, Error> {
    let run = &probe.plan.settings;
    let settings = Settings {
        events: run.events,
        timed_events: run.timed_events,
        slots: run.slots,
        preemptible_softirqs: run.preemptible_softirqs,
        softirqs: 1,
        calibration_state: probe.plan.cpu_numbers.into(),
        ..Settings::default()
    };
    let Some(state) = probe.cpu(probe.plan.cpu_numbers) else { return Ok(Vec::new()) };
    let (soft_row, hard_row) = (probe.sizes.calibration_row(), probe.sizes.calibration_row() + 1);
    state.softirq_rows.set(soft_row);
    give_rows(&state.hard_pool, hard_row, (0, 1), probe.sizes.calibration_index(), 1);
    state.first_counter.set(first_counter.into());
    state.hard_depth.set(0);
    state.measured.set(u64::from(cpu) + 1);

    // Programs run in the order that they were attached.
    let mut links = Vec::new();
    for name in ["cal_soft_entry", "cal_hard_entry", "cal_hard_exit", "cal_soft_exit"] {
        let program = probe.object.program(name, &settings)?;
        let link = link(&program, "task_rename")?;
        probe.keep(program);
        let Some(link) = link else {
            return Ok(Vec::new());
        };
        links.push(link);
    }
    let [hard, soft_around_hard] = fire(probe, &settings, [hard_row, soft_row]);
    links.drain(1..3);
    let [soft] = fire(probe, &settings, [soft_row]);
    // Removing the first of two makes the kernel wait for a grace period.
    links.pop();

    let cost = |((hard, soft_around_hard), soft): ((&Vec<u64>, &Vec<u64>), &Vec<u64>)| {
        let low = |samples: &[u64]| samples.get(samples.len() / 10).copied();
        Some(Cost {
            hard: low(hard)?,
            soft: low(soft)?,
            around: low(soft_around_hard)?.saturating_sub(low(soft)?),
            noise: hard[hard.len() * 3 / 4] - low(hard)?,
        })
    };
    Ok(hard.iter().zip(&soft_around_hard).zip(&soft).map(cost).collect())
}

/// Fires the tracepoint, and returns what each firing added to each row, sorted.
fn fire<const N: usize>(probe: &Probe, settings: &Settings, rows: [u64; N]) -> [Samples; N] {
    let read = || {
        rows.map(|id| probe.row(id).map(|row| Totals::read_sums(row, settings)).unwrap_or_default())
    };
    let mut all: [Samples; N] =
        std::array::from_fn(|_| vec![Vec::new(); 1 + settings.events as usize]);
    let started = Instant::now();
    loop {
        let mut awaits_its_turn = false;
        let mut before = read();
        for _ in 0..FIRINGS {
            let _ = rustix::thread::set_name(c"perf-irq");
            let after = read();
            for ((samples, after), before) in all.iter_mut().zip(&after).zip(&before) {
                awaits_its_turn |= keep(samples, &after.sums_since(before), settings);
            }
            before = after;
        }
        if !awaits_its_turn || started.elapsed() > PATIENCE {
            break;
        }
        thread::sleep(Duration::from_millis(2));
    }
    all.iter_mut().flatten().for_each(|samples| samples.sort_unstable());
    all
}

/// Keeps the values of one firing. True if an event that has no samples yet was off the PMU.
fn keep(samples: &mut Samples, firing: &Totals, settings: &Settings) -> bool {
    if firing.calls != 1 {
        return false;
    }
    samples[0].push(firing.time);
    let mut awaits_its_turn = false;
    for (slot, samples) in samples[1..].iter_mut().enumerate() {
        if firing.times(settings, slot).is_some_and(|(enabled, running)| enabled != running) {
            awaits_its_turn |= samples.len() < FIRINGS / 2;
        } else if firing.unread(settings, slot) == 0 {
            samples.push(firing.count(slot));
        }
    }
    awaits_its_turn
}
