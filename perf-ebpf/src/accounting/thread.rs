//! Threaded handlers. [`irq_thread`] has no tracepoints, so calls are measured at `sched_switch`. A
//! call is the thread's slices on a CPU, from its wake-up until it sleeps in
//! `irq_wait_for_interrupt` again. NAPI threads are measured likewise, and sleep only between calls.
//!
//! The whole call goes to one row when it ends, so that a row's calls, time and maximum agree.
//!
//! [`irq_thread`]: https://elixir.bootlin.com/linux/v6.12/source/kernel/irq/manage.c

use super::call::Call;
use super::counter::{in_softirq, leave_out_others, read_at_switch};
use super::{lose, rows, scope, victim_counts};
use crate::Machine;
use crate::fingerprint::Fingerprint;
use crate::layout::{Cpu, Kind, Layer, Loss, Reading, THREAD_SCOPE, ThreadCall, cause, task_kind};

/// In an interrupt storm the thread may never sleep, so its time is added to its row in pieces of
/// about this length.
pub const LONG_CALL_NS: u64 = 100_000_000;

/// The thread of `action` is being switched in. `has_work`: an interrupt is waiting for it.
#[inline(never)]
pub(super) fn enter<M: Machine>(m: M, cpu: &Cpu, task: u64, action: u64, has_work: bool) {
    let call = &cpu.task.call;
    let is_napi = m.napi() != 0 && action & task_kind::MASK == task_kind::NAPI;
    if call.action.get() == action {
        if !has_row_here(m, cpu, call) {
            find_row(m, cpu, action);
        }
        if was_waiting(m, call, task) {
            end_call(m, cpu, call.entered.at.get().wrapping_add(call.total.time.get()));
        }
    } else if call.action.is_set() {
        // The saved call belongs to a thread that has exited, whose `task_struct` address was
        // reused.
        lose(m, cpu, Layer::Hard, Loss::Unpaired, 0);
        call.action.set(0);
    }
    if !call.action.is_set() {
        let woken_at = take_wakeup(m, cpu, task, true);
        if !has_work && !m.has_started(task) {
            return;
        }
        find_row(m, cpu, action);
        let is_secondary =
            !is_napi && joins_threads(m) && m.is_secondary_thread(task, &cpu.hard_pool.key);
        call.is_secondary.set(is_secondary.into());
        call.was_woken.set((has_work && !is_secondary).into());
        call.is_rest.set(cpu.stack_offset.ended_on_a_guess.get());
        let has_depth = !is_napi && m.has_started(task);
        call.waiting_depth.set(if has_depth { m.saved_stack_pointer(task) } else { 0 });
        begin_call(m, cpu, action, woken_at);
    } else if m.latency() != 0
        && let Some([.., check]) = m.wakeup(task)
    {
        // A wake-up within the call is not the next call's.
        check.set(0);
    }
    begin_slice(m, cpu);
}

/// Gives the call the cause of its wake-up, and returns when that was, or 0. A work item can be
/// queued again before it starts, so its entry is not forgotten.
#[inline(always)]
pub(super) fn take_wakeup<M: Machine>(m: M, cpu: &Cpu, address: u64, forgets: bool) -> u64 {
    if m.latency() | m.by_cause() == 0 {
        return 0;
    }
    cpu.task.call.cause.set(cause::UNKNOWN);
    let Some([time, cause, check]) = m.wakeup(address) else { return 0 };
    let (time, cause) = (time.get(), cause.get());
    if check.get() != time ^ cause ^ address {
        return 0;
    }
    if forgets {
        check.set(0);
    }
    cpu.task.call.cause.set(cause);
    time
}

#[inline(always)]
pub(super) fn begin_slice<M: Machine>(m: M, cpu: &Cpu) {
    let (call, now) = (&cpu.task.call, &cpu.hard_end);
    call.slices.add(1);
    call.pending_slices.add(1);
    read_at_switch(m, cpu, now);
    leave_out_others(m, cpu, now);
    call.start.add(m, now);
    call.start.add_unread(m, now);
}

/// Whether some of the call's time so far may yet turn out to be a part's.
#[inline(always)]
pub(super) fn may_go_to_a_part<M: Machine>(m: M, cpu: &Cpu) -> bool {
    let is_cut_later = || {
        m.by_device() | m.by_owner() != 0
            || m.by_callback() != 0 && cpu.task.call.kind() == task_kind::NAPI
    };
    m.scopes() != 0 && (is_cut_later() || m.details(cpu).is_some_and(|it| it.stack.depth.is_set()))
}

/// Whether the thread's last sleep was in `irq_wait_for_interrupt`, although at the switch it
/// looked like a sleep inside the handler. The saved stack pointer now tells exactly.
#[inline(always)]
fn was_waiting<M: Machine>(m: M, call: &ThreadCall, task: u64) -> bool {
    call.slept.is_set() && m.saved_stack_pointer(task) >= call.waiting_depth.get()
}

/// Whether the call's row is still valid. While the thread was switched out, it may have moved to
/// another CPU, or its row may have been reused.
#[inline(always)]
pub(super) fn has_row_here<M: Machine>(m: M, cpu: &Cpu, call: &ThreadCall) -> bool {
    call.row_cpu.get() == cpu.measured.get()
        && m.row(call.row.get()).is_none_or(|row| row.id.get() == call.row.get())
}

#[inline(never)]
fn find_row<M: Machine>(m: M, cpu: &Cpu, address: u64) {
    let (call, key) = (&cpu.task.call, &cpu.hard_pool.key);
    if m.napi() != 0 && address & task_kind::MASK == task_kind::NAPI {
        key.begin(m, Kind::Napi.context(0));
        key.dev_id.set(0);
        key.function.set(m.describe_napi(address - task_kind::NAPI, key));
        if m.by_cause() != 0 {
            key.cause.set(call.cause.get());
        }
    } else {
        let action = m.describe_action(cpu, address, key);
        m.read_name(action.name, key);
        key.begin(m, Kind::Thread.context(action.irq));
        key.function.set(action.thread_fn);
    }
    let print = Fingerprint::of(key.context.get()).and_action(key);
    call.row.set(rows::find(m, cpu, Layer::Hard, print));
    call.row_cpu.set(cpu.measured.get());
    call.counted.set(0);
    match m.row(call.row.get()) {
        None => lose(m, cpu, Layer::Hard, Loss::TableFull, key.context.get()),
        Some(row) if !row.ignored.is_set() && victim_counts(m, cpu) => call.counted.set(1),
        Some(_) => {}
    }
}

#[inline(always)]
fn begin_call<M: Machine>(m: M, cpu: &Cpu, action: u64, woken_at: u64) {
    let call = &cpu.task.call;
    call.action.set(action);
    scope::open(m, cpu, THREAD_SCOPE, || false);
    call.slices.set(0);
    call.pending_slices.set(0);
    call.start.clear(m);
    call.total.clear(m);
    call.pending.clear(m);
    if m.trace() | m.latency() != 0 {
        let now = m.clock();
        call.entered.at.set(now);
        call.entered.note_wait(woken_at, now);
        m.describe_current(&call.victim);
    }
}

#[inline(always)]
pub(super) fn end_slice<M: Machine>(m: M, cpu: &Cpu, now: &Reading) {
    let call = &cpu.task.call;
    leave_out_others(m, cpu, now);
    if in_softirq(m, cpu) {
        // The thread was preempted inside a softirq, whose cost is known only at its exit. Carry
        // this slice over into the next, from which that cost will be subtracted.
        call.start.sub(m, now);
        call.start.add_unread(m, now);
        return;
    }
    now.since(m, &call.start);
    call.start.clear(m);
    for sum in [&call.total, &call.pending] {
        sum.add(m, now);
        sum.add_unread(m, now);
    }
}

/// Adds the part of the call that is not in its row yet, as time that belongs to no call.
#[inline(never)]
pub(super) fn add_pending<M: Machine>(m: M, cpu: &Cpu) {
    let call = &cpu.task.call;
    if m.sampling() == 0
        && call.counted.is_set()
        && let Some(row) = m.row(call.row.get())
    {
        row.update(
            #[inline(always)]
            || {
                row.other_time.add(call.pending.time.get());
                row.slices.add(call.pending_slices.get());
                row.add_counts(m, &call.pending);
            },
        );
    }
    call.pending.clear(m);
    call.pending_slices.set(0);
}

#[inline(never)]
pub(super) fn end_call<M: Machine>(m: M, cpu: &Cpu, end: u64) {
    let call = &cpu.task.call;
    if call.is_secondary.is_set() {
        take_over(m, cpu);
    }
    let id = call.row.get();
    if !call.was_woken.is_set() {
        // The thread also runs to start, to exit and to follow its line's affinity. That is no handler's time.
        if call.is_secondary.get() | call.is_rest.get() != 0 || call.total.time.get() > LONG_CALL_NS
        {
            add_pending(m, cpu);
        }
    } else if m.sampling() == 0
        && call.counted.is_set()
        && !hand_over(m, cpu)
        && let Some(row) = m.row(id)
    {
        let (own, thread) = (&call.total, Some((&call.victim, call.slices.get())));
        Call {
            layer: Layer::Hard,
            id,
            row,
            time: own.time.get(),
            own,
            entered: &call.entered,
            end,
            thread,
            scope: scope::at(m, cpu, THREAD_SCOPE),
        }
        .finish(
            m,
            cpu,
            #[inline(always)]
            || {
                // `durations` gets the whole call, so remove what `add_pending` put in
                // `other_time`.
                row.other_time.sub(own.time.get().wrapping_sub(call.pending.time.get()));
                row.slices.add(call.pending_slices.get());
                row.add_counts(m, &call.pending);
            },
        );
    }
    call.action.set(0);
}

/// Whether a handler's two threads make one call. `irq_setup_forced_threading` gives a second
/// thread to a handler that already has a thread function. `--by function` and sampling keep the
/// two apart.
#[inline(always)]
fn joins_threads<M: Machine>(m: M) -> bool {
    m.by_function() | m.sampling() == 0
}

/// Leaves the call for the secondary thread to finish, if that is about to run.
#[inline(always)]
fn hand_over<M: Machine>(m: M, cpu: &Cpu) -> bool {
    let woken = || m.woken_secondary(cpu.task.call.action.get());
    let can_have_one = joins_threads(m) && cpu.task.call.kind() == task_kind::IRQ;
    let Some(secondary) = can_have_one.then(woken).flatten() else { return false };
    // On another CPU, the secondary thread can have come and gone meanwhile. Whoever removes the
    // saved call has it.
    m.parked(secondary).is_none()
        && m.park(secondary, &cpu.task)
        && (woken().is_some() || !m.discard_parked(secondary))
}

/// Adds the first thread's part of the call, which `hand_over` saved, to the secondary thread's.
#[inline(never)]
fn take_over<M: Machine>(m: M, cpu: &Cpu) {
    let call = &cpu.task.call;
    let Some(first) = m.parked(call.action.get()).map(|state| &state.call) else { return };
    if !m.discard_parked(call.action.get()) {
        return;
    }
    for (sum, more) in [(&call.total, &first.total), (&call.pending, &first.pending)] {
        sum.add(m, more);
        sum.add_unread(m, more);
    }
    call.slices.add(first.slices.get());
    call.pending_slices.add(first.pending_slices.get());
    call.entered.at.set(first.entered.at.get());
    call.entered.latency.set(first.entered.latency.get());
    call.victim.copy_from(&first.victim);
    if has_row_here(m, cpu, first) {
        call.row.set(first.row.get());
    }
    call.counted.set(1);
    call.was_woken.set(1);
}
