//! Gauges how cold the probe is. Between a call's two readings lies the kernel's way to the exit
//! program: some code, and a few lines of memory on as many pages. After a pause they have left the
//! caches and the TLB, and the way takes ten times what calibration measured.
//!
//! A program can't time that way. So after a pause the exit walks one of its own, which has lain
//! unused for as long, and walks it twice. What the first walk takes more than the second is due to
//! the cold alone, so on a machine without caches it is exactly 0.

use crate::Machine;
use crate::layout::{Cpu, GAUGE_STEPS, Row, Way};
use crate::word::{element, opaque};

/// Calls that end closer together than this are taken to be warm. It also bounds the gauge's cost.
pub const PAUSE_NS: u64 = 50_000;
/// A walk that takes longer was interrupted.
const LONGEST_NS: u64 = 20_000;

/// Call it when a call that ended at `now` has been counted in `row`.
#[inline(always)]
pub(super) fn gauge<M: Machine>(m: M, cpu: &Cpu, way: Way, row: &Row, now: u64) {
    if m.gauges() == 0 {
        return;
    }
    let last_end = &cpu.last_ends[way as usize];
    let pause = now.wrapping_sub(last_end.get());
    last_end.set(now);
    if pause < PAUSE_NS {
        return;
    }
    core::hint::cold_path();
    // The walks would be in the time of what this call interrupted, or in what calibration measures.
    let mut is_inside = cpu.task.call.action.get() | cpu.counts_any_task.get();
    if way != Way::Softirq {
        is_inside |= cpu.task.soft.open.get() | cpu.hard_depth.get() >> 1;
    }
    if is_inside == 0 {
        walk_twice(m, cpu, way as u64, row);
    }
}

/// The events take turns, so that the gauge's cost does not grow with their number.
#[inline(never)]
fn walk_twice<M: Machine>(m: M, cpu: &Cpu, way: u64, row: &Row) {
    let Some(gauge) = element(&cpu.gauges, way) else { return };
    let interruptions = cpu.hard_total.nested.get();
    // Both walks must run the same instructions. Each leaves its figures less the other's.
    gauge.time.set(0);
    gauge.count.set(0);
    gauge.missed.set(0);
    for _ in 0..opaque(2) {
        let before = read(m, cpu, gauge.event.get());
        let start = m.clock();
        let time = walk(m, way).wrapping_sub(start);
        let after = read(m, cpu, gauge.event.get());
        if time > LONGEST_NS {
            return;
        }
        gauge.time.set(time.wrapping_sub(gauge.time.get()));
        gauge.count.set(after.0.wrapping_sub(before.0).wrapping_sub(gauge.count.get()));
        gauge.missed.add(after.1.wrapping_sub(before.1) | (after.0 | before.0) >> 63);
    }
    if cpu.hard_total.nested.get() != interruptions {
        return;
    }
    row.cold.sub(gauge.time.get());
    gauge.cold.sub(gauge.time.get());
    gauge.walks.add(1);
    if m.events() != 0 {
        if !gauge.missed.is_set()
            && let Some(event) = element(&gauge.events, gauge.event.get())
        {
            event.count.sub(gauge.count.get());
            event.time.sub(gauge.time.get());
        }
        let next = gauge.event.get() + 1;
        gauge.event.set(if next < m.events() { next } else { 0 });
    }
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

/// Returns the clock at its end. Each step reads a 0 that the next one needs, so no two misses overlap.
#[inline(never)]
fn walk<M: Machine>(m: M, way: u64) -> u64 {
    let mut page = way * GAUGE_STEPS;
    for _ in 0..GAUGE_STEPS {
        page += 1 + m.read_gauge_page(page);
    }
    // The kernel's clock waits for the loads before it.
    m.clock()
}
