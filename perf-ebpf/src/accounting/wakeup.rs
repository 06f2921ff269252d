//! Puts task switches into the moving window, and times the wake-ups of watched tasks.
//!
//! Each watched task has a [`Sleeper`], whose [`Wait`] is open while it should be running:
//!
//! | Tracepoint | Function | The task's wait |
//! |---|---|---|
//! | `sched_waking` | [`wake`] | Opens, with the hrtimer whose callback is the waker, if any |
//! | `sched_migrate_task` | [`migrate`] | Notes the CPU that it has waited for so far |
//! | `sched_switch`, as `next` | [`switch`] | Closes, is counted, and is recorded if it was late |
//! | `sched_switch`, as `prev` | [`switch`] | Is dropped if the task is still runnable |
//!
//! [`try_to_wake_up`] and `__schedule` fire these with interrupts off. Only [`enter_timer`] and
//! [`exit_timer`] can be interrupted, when the timer is a soft one.
//!
//! [`try_to_wake_up`]: https://elixir.bootlin.com/linux/v6.12/source/kernel/sched/core.c

use crate::layout::{
    ArmedTimer, Cpu, FOREIGN_IDS, SWITCH_RING, Sleeper, TimerInterrupt, Wait, Window,
};
use crate::word::element;
use crate::{Scheduler, Word};

const TASK_RUNNING: u64 = 0;
pub(crate) const TASK_WAKING: u64 = 0x200;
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

#[inline(always)]
fn copy(to: &Word, from: &Word) {
    to.set(from.get());
}

#[inline(always)]
pub fn switch<M: Scheduler>(m: M, cpu: &Cpu, preempted: bool, prev: u64, next: u64) {
    let Some(window) = m.window_of(cpu) else { return };
    let (now, ids) = (m.clock(), m.ids_of(next));
    if cpu.measured.is_set() {
        if !window.rings[SWITCH_RING].head.is_set() {
            // Nothing else tells who had the CPU until now.
            record_switch(m, window, 0, prev, m.current_ids());
        }
        record_switch(m, window, now, next, ids);
    }
    if m.lateness() != 0 {
        if m.times_current() {
            leave_cpu(m, window, now, preempted || m.state_of(prev) == TASK_RUNNING);
        }
        if ids != 0
            && let Some(sleeper) = find(m, ids)
        {
            if sleeper.wait.woken_at.is_set() && cpu.measured.is_set() {
                count_wait(m, window, sleeper, now, next);
            }
            sleeper.wait.woken_at.set(0);
        }
    }
}

#[inline(never)]
fn record_switch<M: Scheduler>(m: M, window: &Window, at: u64, next: u64, ids: u64) {
    window.rings[SWITCH_RING].push(
        |index| m.window_record(index),
        0,
        |record| {
            record.what.set(ids);
            record.start.set(m.current_own_ids());
            record.end.set(at);
            m.describe_task(next, &record.details);
        },
    );
}

#[inline(always)]
fn find<M: Scheduler>(m: M, ids: u64) -> Option<&'static Sleeper> {
    m.sleepers(ids)?.find(ids)
}

/// Makes `sleeper` the entry of the task with these ids. Another task's open wait is counted as lost.
#[inline(always)]
fn claim<M: Scheduler>(m: M, window: &Window, sleeper: &Sleeper, ids: u64) {
    if sleeper.ids.get() != ids {
        window.collisions.add(sleeper.wait.woken_at.is_set().into());
        sleeper.wait.woken_at.set(0);
        sleeper.slept_at.set(0);
        sleeper.own_ids.set(if m.pid_namespace_inode() == 0 { ids } else { FOREIGN_IDS });
        sleeper.ids.set(ids);
    }
}

#[inline(always)]
fn leave_cpu<M: Scheduler>(m: M, window: &Window, now: u64, is_runnable: bool) {
    let ids = m.current_ids();
    let Some(sleeper) = m.sleepers(ids).and_then(|it| it.find_or_spare(ids)) else { return };
    claim(m, window, sleeper, ids);
    sleeper.own_ids.set(m.current_own_ids());
    sleeper.slept_at.set(now);
    // A runnable task may have been woken before it got to sleep, and so never have waited. One that
    // is going to sleep keeps its wait, as another CPU may be waking it already.
    if is_runnable {
        sleeper.wait.woken_at.set(0);
    }
}

/// Adds a wait that ends now to the histogram, and records it if it was late.
#[inline(always)]
fn count_wait<M: Scheduler>(m: M, window: &Window, sleeper: &Sleeper, now: u64, task: u64) {
    let wait = &sleeper.wait;
    let due = if wait.timer.due.is_set() { &wait.timer.due } else { &wait.woken_at };
    let late = now.saturating_sub(due.get());
    window.lateness.add(late);
    if late >= window.late_threshold.get() {
        window.late_wakeups.push(
            |index| m.late_wakeup(index),
            0,
            |record| {
                record.ran_at.set(now);
                copy(&record.ids, &sleeper.ids);
                copy(&record.own_ids, &sleeper.own_ids);
                m.describe_task(task, &record.details);
                record.wait.zip(wait, &mut copy);
            },
        );
    }
}

/// `task` is being woken. `this_cpu` is called only if the task is watched.
#[inline(always)]
pub fn wake<M: Scheduler>(
    m: M,
    task: u64,
    this_cpu: impl FnOnce() -> Option<&'static Cpu>,
) -> Option<()> {
    let ids = m.ids_of(task);
    // In a pid namespace, a task is known to be watched only once it has left a CPU.
    let sleeper =
        m.sleepers(ids)?.find_or_spare(ids).filter(|it| it.ids.get() == ids || m.times(ids))?;
    let cpu = this_cpu()?;
    let (window, wait, now) = (m.window_of(cpu)?, &sleeper.wait, m.clock());
    claim(m, window, sleeper, ids);
    wait.timer.due.set(0);
    if let Some(timer) = expiring(m, cpu, window) {
        wait.timer.zip(timer, &mut copy);
        // A timer that was set for the past is due when its task goes to sleep.
        wait.timer.due.set(timer.due.get().max(sleeper.slept_at.get()).min(now));
    }
    wait.waker_cpu.set(m.current_cpu());
    wait.move_count.set(0);
    wait.woken_at.set(now);
    Some(())
}

/// The timer whose callback is the running code. A soft timer's callback is not, while a hardirq
/// interrupts it or its task is preempted.
#[inline(always)]
fn expiring<'a, M: Scheduler>(m: M, cpu: &Cpu, window: &'a Window) -> Option<&'a ArmedTimer> {
    let [hard, soft] = &window.timers;
    if hard.address.is_set() {
        return Some(&hard.timer);
    }
    let is_interrupted = cpu.measured.is_set() && cpu.hard_depth.is_set();
    (soft.address.is_set() && !is_interrupted && soft.task.get() == m.current_ids())
        .then_some(&soft.timer)
}

/// `task` is being moved to another CPU.
#[inline(always)]
pub fn migrate<M: Scheduler>(m: M, task: u64) -> Option<()> {
    let wait: &Wait = &find(m, m.ids_of(task)).filter(|it| it.wait.woken_at.is_set())?.wait;
    let count = wait.move_count.get();
    wait.move_count.set(count + 1);
    let [at, cpu] = element(&wait.moves, count)?;
    at.set(m.clock());
    // While its waker chooses a CPU, the task is on no run queue.
    cpu.set(if m.state_of(task) == TASK_WAKING { m.current_cpu() } else { m.cpu_of(task) });
    Some(())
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
