//! The virtual counters of softirqs, threads and parts. Each stands still while anything else runs.

use super::reading::Edge;
use super::{ATTEMPTS, scope};
use crate::Machine;
use crate::layout::{Cpu, Reading, THREAD_SCOPE};
use crate::word::{element, opaque};

/// Reads the open softirq's counter, again if a hardirq or a task switch interrupted it, and returns the clock.
#[inline(always)]
pub(super) fn read_softirq<M: Machine>(
    m: M,
    cpu: &Cpu,
    reading: &Reading,
    edge: Edge,
) -> Option<u64> {
    for _ in 0..opaque(ATTEMPTS) {
        let interruptions = cpu.hard_total.nested.get();
        let now = reading.take(m, cpu, edge);
        if m.preemptible_softirqs() != 0 {
            reading.sub(m, &cpu.task.soft.switched_out);
        }
        if cpu.hard_total.nested.get() == interruptions {
            return Some(now);
        }
    }
    None
}

/// Whether a task switch finds the task inside a softirq, which takes `PREEMPT_RT`.
#[inline(always)]
pub(super) fn in_softirq<M: Machine>(m: M, cpu: &Cpu) -> bool {
    m.preemptible_softirqs() != 0 && cpu.task.soft.open.is_set()
}

#[inline(never)]
pub(super) fn read_at_switch<M: Machine>(m: M, cpu: &Cpu, reading: &Reading) -> u64 {
    if m.sampling() == 0 { reading.take(m, cpu, Edge::End) } else { 0 }
}

/// Makes a reading the thread's virtual counter.
#[inline(always)]
pub(super) fn leave_out_others<M: Machine>(m: M, cpu: &Cpu, now: &Reading) {
    now.sub(m, &cpu.soft_total);
    if let Some(scope) = scope::at(m, cpu, THREAD_SCOPE) {
        now.sub(m, &scope.sum);
    }
}

/// One of these changes whenever the running call is interrupted or switched out.
#[inline(always)]
pub(super) fn interruptions(cpu: &Cpu) -> (u64, u64, u64) {
    (cpu.hard_total.nested.get(), cpu.soft_total.nested.get(), cpu.task.call.slices.get())
}

/// Reads what the running call has used so far, from within its own task, and returns the clock.
#[inline(always)]
pub(super) fn read_thread<M: Machine>(
    m: M,
    cpu: &Cpu,
    reading: &Reading,
    edge: Edge,
) -> Option<u64> {
    let call = &cpu.task.call;
    for _ in 0..opaque(ATTEMPTS) {
        let before = interruptions(cpu);
        let now = reading.take(m, cpu, edge);
        leave_out_others(m, cpu, reading);
        reading.sub(m, &call.start);
        reading.add(m, &call.total);
        reading.add_unread(m, &call.start);
        reading.add_unread(m, &call.total);
        if interruptions(cpu) == before {
            return Some(now);
        }
    }
    None
}

/// Reads how much the context has used since its call began, outside its parts. It returns the
/// clock, or 0 if it was interrupted at every attempt.
#[inline(always)]
pub(super) fn read_part<M: Machine>(
    m: M,
    cpu: &Cpu,
    place: u64,
    reading: &Reading,
    edge: Edge,
) -> u64 {
    match edge {
        Edge::Start => read_at::<M, true>(m, cpu, place, reading),
        Edge::End => read_at::<M, false>(m, cpu, place, reading),
    }
}

#[inline(never)]
fn read_at<M: Machine, const START: bool>(m: M, cpu: &Cpu, place: u64, reading: &Reading) -> u64 {
    let edge = if START { Edge::Start } else { Edge::End };
    if place == THREAD_SCOPE {
        return read_thread(m, cpu, reading, edge).unwrap_or(0);
    }
    let Some(scope) = scope::get(m, cpu, place) else { return 0 };
    let (now, start) = match element(&cpu.hard, place) {
        Some(frame) => (reading.take(m, cpu, edge), &frame.start),
        None => (read_softirq(m, cpu, reading, edge).unwrap_or(0), &cpu.task.soft.start),
    };
    reading.sub(m, start);
    reading.sub(m, &scope.sum);
    reading.add_unread(m, start);
    now
}
