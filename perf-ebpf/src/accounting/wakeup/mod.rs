//! Puts task switches into the moving window, and times the waits of watched tasks.
//!
//! Each watched task has a [`Sleeper`], whose [`Wait`] is open while it should be running:
//!
//! | Tracepoint | Function | The task's wait |
//! |---|---|---|
//! | `sched_waking`, `sched_wakeup_new` | [`wake`], [`wake_new`] | Opens, with the [`timer`] or the [`chain`] of interrupts that wakes it, if any |
//! | `sched_wakeup` | [`enqueue`] | Notes the quota of its run queue |
//! | `sched_migrate_task` | [`migrate`] | Notes the CPU that it has waited for so far |
//! | `sched_switch`, as `next` | [`switch`] | Closes, is counted, and is recorded if it was late. It only pauses if the task is about to be throttled |
//! | `sched_switch`, as `prev` | [`switch`] | Opens if the task is still runnable, or goes on after such a pause |
//!
//! [`try_to_wake_up`] and `__schedule` fire these with interrupts off.
//!
//! [`try_to_wake_up`]: https://elixir.bootlin.com/linux/v6.12/source/kernel/sched/core.c

pub mod chain;
mod throttle;
pub mod timer;

use crate::layout::{Chain, Cpu, FOREIGN_IDS, SWITCH_RING, Sleeper, Wait, Window, relay};
use crate::word::element;
use crate::{Scheduler, Word};

const TASK_RUNNING: u64 = 0;
const TASK_DEAD: u64 = 0x80;
pub(crate) const TASK_WAKING: u64 = 0x200;
/// A task that is throttled this soon after it got the CPU has not been to user space.
const PAUSE_NS: u64 = 1_000_000;
/// While fewer records than this wait for the reader, a wait of any length is recorded for the
/// ranking. Then the least length begins at a microsecond, and doubles with every [`RECORDS_A_STEP`].
const FREE_RECORDS: u64 = 64;
const RECORDS_A_STEP: u64 = 16;

#[inline(always)]
fn copy(to: &Word, from: &Word) {
    to.set(from.get());
}

#[inline(always)]
pub fn switch<M: Scheduler>(m: M, cpu: &Cpu, preempted: bool, prev: u64, next: u64) {
    let Some(window) = m.window_of(cpu) else { return };
    let (now, ids) = (m.clock(), m.ids_of(next));
    if m.lateness() != 0 {
        let is_runnable = preempted || m.run_state(prev) == TASK_RUNNING;
        throttle::switch(m, window, is_runnable, prev, next);
        chain::switch(m, &window.links, !is_runnable, next, ids, now);
        leave_cpu(m, window, prev, now, is_runnable);
        window.current.set(ids);
        if ids != 0
            && let Some(sleeper) = find(m, ids)
        {
            get_cpu(m, window, sleeper, next, now);
        }
    }
    if cpu.measured.is_set() {
        if !window.rings[SWITCH_RING].head.is_set() {
            // Nothing else tells who had the CPU until now.
            record_switch(m, window, 0, prev);
        }
        record_switch(m, window, now, next);
    }
}

#[inline(always)]
fn describe<M: Scheduler>(m: M, task: u64, [priority, name @ ..]: [&Word; 3]) {
    priority.set(m.priority_of(task) as u64);
    name.iter().zip(m.name_of(task)).for_each(|(word, value)| word.set(value));
}

#[inline(never)]
fn record_switch<M: Scheduler>(m: M, window: &Window, at: u64, next: u64) {
    window.rings[SWITCH_RING].push(
        |index| m.window_record(index),
        0,
        |record| {
            let [priority, name, more, holds_real_time] = &record.details;
            record.what.set(m.ids_of(next));
            record.start.set(m.current_own_ids());
            record.end.set(at);
            describe(m, next, [priority, name, more]);
            copy(holds_real_time, &window.holds_real_time);
        },
    );
}

#[inline(always)]
fn find<M: Scheduler>(m: M, ids: u64) -> Option<&'static Sleeper> {
    m.sleepers(ids)?.find(ids)
}

/// Whether it is one of the threads that do perf-irq's own work. `own_ids` are its ids in our pid namespace.
#[inline(always)]
fn is_ours<M: Scheduler>(m: M, task: u64, own_ids: u64) -> bool {
    own_ids >> 32 == m.own_process() && is_name_of_ours(m.name_of(task))
}

/// The command itself, and the library's threads. Those that `late` and `noise` measure with are not among them.
#[inline(always)]
pub fn is_name_of_ours([start, rest]: [u64; 2]) -> bool {
    let goes_on_with = |text: &[u8; 4]| rest as u32 == u32::from_le_bytes(*text);
    start == u64::from_le_bytes(*b"perf-irq")
        && (rest as u8 == 0
            || goes_on_with(b"-wat")
            || goes_on_with(b"-cal")
            || goes_on_with(b"-dra"))
}

/// The task's entry, which it is given if it has none. Another task's open wait is counted as lost.
#[inline(never)]
fn claim<M: Scheduler>(m: M, window: &Window, ids: u64) {
    let Some(sleeper) = m.sleepers(ids).and_then(|it| it.find_or_spare(ids)) else { return };
    window.untimed.add(sleeper.wait.woken_at.is_set().into());
    sleeper.reset(ids, if m.pid_namespace_inode() == 0 { ids } else { FOREIGN_IDS });
}

#[inline(always)]
fn find_or_claim<M: Scheduler>(m: M, window: &Window, ids: u64) -> Option<&'static Sleeper> {
    find(m, ids).or_else(|| {
        claim(m, window, ids);
        find(m, ids)
    })
}

#[inline(always)]
fn open(wait: &Wait, now: u64, was_preempted: bool) {
    wait.was_preempted.set(was_preempted.into());
    wait.move_count.set(0);
    wait.timer.due.set(0);
    wait.chain.started_at.set(0);
    throttle::clear(&wait.throttle);
    wait.woken_at.set(now);
}

#[inline(never)]
fn leave_cpu<M: Scheduler>(m: M, window: &Window, task: u64, now: u64, is_runnable: bool) {
    let ids = m.ids_of(task);
    if ids == 0 {
        return;
    }
    if !m.times_current() || is_ours(m, task, m.current_own_ids()) {
        // It may have left a watched cgroup.
        if m.watch_cgroups() != 0 {
            find(m, ids).inspect(|sleeper| sleeper.reset(0, 0));
        }
        return;
    }
    let Some(sleeper) = find_or_claim(m, window, ids) else { return };
    let wait = &sleeper.wait;
    if m.pid_namespace_inode() != 0 {
        sleeper.own_ids.set(m.current_own_ids());
    }
    let paused_at = sleeper.paused_at.get();
    if paused_at != 0 {
        sleeper.paused_at.set(0);
        if is_runnable && now - paused_at < PAUSE_NS && throttle::is_imminent(m, task) {
            return throttle::note_quota(m, &wait.throttle, task, now);
        }
        close(m, window, sleeper, task, paused_at);
    } else if window.current.get() != ids && wait.woken_at.is_set() {
        close_unseen(m, window, sleeper, task, now);
    }
    sleeper.slept_at.set(now);
    let waits = is_runnable && !throttle::is_done(m, window, task);
    sleeper.is_runnable.set(waits.into());
    if waits {
        open(wait, now, true);
        throttle::note_class(m, &wait.throttle, task, now);
        throttle::note_quota(m, &wait.throttle, task, now);
    } else if is_runnable {
        wait.woken_at.set(0);
    } else if m.run_state(task) & TASK_DEAD != 0 {
        sleeper.reset(0, 0);
    }
    // A task that is going to sleep keeps its wait, as another CPU may be waking it already.
}

#[inline(always)]
fn get_cpu<M: Scheduler>(m: M, window: &Window, sleeper: &Sleeper, task: u64, now: u64) {
    let wait = &sleeper.wait;
    if !wait.woken_at.is_set() && !open_unseen(m, window, sleeper, task, now) {
        return;
    }
    if throttle::is_imminent(m, task) {
        throttle::settle(m, &wait.throttle, task, wait.woken_at.get(), now);
        sleeper.is_runnable.set(1);
        sleeper.paused_at.set(now);
    } else {
        close(m, window, sleeper, task, now);
    }
}

/// No probe saw the task become runnable, so the scheduler's own statistics must tell when it did.
#[inline(never)]
fn open_unseen<M: Scheduler>(
    m: M,
    window: &Window,
    sleeper: &Sleeper,
    task: u64,
    now: u64,
) -> bool {
    // A deadline task that has yielded needs no wake-up.
    if m.priority_of(task) < 0 {
        return false;
    }
    let Some(waited) = m.time_since_queued(task) else {
        window.untimed.add((sleeper.slept_at.is_set() && now < window.until.get()).into());
        return false;
    };
    copy(&sleeper.wait.waker_cpu, &window.cpu);
    open(&sleeper.wait, now.saturating_sub(waited).max(sleeper.slept_at.get()).max(1), false);
    true
}

/// The same for a task that no probe saw get the CPU, and that leaves it now.
#[inline(always)]
fn close_unseen<M: Scheduler>(m: M, window: &Window, sleeper: &Sleeper, task: u64, now: u64) {
    let woken_at = &sleeper.wait.woken_at;
    match m.time_since_arrival(task).map(|ran| now.saturating_sub(ran)) {
        // It was woken while it ran.
        Some(at) if at < woken_at.get() => {}
        Some(at) if at > window.since.get() => close(m, window, sleeper, task, at),
        Some(_) => woken_at.set(0),
        None => {
            let is_first_switch = !window.rings[SWITCH_RING].head.is_set();
            window.untimed.add((now < window.until.get() && !is_first_switch).into());
            woken_at.set(0);
        }
    }
}

/// Counts a wait that ended at `now`, and records it if it was late.
#[inline(never)]
fn close<M: Scheduler>(m: M, window: &Window, sleeper: &Sleeper, task: u64, now: u64) {
    let wait = &sleeper.wait;
    let due = sleeper.due(window.since.get());
    let is_counted = now < window.until.get();
    let is_recorded = if is_counted {
        let late = now.saturating_sub(due);
        window.lateness.add(late);
        window.preemptions.add(wait.was_preempted.get());
        late >= window.late_threshold.get() || is_ranked(window, late)
    } else {
        // If it was open when the run ended, the reader may have looked for it too late.
        wait.woken_at.get() < window.until.get()
    };
    if is_recorded {
        throttle::settle(m, &wait.throttle, task, wait.woken_at.get(), now);
        window.late_wakeups.push(
            |index| m.late_wakeup(index),
            0,
            |record| {
                record.due.set(due);
                record.ran_at.set(now);
                record.is_unfinished.set((!is_counted).into());
                copy(&record.ids, &sleeper.ids);
                copy(&record.own_ids, &sleeper.own_ids);
                describe(m, task, record.details.each_ref());
                record.wait.zip(wait, &mut copy);
            },
        );
    }
    wait.woken_at.set(0);
    sleeper.is_runnable.set(0);
}

/// Whether a wait below the threshold is recorded all the same. The more there are, the longer one
/// must be, so they never crowd out the late ones.
#[inline(always)]
fn is_ranked(window: &Window, late: u64) -> bool {
    let unread = window.late_wakeups.head.get().wrapping_sub(window.late_wakeups.tail.get());
    late >= window.rank_threshold.get()
        && (unread < FREE_RECORDS
            || late >> ((unread - FREE_RECORDS) / RECORDS_A_STEP).min(63) >= 1000)
}

/// `task` is being woken. `this_cpu` is called only if that matters.
#[inline(always)]
pub fn wake<M: Scheduler>(
    m: M,
    task: u64,
    this_cpu: impl FnOnce() -> Option<&'static Cpu>,
) -> Option<()> {
    let (ids, kind) = (m.ids_of(task), chain::relay_kind(m, task));
    let known = find(m, ids);
    // In a pid namespace or by its cgroup, a task is known to be watched only from its entry.
    let is_watched = known.is_some() || m.times(ids) && !is_ours(m, task, ids);
    if !is_watched && kind == relay::NONE {
        return None;
    }
    let cpu = this_cpu()?;
    let window = m.window_of(cpu)?;
    if kind != relay::NONE {
        return wake_relay(m, cpu, task, kind, is_watched);
    }
    let sleeper = known.or_else(|| find_or_claim(m, window, ids))?;
    let wait = open_for_wakeup(m, window, sleeper, task)?;
    if let Some(timer) = timer::expiring(m, cpu, window) {
        wait.timer.zip(timer, &mut copy);
    } else if chain::may_be_link(cpu, &window.links) {
        chain::running(m, cpu, &window.links, &wait.chain);
        m.read_interface_name(chain::device(m, cpu, &window.links), &wait.device);
    }
    Some(())
}

#[inline(always)]
fn wake_relay<M: Scheduler>(m: M, cpu: &Cpu, task: u64, kind: u64, is_watched: bool) -> Option<()> {
    let (window, ids, chain) = (m.window_of(cpu)?, m.ids_of(task), Chain::default());
    chain::wake_thread(m, cpu, kind, ids, &chain);
    if is_watched {
        let wait = open_for_wakeup(m, window, find_or_claim(m, window, ids)?, task)?;
        wait.chain.zip(&chain, &mut copy);
        m.read_interface_name(0, &wait.device);
    }
    Some(())
}

/// `None` if the task is waiting already: it was preempted on its way to sleep.
#[inline(always)]
fn open_for_wakeup<'a, M: Scheduler>(
    m: M,
    window: &Window,
    sleeper: &'a Sleeper,
    task: u64,
) -> Option<&'a Wait> {
    if sleeper.is_runnable.is_set() {
        return None;
    }
    let (wait, now) = (&sleeper.wait, m.clock());
    copy(&wait.waker_cpu, &window.cpu);
    open(wait, now, false);
    throttle::note_class(m, &wait.throttle, task, now);
    Some(wait)
}

/// The current task has made `task`, which is runnable from now on.
#[inline(always)]
pub fn wake_new<M: Scheduler>(m: M, cpu: &Cpu, task: u64) -> Option<()> {
    let (window, ids) = (m.window_of(cpu)?, m.ids_of(task));
    // A new thread has yet to take its name, so it may be one of ours.
    let is_thread = ids >> 32 == m.current_ids() >> 32;
    if !m.times_current() || is_thread && m.current_own_ids() >> 32 == m.own_process() {
        return None;
    }
    let wait = open_for_wakeup(m, window, find_or_claim(m, window, ids)?, task)?;
    throttle::note_quota(m, &wait.throttle, task, wait.woken_at.get());
    Some(())
}

/// A task that was woken has been put on a run queue.
#[inline(always)]
pub fn enqueue<M: Scheduler>(m: M, task: u64) -> Option<()> {
    let wait = &find(m, m.ids_of(task)).filter(|it| !it.is_runnable.is_set())?.wait;
    throttle::note_quota(m, &wait.throttle, task, wait.woken_at.get());
    Some(())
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
    cpu.set(if m.run_state(task) == TASK_WAKING { m.current_cpu() } else { m.cpu_of(task) });
    Some(())
}
