//! Fires the calibration programs, and measures each firing from inside and from outside.

use std::thread;
use std::time::{Duration, Instant};

use perf_core::{Counter, EventClass};
use perf_ebpf::layout::{
    CALIBRATING_PARTS, CALIBRATING_SOFTIRQS, Cpu, Layer, Mechanism, mode, softirq,
};

use crate::backend::ebpf::host::clock_source::{self, Clock};
use crate::backend::ebpf::load::counters::Counters;
use crate::backend::ebpf::load::probe::{Probe, give_rows};
use crate::backend::ebpf::load::sizes::{CALIBRATION_PART_INDEX, CALIBRATION_ROWS, PoolSize};
use crate::backend::ebpf::rows::totals::Totals;
use crate::thread::signal::{self, SelfSignal};

const FIRINGS: u64 = 128;
/// An event that is multiplexed needs only this many firings.
const ENOUGH: usize = 16;
/// How long to wait for one more multiplexed event to get its turn on the PMU: at least the first,
/// and the second for each event. The kernel moves them on by one place at each tick.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(60), Duration::from_millis(5));

/// Which of the attached programs do their work.
#[derive(Clone, Copy)]
pub(crate) enum Pair {
    Neither,
    Handler,
    Softirq,
    Part(Mechanism),
}

/// The system call that passes the programs.
#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    /// It fires `signal_generate`.
    Signal,
    /// Its function is a dozen instructions, and calls none.
    PriorityMax,
}

/// The usual values of one firing, in time or in one event.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Firing {
    /// The whole system call.
    pub whole: Option<u64>,
    /// What the pair measured between its two readings, and its error.
    pub gap: Option<u64>,
    pub noise: u64,
    /// It comes out the same each time, as instructions do and an emulator's clock does.
    pub repeats: bool,
}

#[derive(Clone, Default)]
struct Samples {
    whole: Vec<u64>,
    gap: Vec<u64>,
}

/// Gives calibration's state its rows.
pub(crate) fn prepare(probe: &Probe) {
    let Some(state) = state(probe) else { return };
    let (row, index) = (probe.sizes.calibration_row(), probe.sizes.calibration_index());
    state.softirq_rows.set(row.wrapping_sub(probe.plan.settings.calibration_softirq));
    give_rows(&state.soft_pool, row + 1, PoolSize { split: 1, whole: 0 }, index, 2);
    give_rows(&state.hard_pool, row + 2, PoolSize { split: 1, whole: 1 }, index + 2, 2);
    state.details.set(probe.sizes.machine.measured_cpus.into());
    if let Some(details) = probe.details(state) {
        let pool = &details.workspaces[Layer::Hard as usize].pool;
        let rows = PoolSize { split: CALIBRATION_ROWS - 4, whole: 0 };
        give_rows(pool, row + 4, rows, index + 4, CALIBRATION_PART_INDEX);
    }
    state.counts_any_task.set(1);
    // This state has no rings.
    state.trace_threshold.set(u64::MAX);
}

fn state(probe: &Probe) -> Option<&Cpu> {
    probe.cpu(probe.plan.cpu_numbers)
}

/// The calling thread must be one of our own, and bound to `cpu`. The time comes first, then each event
/// that the programs read.
pub(crate) fn fire(
    probe: &Probe,
    counters: &Counters,
    clock: &Clock,
    cpu: u32,
    (trigger, pair): (Trigger, Pair),
) -> Vec<Firing> {
    let Some(state) = state(probe) else { return Vec::new() };
    // Counts of occurrences are never corrected.
    let corrected = |(place, event): (usize, &perf_core::Event)| {
        let step = match event.class() {
            EventClass::Hardware => 0,
            EventClass::Clock => clock.step_ns.max(1),
            _ => return None,
        };
        Some((counters.on_cpu(cpu, place)?, step))
    };
    let events: Vec<_> = counters.read_events().map(corrected).collect();
    let live: Vec<_> = events.iter().map(|event| Some(event.as_ref()?.0)).collect();
    state.first_counter.set(counters.first_counter(cpu).into());
    // Parts run inside a handler that never ends, and packets are tallied in such a NET_RX.
    let is_tally = matches!(pair, Pair::Part(Mechanism::Tally));
    state.hard_depth.set((matches!(pair, Pair::Part(_)) && !is_tally).into());
    state.task.soft.open.set(if is_tally { softirq::NET_RX + 1 } else { 0 });
    state.hard[0].mode.set(mode::COUNTED);
    state.task.soft.mode.set(mode::COUNTED);
    state.measured.set(match pair {
        Pair::Neither => 0,
        Pair::Handler => u64::from(cpu) + 1,
        Pair::Softirq => u64::from(cpu) + 1 + CALIBRATING_SOFTIRQS,
        Pair::Part(by) => u64::from(cpu) + 1 + CALIBRATING_PARTS * (1 + by as u64),
    });
    let mut samples = vec![Samples::default(); 1 + events.len()];
    let patience = PATIENCE.0.max(PATIENCE.1 * probe.plan.settings.timed_events as u32);
    let (mut waiting, mut last_progress) = (usize::MAX, Instant::now());
    let (mut firings, signal) = (FIRINGS, SelfSignal::block());
    let pass = || match trigger {
        Trigger::Signal => signal.send(),
        Trigger::PriorityMax => signal::ask_priority_max(),
    };
    loop {
        for round in 0..firings {
            clock_source::vary_phase(round);
            // A last call in the future keeps the gauge out of the firing.
            state.last_ends.iter().for_each(|end| end.set(i64::MAX as u64));
            fire_once(probe, pass, &live, &mut samples);
        }
        let counted = samples[1..].iter().zip(&live).filter(|(_, counter)| counter.is_some());
        let still_waiting = counted.filter(|(samples, _)| samples.whole.len() < ENOUGH).count();
        if still_waiting < waiting {
            (waiting, last_progress) = (still_waiting, Instant::now());
        }
        if waiting == 0 || last_progress.elapsed() > patience {
            break;
        }
        thread::sleep(Duration::from_millis(2));
        firings = ENOUGH as u64;
    }
    state.measured.set(0);

    // The step of a time is its clock's. A count has none.
    let steps = [clock.step_ns.max(1)]
        .into_iter()
        .chain(events.iter().map(|event| event.map_or(0, |(_, step)| step)));
    let summarise = |(mut samples, step): (Samples, u64)| {
        let gap = clock_source::undisturbed(&mut samples.gap, step);
        let whole = clock_source::undisturbed(&mut samples.whole, step);
        let is_time = step != 0;
        let repeats =
            repeats(&samples.gap, step) && (!is_time || repeats(&samples.whole, 4 * step));
        // All but a count that repeats depends on the core's speed, its sibling and its predictors,
        // which change far more in a run than in these firings.
        let spread = percentile(&samples.gap, 75).saturating_sub(gap.unwrap_or(0));
        let noise = if repeats && !is_time { spread } else { spread.max(gap.unwrap_or(0)) };
        Firing { whole, gap, noise, repeats }
    };
    samples.into_iter().zip(steps).map(summarise).collect()
}

fn percentile(sorted: &[u64], percent: usize) -> u64 {
    sorted.get(sorted.len() * percent / 100).copied().unwrap_or(0)
}

fn repeats(sorted: &[u64], step: u64) -> bool {
    let least = percentile(sorted, 2);
    percentile(sorted, 90) - least <= step + least / 50
}

fn fire_once(
    probe: &Probe,
    pass: impl Fn(),
    counters: &[Option<&Counter>],
    samples: &mut [Samples],
) {
    let settings = &probe.plan.settings;
    let rows = || {
        let mut sum = Totals::default();
        for row in (probe.sizes.calibration_row()..)
            .take(CALIBRATION_ROWS as usize)
            .filter_map(|place| probe.row(place))
        {
            sum.add(&Totals::read_sums(row, settings));
        }
        sum
    };
    // Nothing is allocated between two readings, since the cost of that varies.
    let (mut before, mut after) = (vec![None; counters.len()], vec![None; counters.len()]);
    let read = |readings: &mut [Option<_>]| {
        for (reading, counter) in readings.iter_mut().zip(counters) {
            *reading = counter.and_then(|counter| counter.read().ok()?);
        }
    };
    let rows_before = rows();
    read(&mut before);
    let started = Instant::now();
    pass();
    let elapsed = started.elapsed();
    read(&mut after);
    let inside = rows().sums_since(&rows_before);

    let has_gap = inside.time != 0 || inside.calls != 0;
    samples[0].whole.push(elapsed.as_nanos() as u64);
    if has_gap {
        samples[0].gap.push(inside.time);
    }
    for (slot, samples) in samples[1..].iter_mut().enumerate() {
        let change = before[slot].zip(after[slot]).map(|(before, after)| after.since(&before));
        if let Some(change) = change.filter(|change| change.running_ns == change.enabled_ns) {
            samples.whole.push(change.value);
            samples.gap.extend(
                (has_gap && inside.unread(settings, slot) == 0).then(|| inside.count(slot)),
            );
        }
    }
}
