//! The programs that put task switches into the window, and time the wake-ups of watched tasks.
//!
//! All but those of soft hrtimers run with interrupts off.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use perf_ebpf::layout::{
    Alarm, Cpu, FOREIGN_IDS, SLEEPERS, SWITCH_RING, Sleeper, Sleepers, Window, softirq,
};
use perf_ebpf::settings::{Configured, tier};
use perf_ebpf::{Machine, Word};

use crate::kernel::{FULL, Kernel, element, peek};
use crate::{arg, maps};

const TASK_WAKING: u64 = 0x200;
/// A timer interrupt's stack is kept if it is this late, and a quarter of the threshold.
const OVERDUE_NS: u64 = 5000;

#[inline(always)]
fn this_window() -> Option<(&'static Cpu, &'static Window)> {
    let cpu = FULL.any_cpu(FULL.cpu_number().into())?;
    Some((cpu, FULL.window_of(cpu)?))
}

#[inline(always)]
fn ids_of(task: u64) -> u64 {
    peek::<u32>(task + FULL.task_tgid()) << 32 | peek::<u32>(task + FULL.task_pid())
}

#[inline(always)]
fn own_ids() -> u64 {
    let ids = FULL.ids();
    if FULL.pid_namespace_inode() == 0 || ids == 0 {
        return ids;
    }
    FULL.ids_in_namespace().unwrap_or(FOREIGN_IDS)
}

#[inline(always)]
fn sleepers(ids: u64) -> Option<&'static Sleepers> {
    element(&maps::SLEEPERS, ids % u64::from(SLEEPERS))
}

#[inline(always)]
fn copy(to: &Word, from: &Word) {
    to.set(from.get());
}

#[inline(always)]
fn describe(task: u64, details: &[Word]) {
    if let Some((priority, rest)) = details.split_first()
        && let Some(comm) = rest.first_chunk()
    {
        priority.set(peek::<u32>(task + FULL.task_priority()));
        FULL.read_comm(task, comm);
    }
}

#[inline(never)]
fn note_switch(window: &Window, at: u64, next: u64, ids: u64) {
    window.moments[SWITCH_RING].put(
        |index| FULL.moment(index),
        |moment| {
            moment.what.set(ids);
            moment.start.set(own_ids());
            moment.end.set(at);
            describe(next, &moment.details);
        },
    );
}

program! { fn window_switch(m, context) {
    let (cpu, window) = this_window()?;
    let (preempted, prev, next) = (arg(context, 0) & 0xff != 0, arg(context, 1), arg(context, 2));
    let (now, ids) = (m.clock(), ids_of(next));
    if cpu.measured.is_set() {
        if !window.moments[SWITCH_RING].head.is_set() {
            // Nothing else tells who had the CPU until now.
            note_switch(window, 0, prev, m.ids());
        }
        note_switch(window, now, next, ids);
    }
    if m.lateness() != 0 {
        if m.current_is_listed() {
            leave_cpu(window, now, preempted || m.state_of(prev) == 0);
        }
        reach_cpu(cpu, window, now, next, ids);
    }
}}

/// Gives a task its entry among the sleepers.
#[inline(always)]
fn claim(window: &Window, sleeper: &Sleeper, ids: u64) {
    if sleeper.ids.get() != ids {
        window.collisions.add(sleeper.wait.woken_at.is_set().into());
        sleeper.wait.woken_at.set(0);
        sleeper.slept_at.set(0);
        sleeper.own_ids.set(if FULL.pid_namespace_inode() == 0 { ids } else { FOREIGN_IDS });
        sleeper.ids.set(ids);
    }
}

#[inline(always)]
fn leave_cpu(window: &Window, now: u64, is_runnable: bool) {
    let Some(sleeper) = sleepers(FULL.ids()).and_then(|it| it.find_or_spare(FULL.ids())) else {
        return;
    };
    claim(window, sleeper, FULL.ids());
    sleeper.own_ids.set(own_ids());
    sleeper.slept_at.set(now);
    // It may have been woken before it got to sleep, and so never have waited. If it is going to
    // sleep, another CPU may be waking it already.
    if is_runnable {
        sleeper.wait.woken_at.set(0);
    }
}

#[inline(always)]
fn reach_cpu(cpu: &Cpu, window: &Window, now: u64, task: u64, ids: u64) {
    let Some(sleeper) = sleepers(ids).filter(|_| ids != 0).and_then(|it| it.find(ids)) else {
        return;
    };
    let wait = &sleeper.wait;
    if wait.woken_at.is_set() && cpu.measured.is_set() {
        let due = if wait.alarm.due.is_set() { &wait.alarm.due } else { &wait.woken_at };
        let late = now.saturating_sub(due.get());
        window.lateness.add(late);
        if late >= window.late_threshold.get() {
            window.late_wakeups.put(
                |index| element(&maps::LATE_WAKEUPS, index),
                |record| {
                    record.ran_at.set(now);
                    record.ids.set(ids);
                    copy(&record.own_ids, &sleeper.own_ids);
                    describe(task, &record.details);
                    record.wait.zip(wait, &mut copy);
                },
            );
        }
    }
    wait.woken_at.set(0);
}

program! { fn late_waking(m, context) {
    let ids = ids_of(arg(context, 0));
    // In a pid namespace, a task is known to be watched only once it has left a CPU.
    let sleeper = sleepers(ids)?.find_or_spare(ids).filter(|it| it.ids.get() == ids || m.is_listed(ids, 0))?;
    let ((cpu, window), wait, now) = (this_window()?, &sleeper.wait, m.clock());
    claim(window, sleeper, ids);
    wait.alarm.due.set(0);
    if let Some(alarm) = ringing(cpu, window) {
        wait.alarm.zip(alarm, &mut copy);
        // A timer that was set for the past is due when its task goes to sleep.
        wait.alarm.due.set(alarm.due.get().max(sleeper.slept_at.get()).min(now));
    }
    wait.waker_cpu.set(m.cpu_number().into());
    wait.move_count.set(0);
    wait.woken_at.set(now);
}}

/// The timer whose callback is the running code.
#[inline(always)]
fn ringing<'a>(cpu: &Cpu, window: &'a Window) -> Option<&'a Alarm> {
    let [hard, soft] = &window.timers;
    if hard.address.is_set() {
        return Some(&hard.alarm);
    }
    let is_interrupted = cpu.measured.is_set() && cpu.hard_depth.is_set();
    (soft.address.is_set() && !is_interrupted && soft.host.get() == FULL.ids())
        .then_some(&soft.alarm)
}

program! { fn late_migration(m, context) {
    let task = arg(context, 0);
    let ids = ids_of(task);
    let wait = &sleepers(ids)?.find(ids).filter(|it| it.wait.woken_at.is_set())?.wait;
    let count = wait.move_count.get();
    wait.move_count.set(count + 1);
    let [at, cpu] = perf_ebpf::element(&wait.moves, count)?;
    at.set(m.clock());
    // While its waker chooses a CPU, the task is on no run queue.
    let is_being_placed = m.state_of(task) == TASK_WAKING;
    cpu.set(if is_being_placed { m.cpu_number().into() } else { peek::<u32>(task + m.task_cpu()) });
}}

program! { fn late_timer_entry(m, context) {
    let ((cpu, window), timer, now) = (this_window()?, arg(context, 0), m.clock());
    let is_soft = peek::<u8>(timer + m.hrtimer_is_soft()) != 0;
    let running = if is_soft { &window.timers[1] } else { &window.timers[0] };
    // A timer's times are by its own clock.
    let offset = peek::<u64>(peek::<u64>(timer + m.hrtimer_base()) + m.clock_base_offset());
    let time = |member: u64| (peek::<u64>(timer + member).wrapping_sub(offset) as i64).max(1) as u64;
    let alarm = &running.alarm;
    alarm.due.set(time(m.hrtimer_due()));
    alarm.expiry.set(time(m.hrtimer_expiry()));
    alarm.noticed_at.set(if is_soft { window.raised_at.get() } else { now });
    running.host.set(m.ids());
    running.address.set(timer);
    let (expiry, least) = (alarm.expiry.get(), OVERDUE_NS.max(window.late_threshold.get() / 4));
    // The first overdue timer of an interrupt stands for the others.
    if !is_soft && cpu.measured.is_set() && now > expiry.saturating_add(least) && window.noted_at.get() < expiry {
        note_interrupt(window, context, now, expiry);
    }
}}

program! { fn late_timer_exit(_, context) {
    let mut timers = this_window()?.1.timers.iter();
    timers.find(|running| running.address.get() == arg(context, 0))?.address.set(0);
}}

program! {
    /// Soft timers, as most are on `PREEMPT_RT`, run in a softirq that the timer interrupt raises.
    fn late_timer_raise(m, context) {
        let ((cpu, window), now) = (this_window().filter(|_| arg(context, 0) == softirq::HRTIMER)?, m.clock());
        window.raised_at.set(now);
        if cpu.measured.is_set() {
            note_interrupt(window, context, now, 0);
        }
    }
}

#[inline(always)]
fn note_interrupt(window: &Window, context: &RawTracePointContext, now: u64, expiry: u64) {
    window.noted_at.set(now);
    window.timer_interrupts.put(
        |index| element(&maps::TIMER_IRQS, index),
        #[inline(always)]
        |record| {
            record.at.set(now);
            record.expiry.set(expiry);
            record.idle_state.set(window.idle_state.get());
            if FULL.current_is_idle() {
                return record.frames[0].set(0);
            }
            FULL.read_stack(context.as_ptr(), &record.frames);
            for (frame, code) in record.frames.iter().zip(&record.code) {
                if !frame.is_set() {
                    break;
                }
                code.set(peek::<u64>(frame.get() - 8));
            }
        },
    );
}

program! { fn late_idle(_, context) {
    let state = arg(context, 0) as u32;
    // The greatest number marks the way out.
    this_window()?.1.idle_state.set(state.checked_add(1)?.into());
}}
