//! Gauges how cold the probe is. Between a call's two readings lies the kernel's way to the exit
//! program: a few pages of code, and a few lines of memory. After a pause they have left the
//! caches and the TLB, and the way takes ten times what calibration measured.
//!
//! A program can't time that way. So after a pause the exit walks one of its own, which has lain
//! unused for as long, and walks it twice. What the first walk takes more than the second is due to
//! the cold alone, so on a machine without caches it is exactly 0.

use crate::Machine;
use crate::layout::{Cpu, Gauge, Row, Way};
use crate::word::{element, opaque};

/// Calls that end closer together than this are taken to be warm. arm64 compares with a multiple of
/// 4096 in one instruction.
pub const PAUSE_NS: u64 = 12 << 12;
/// The gauge runs at most twice in this time, which bounds its cost.
pub const PERIOD_NS: u64 = 4_000_000;
/// A walk that takes longer was interrupted.
const LONGEST_NS: u64 = 20_000;

/// Call it when a call that ended at `now` has been counted in `row`.
#[inline(always)]
pub(super) fn gauge<M: Machine>(m: M, cpu: &Cpu, way: Way, row: &Row, now: u64) {
    let last_end = &cpu.last_ends[way as usize];
    let pause = now.wrapping_sub(last_end.get());
    last_end.set(now);
    if pause as i64 >= PAUSE_NS as i64 && m.gauges() != 0 {
        core::hint::cold_path();
        let gauge = &cpu.gauges[way as usize];
        gauge.unused_ns.add(pause);
        if gauge.unused_ns.get() >= PERIOD_NS || gauge.walked_last.is_set() {
            take_reading(m, cpu, way as u64, pause);
        }
        let (latest, passes) = (gauge.latest.get(), cpu.passes[way as usize].get());
        cpu.passes[way as usize].set(0);
        row.cold_calls.add(1);
        if passes == 0 {
            row.cold.add(latest);
        } else if latest as i64 > 0 {
            // Those calls warmed the probe and not the gauge, and we don't know when they came.
            let surely = latest.checked_div(passes + 1).unwrap_or(0);
            row.cold.add(surely);
            row.perhaps_cold.add(latest - surely);
        }
    }
}

/// A call that is not counted has passed through the exit program.
#[inline(always)]
pub(super) fn pass(cpu: &Cpu, way: Way) {
    cpu.passes[way as usize].add(1);
}

/// The gauge is as cold as the probe only if it was last used when the probe was. So among frequent
/// calls, one warms it and the next one reads it.
#[inline(never)]
fn take_reading<M: Machine>(m: M, cpu: &Cpu, way: u64, pause: u64) {
    let Some(gauge) = element(&cpu.gauges, way) else { return };
    // The walks would be in the time of what this call interrupted.
    let mut is_inside = cpu.task.call.action.get();
    if way != Way::Softirq as u64 {
        is_inside |= cpu.task.soft.open.get() | cpu.hard_depth.get() >> 1;
    }
    gauge.walked_last.set(0);
    if is_inside != 0 {
        return;
    }
    let is_as_cold = gauge.unused_ns.get() == pause;
    gauge.walked_last.set((gauge.unused_ns.get() >= PERIOD_NS).into());
    gauge.unused_ns.set(0);
    if !walk_twice(m, cpu, gauge) || !is_as_cold {
        return;
    }
    gauge.latest.set(gauge.time.get().wrapping_neg());
    gauge.cold.sub(gauge.time.get());
    gauge.walks.add(1);
    if m.events() != 0 {
        if !gauge.missed.is_set()
            && let Some(event) = element(&gauge.events, gauge.event.get())
        {
            event.readings.add(1);
            event.count.sub(gauge.count.get());
            event.time.sub(gauge.time.get());
        }
        // The events take turns, so that the gauge's cost does not grow with their number.
        let next = gauge.event.get() + 1;
        gauge.event.set(if next < m.events() { next } else { 0 });
    }
}

/// False if it was interrupted.
#[inline(always)]
fn walk_twice<M: Machine>(m: M, cpu: &Cpu, gauge: &Gauge) -> bool {
    let interruptions = cpu.hard_total.nested.get();
    // Both walks must run the same instructions. Each leaves its figures less the other's.
    gauge.time.set(0);
    gauge.count.set(0);
    gauge.missed.set(0);
    for _ in 0..opaque(2) {
        let before = read(m, cpu, gauge.event.get());
        let start = m.clock();
        let time = walk(m).wrapping_sub(start);
        let after = read(m, cpu, gauge.event.get());
        if time > LONGEST_NS {
            return false;
        }
        gauge.time.set(time.wrapping_sub(gauge.time.get()));
        gauge.count.set(after.0.wrapping_sub(before.0).wrapping_sub(gauge.count.get()));
        gauge.missed.add(after.1.wrapping_sub(before.1) | (after.0 | before.0) >> 63);
    }
    cpu.hard_total.nested.get() == interruptions
}

/// An event's count, which is all ones if it can't be read, and its time off the PMU.
#[inline(always)]
fn read<M: Machine>(m: M, cpu: &Cpu, event: u64) -> (u64, u64) {
    if m.events() == 0 {
        return (0, 0);
    }
    let counter = cpu.first_counter.get() + event;
    if m.timed_events() != 0 && event < m.timed_events() {
        let [count, enabled, running] = m.read_timed(counter).unwrap_or([u64::MAX, 0, 0]);
        return (count, enabled.wrapping_sub(running));
    }
    (m.read_count(counter).unwrap_or(u64::MAX), 0)
}

/// Returns the clock at its end. Each program has its own copy of this function.
#[inline(never)]
fn walk<M: Machine>(m: M) -> u64 {
    m.run_unused_code();
    // The kernel's clock waits for the instructions before it.
    m.clock()
}
