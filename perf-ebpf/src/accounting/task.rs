//! Task switches: threaded handlers, and softirqs that are preempted. Interrupts are off.

use super::reading::Edge;
use super::rows::{self, Call, Fingerprint};
use super::{lose, victim_counts};
use crate::layout::{Cpu, Kind, Layer, Loss, Reading};
use crate::{Machine, ThreadWakeup};

const TASK_INTERRUPTIBLE: u64 = 0x1;
const TASK_DEAD: u64 = 0x80;

#[derive(Clone, Copy)]
pub struct Switch {
    pub preempted: bool,
    pub prev: u64,
    pub next: u64,
    /// An address on the stack of `prev`, always equally deep in the scheduler.
    pub stack_mark: u64,
}

#[inline(always)]
pub fn switch<M: Machine>(m: M, cpu: &Cpu, switch: Switch) {
    if m.threads() != 0 {
        gauge_stack(m, cpu, switch);
    }
    if cpu.task.call.action.is_set() || in_softirq(m, cpu) {
        switch_out(m, cpu, switch.prev, switch.preempted, switch.stack_mark);
    }
    let thread = if m.threads() == 0 { None } else { m.as_irq_thread(switch.next) };
    if let Some(thread) = thread {
        m.unpark(switch.next, &cpu.task);
        enter_thread(m, cpu, switch.next, thread.action, thread.has_work);
    } else if m.preemptible_softirqs() != 0 && cpu.parked_softirqs.is_set() {
        m.unpark(switch.next, &cpu.task);
        // An interrupt thread's address can have passed to another task.
        cpu.task.call.action.set(0);
    }
    // Last, so that a softirq's time lies within its thread's.
    if in_softirq(m, cpu) {
        resume_softirq(m, cpu);
    }
}

#[inline(always)]
fn in_softirq<M: Machine>(m: M, cpu: &Cpu) -> bool {
    m.preemptible_softirqs() != 0 && cpu.task.soft.open.is_set()
}

#[inline(never)]
fn read<M: Machine>(m: M, cpu: &Cpu, reading: &Reading) -> u64 {
    if m.sampling() == 0 { reading.take(m, cpu, Edge::End) } else { 0 }
}

#[inline(never)]
fn switch_out<M: Machine>(m: M, cpu: &Cpu, task: u64, preempted: bool, stack_mark: u64) {
    let (state, now) = (&cpu.task, &cpu.hard_end);
    let clock = read(m, cpu, now);
    let dying = !preempted && m.state_of(task) & TASK_DEAD != 0;
    if in_softirq(m, cpu) {
        state.soft.away.sub(m, now);
        state.soft.start.doubt(m, now);
    }
    if m.threads() != 0 && state.call.action.is_set() {
        end_slice(m, cpu, now);
        let sleeps = !preempted && m.state_of(task) == TASK_INTERRUPTIBLE;
        state.call.slept.set(sleeps.into());
        if dying || sleeps && !in_softirq(m, cpu) && is_back_at_its_wait(cpu, stack_mark) {
            end_call(m, cpu, clock);
        }
        cpu.gauge.task.set(task);
        cpu.gauge.mark.set(stack_mark);
    }
    if state.call.action.is_set() || in_softirq(m, cpu) {
        if dying {
            lose(m, cpu, Layer::Hard, Loss::Unpaired, 0);
        } else if !m.park(task, state) {
            lose(m, cpu, Layer::Hard, Loss::TableFull, 0);
        } else if in_softirq(m, cpu) {
            cpu.parked_softirqs.add(1);
        }
        state.call.action.set(0);
        state.soft.open.set(0);
    }
}

/// A handler can sleep just as its thread does between interrupts, but only with a deeper stack.
#[inline(always)]
fn is_back_at_its_wait(cpu: &Cpu, stack_mark: u64) -> bool {
    let gap = cpu.gauge.gap.get();
    gap == 0 || stack_mark.wrapping_sub(gap) >= cpu.task.call.waiting_depth.get()
}

/// The gap changes when another tracer attaches, so each call of a thread measures it again.
/// The first value comes from any task that leaves the CPU and is the next to come back.
#[inline(always)]
fn gauge_stack<M: Machine>(m: M, cpu: &Cpu, switch: Switch) {
    let gauge = &cpu.gauge;
    if gauge.task.get() == switch.next {
        let stack_pointer = m.saved_stack_pointer(switch.next);
        gauge.gap.set(if stack_pointer == 0 {
            0
        } else {
            gauge.mark.get().wrapping_sub(stack_pointer)
        });
        gauge.task.set(0);
    } else if !gauge.gap.is_set() {
        gauge.task.set(switch.prev);
        gauge.mark.set(switch.stack_mark);
    }
}

/// Adds the time on this CPU to the row at once: under a storm the call may never end.
#[inline(always)]
fn end_slice<M: Machine>(m: M, cpu: &Cpu, now: &Reading) {
    let call = &cpu.task.call;
    now.sub(m, &cpu.soft_total);
    let row = m.row(call.row.get()).filter(|_| call.counted.is_set());
    if let Some(row) = row {
        row.tally.add(1);
    }
    if in_softirq(m, cpu) {
        // Part of this slice is the softirq's, and only its exit will tell how much.
        call.start.sub(m, now);
        call.start.doubt(m, now);
        return;
    }
    now.since(m, &call.start);
    call.start.clear(m);
    call.total.add(m, now);
    call.total.doubt(m, now);
    if let Some(row) = row {
        row.add_share(m, now, |value| value);
    }
}

#[inline(never)]
fn end_call<M: Machine>(m: M, cpu: &Cpu, end: u64) {
    let call = &cpu.task.call;
    let id = call.row.get();
    if m.sampling() == 0
        && call.counted.is_set()
        && call.was_woken.is_set()
        && let Some(row) = m.row(id)
    {
        row.calls.add(1);
        let thread = Some((&call.victim, call.slices.get()));
        Call {
            layer: Layer::Hard,
            id,
            row,
            own: &call.total,
            beginning: &call.beginning,
            end,
            thread,
        }
        .finish(m, cpu);
    }
    call.action.set(0);
}

#[inline(never)]
fn resume_softirq<M: Machine>(m: M, cpu: &Cpu) {
    cpu.parked_softirqs.sub(1);
    // A softirq program that was preempted in the middle of a reading must take it again.
    // That is no nested pair, though, for the thread whose slice has just begun.
    cpu.hard_total.nested.sub(1);
    cpu.task.call.start.nested.add(1);
    read(m, cpu, &cpu.hard_end);
    cpu.task.soft.away.add(m, &cpu.hard_end);
    cpu.task.soft.start.doubt(m, &cpu.hard_end);
}

#[inline(never)]
fn enter_thread<M: Machine>(m: M, cpu: &Cpu, task: u64, action: u64, has_work: bool) {
    let call = &cpu.task.call;
    let woken_at = if m.latency() == 0 { 0 } else { m.take_wake_time(task) };
    find_row(m, cpu, action);
    if call.action.is_set() && !continues(m, cpu, task, ThreadWakeup { action, has_work }) {
        end_call(m, cpu, call.beginning.at.get().wrapping_add(call.total.time.get()));
    }
    if !call.action.is_set() {
        if !has_work && !m.has_started(task) {
            return;
        }
        call.was_woken.set(has_work.into());
        begin_call(m, cpu, task, action, woken_at);
    }
    call.slices.add(1);
    let now = &cpu.hard_end;
    read(m, cpu, now);
    now.sub(m, &cpu.soft_total);
    call.start.add(m, now);
    call.start.doubt(m, now);
}

/// False if the sleep that we took for the handler's was the wait for this interrupt after all.
#[inline(always)]
fn continues<M: Machine>(m: M, cpu: &Cpu, task: u64, thread: ThreadWakeup) -> bool {
    let call = &cpu.task.call;
    call.action.get() == thread.action
        && !(call.slept.is_set() && m.saved_stack_pointer(task) >= call.waiting_depth.get())
}

/// Each slice finds its row anew: the thread can have moved, and has a new victim.
#[inline(always)]
fn find_row<M: Machine>(m: M, cpu: &Cpu, address: u64) {
    let (call, key) = (&cpu.task.call, &cpu.hard_pool.key);
    let action = m.describe_action(cpu, address, key);
    key.begin(m, Kind::Thread.context(action.irq));
    key.function.set(action.thread_fn);
    call.row.set(rows::find(
        m,
        cpu,
        Layer::Hard,
        Fingerprint::of(key.context.get()).and_action(key),
    ));
    call.counted.set(0);
    match m.row(call.row.get()) {
        None => lose(m, cpu, Layer::Hard, Loss::TableFull, key.context.get()),
        Some(row) if !row.ignored.is_set() && victim_counts(m) => call.counted.set(1),
        Some(_) => {}
    }
}

#[inline(always)]
fn begin_call<M: Machine>(m: M, cpu: &Cpu, task: u64, action: u64, woken_at: u64) {
    let call = &cpu.task.call;
    call.action.set(action);
    call.waiting_depth.set(if m.has_started(task) { m.saved_stack_pointer(task) } else { 0 });
    call.slices.set(0);
    call.start.clear(m);
    call.total.clear(m);
    if m.trace() | m.latency() != 0 {
        let now = m.clock();
        call.beginning.at.set(now);
        call.beginning.latency.set(if woken_at == 0 {
            0
        } else {
            now.saturating_sub(woken_at) + 1
        });
        m.describe_current(&call.victim);
    }
}
