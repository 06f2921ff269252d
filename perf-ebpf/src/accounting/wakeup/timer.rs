//! Knows which hrtimer's callback is running, and keeps the stacks of timer interrupts that are overdue.
//!
//! [`enter_timer`] and [`exit_timer`] can be interrupted, when the timer is a soft one.

use crate::Scheduler;
use crate::layout::{ArmedTimer, Cpu, TimerInterrupt, Window};

/// A timer interrupt's stack is kept if it is this late, and a quarter of the threshold.
const OVERDUE_NS: u64 = 5000;

/// An hrtimer whose callback is about to run. Its times are on `CLOCK_MONOTONIC`.
#[derive(Clone, Copy)]
pub struct Hrtimer {
    pub address: u64,
    pub is_soft: bool,
    pub due: u64,
    /// When its slack runs out.
    pub expiry: u64,
}

/// The timer whose callback is the running code. A soft timer's callback is not, while a hardirq
/// interrupts it or its task is preempted.
#[inline(always)]
pub(super) fn expiring<'a, M: Scheduler>(
    m: M,
    cpu: &Cpu,
    window: &'a Window,
) -> Option<&'a ArmedTimer> {
    let [hard, soft] = &window.timers;
    if hard.address.is_set() {
        return Some(&hard.timer);
    }
    let is_interrupted = cpu.measured.is_set() && cpu.hard_depth.is_set();
    (soft.address.is_set() && !is_interrupted && soft.task.get() == m.current_ids())
        .then_some(&soft.timer)
}

/// `read_stack` fills in the frames of a record, if the timer's interrupt was overdue.
#[inline(always)]
pub fn enter_timer<M: Scheduler>(
    m: M,
    cpu: &Cpu,
    timer: Hrtimer,
    read_stack: impl FnOnce(&TimerInterrupt),
) {
    let (Some(window), now) = (m.window_of(cpu), m.clock()) else { return };
    let running = if timer.is_soft { &window.timers[1] } else { &window.timers[0] };
    running.timer.due.set(timer.due);
    running.timer.expiry.set(timer.expiry);
    running.timer.noticed_at.set(if timer.is_soft { window.raised_at.get() } else { now });
    running.task.set(m.current_ids());
    running.address.set(timer.address);
    let overdue_at = timer.expiry.saturating_add(OVERDUE_NS.max(window.late_threshold.get() / 4));
    // The first overdue timer of an interrupt stands for the others.
    if !timer.is_soft
        && cpu.measured.is_set()
        && now > overdue_at
        && window.noted_at.get() < timer.expiry
    {
        record_interrupt(m, window, now, timer.expiry, read_stack);
    }
}

#[inline(always)]
pub fn exit_timer<M: Scheduler>(m: M, cpu: &Cpu, address: u64) -> Option<()> {
    m.window_of(cpu)?
        .timers
        .iter()
        .find(|running| running.address.get() == address)?
        .address
        .set(0);
    Some(())
}

/// The timer interrupt raises the softirq that runs soft timers, as most are on `PREEMPT_RT`.
#[inline(always)]
pub fn raise_soft_timers<M: Scheduler>(m: M, cpu: &Cpu, read_stack: impl FnOnce(&TimerInterrupt)) {
    let (Some(window), now) = (m.window_of(cpu), m.clock()) else { return };
    window.raised_at.set(now);
    if cpu.measured.is_set() {
        record_interrupt(m, window, now, 0, read_stack);
    }
}

#[inline(always)]
fn record_interrupt<M: Scheduler>(
    m: M,
    window: &Window,
    now: u64,
    expiry: u64,
    read_stack: impl FnOnce(&TimerInterrupt),
) {
    window.noted_at.set(now);
    window.timer_interrupts.push(
        |index| m.timer_interrupt(index),
        0,
        #[inline(always)]
        |record| {
            record.at.set(now);
            record.expiry.set(expiry);
            record.idle_state.set(window.idle_state.get());
            if m.current_is_idle() {
                record.frames[0].set(0);
            } else {
                read_stack(record);
            }
        },
    );
}
