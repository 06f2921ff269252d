//! Finds how long the scheduler held a runnable task back. No tracepoint tells, so this reads its state.
//!
//! | Limit | Known from |
//! |---|---|
//! | CPU quota | The time for which the cgroup's run queue has been throttled, at both ends of the wait |
//! | Deadline budget | The timer that replenishes it |
//! | Real-time limit | The run queue's flag, or a runnable real-time task that gives way to a lower class |
//!
//! Until Linux 6.18 a quota holds a whole run queue. Since then it holds each task, on its way back
//! to user space.

use crate::Scheduler;
use crate::layout::{Throttle, Window, limit};

/// The kernel's `prio` is negative for a deadline task, and at least this for an ordinary one.
const MAX_RT_PRIO: i64 = 100;

#[inline(always)]
pub(super) fn clear(throttle: &Throttle) {
    throttle.limit.set(limit::NONE);
    throttle.queue.set(0);
    throttle.time.set(0);
}

/// The task begins to wait, and may not be on a run queue yet.
#[inline(always)]
pub(super) fn note_class<M: Scheduler>(m: M, throttle: &Throttle, task: u64, now: u64) {
    let priority = m.priority_of(task);
    if priority < 0 {
        if m.replenished_at(task) > now {
            throttle.limit.set(limit::DEADLINE);
            throttle.at.set(now);
        }
    } else if priority < MAX_RT_PRIO && m.is_rt_throttled(task) {
        throttle.limit.set(limit::REAL_TIME);
        throttle.at.set(now);
    }
}

/// The task begins to wait on the run queue that it has now.
#[inline(always)]
pub(super) fn note_quota<M: Scheduler>(m: M, throttle: &Throttle, task: u64, now: u64) {
    if m.queue_throttle_count() == 0 || m.priority_of(task) < MAX_RT_PRIO {
        return;
    }
    let holds_queues = m.task_throttled() == 0;
    let is_held = if holds_queues { m.is_over_quota(task) } else { m.is_throttled(task) };
    // A queue can be throttled later, when another of its tasks uses the quota up.
    if is_held || holds_queues {
        let queue = m.queue_of(task);
        throttle.queue.set(queue);
        throttle.base.set(m.throttled_time(queue));
    }
    if is_held && !throttle.limit.is_set() {
        throttle.limit.set(limit::QUOTA);
        throttle.at.set(now);
        throttle.cgroup.set(m.throttled_cgroup(task));
    }
}

/// Whether a task that has the CPU is to be throttled before it gets to user space.
#[inline(always)]
pub(super) fn is_imminent<M: Scheduler>(m: M, task: u64) -> bool {
    m.task_throttled() != 0 && m.priority_of(task) >= MAX_RT_PRIO && m.is_over_quota(task)
}

/// Whether the task leaves its CPU because it is done for this period. If that can't be told, what
/// may be a wait is counted as untimed.
#[inline(always)]
pub(super) fn is_done<M: Scheduler>(m: M, window: &Window, task: u64) -> bool {
    m.priority_of(task) < 0
        && m.has_yielded(task).unwrap_or_else(|| {
            window.untimed.add(1);
            true
        })
}

/// Adds up the time for which the task was held. It has waited since `since`, and now gets a CPU.
#[inline(never)]
pub(super) fn settle<M: Scheduler>(m: M, throttle: &Throttle, task: u64, since: u64, now: u64) {
    let queue = throttle.queue.get();
    if m.priority_of(task) < 0 {
        let until = m.replenished_at(task);
        if since < until && until <= now {
            throttle.limit.set(limit::DEADLINE);
            throttle.at.set(since);
            throttle.time.set(until - since);
        }
    } else if queue != 0 && (throttle.limit.is_set() || queue == m.queue_of(task)) {
        throttle.time.add(m.throttled_time(queue).saturating_sub(throttle.base.get()));
        if throttle.time.is_set() && !throttle.limit.is_set() {
            throttle.limit.set(limit::QUOTA);
            throttle.at.set(0);
            throttle.cgroup.set(m.throttled_cgroup(task));
        }
    }
    throttle.queue.set(0);
}

/// Notes whether the CPU's real-time tasks are being passed over.
#[inline(always)]
pub(super) fn switch<M: Scheduler>(m: M, window: &Window, is_runnable: bool, prev: u64, next: u64) {
    let is_real_time = |task| (m.priority_of(task) as u64) < MAX_RT_PRIO as u64;
    if is_real_time(next) {
        window.holds_real_time.set(0);
    } else if is_runnable && is_real_time(prev) && m.priority_of(next) >= MAX_RT_PRIO {
        window.holds_real_time.set(1);
    }
}
