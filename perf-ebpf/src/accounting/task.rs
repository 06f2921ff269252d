//! Task switches: threads, work items, and softirqs that are preempted. `__schedule` fires
//! `sched_switch` with interrupts off.

use super::counter::{in_softirq, read_at_switch};
use super::{device, lose, scope, thread};
use crate::Machine;
use crate::layout::{Cpu, Layer, Loss, THREAD_SCOPE, task_kind};

const TASK_INTERRUPTIBLE: u64 = 0x1;
const TASK_DEAD: u64 = 0x80;

#[derive(Clone, Copy)]
pub struct Switch {
    pub preempted: bool,
    pub prev: u64,
    pub next: u64,
    /// An address on the stack of `prev`, at a fixed distance from the frame of `__schedule`.
    pub stack_mark: u64,
}

#[inline(always)]
pub fn switch<M: Machine>(m: M, cpu: &Cpu, switch: Switch) {
    if m.threads() != 0 {
        measure_stack_offset(m, cpu, switch);
    }
    if cpu.task.call.action.is_set() || in_softirq(m, cpu) {
        switch_out(m, cpu, switch.prev, switch.preempted, switch.stack_mark);
    }
    let thread = if m.threads() == 0 { None } else { m.as_measured_thread(switch.next) };
    if let Some(thread) = thread {
        unpark(m, cpu, switch.next);
        thread::enter(m, cpu, switch.next, thread.action, thread.has_work);
    } else if m.task_calls() != 0 || m.preemptible_softirqs() != 0 && cpu.parked_softirqs.is_set() {
        unpark(m, cpu, switch.next);
        if is_ended_by_its_task(m, cpu) {
            thread::begin_slice(m, cpu);
        } else {
            // This is no interrupt thread. A saved call is from one that exited and had the same
            // address.
            cpu.task.call.action.set(0);
        }
    }
    // Last, so that a softirq's time lies within its thread's.
    if in_softirq(m, cpu) {
        resume_softirq(m, cpu);
    }
}

#[inline(always)]
fn unpark<M: Machine>(m: M, cpu: &Cpu, task: u64) {
    if m.unpark(task, &cpu.task)
        && scope::is_kept(m, cpu)
        && let Some(details) = m.details(cpu)
    {
        m.unpark_parts(task, &details.stack);
    }
}

#[inline(always)]
fn park<M: Machine>(m: M, cpu: &Cpu, task: u64) -> bool {
    if !m.park(task, &cpu.task) {
        return false;
    }
    let has_room =
        !scope::is_kept(m, cpu) || m.details(cpu).is_some_and(|it| m.park_parts(task, &it.stack));
    if !has_room {
        m.discard_parked(task);
    }
    has_room
}

/// Whether the open call ends at a tracepoint or a probe in its task, and not when that sleeps.
#[inline(always)]
fn is_ended_by_its_task<M: Machine>(m: M, cpu: &Cpu) -> bool {
    m.task_calls() != 0 && matches!(cpu.task.call.kind(), task_kind::WORK | task_kind::HOST)
}

#[inline(never)]
fn switch_out<M: Machine>(m: M, cpu: &Cpu, task: u64, preempted: bool, stack_mark: u64) {
    let (state, now) = (&cpu.task, &cpu.hard_end);
    let has_pieces = m.by_device() | m.by_owner() != 0;
    if has_pieces && !preempted && !in_softirq(m, cpu) && !is_ended_by_its_task(m, cpu) {
        // The call may end here.
        device::end_piece(m, cpu, THREAD_SCOPE);
    }
    let clock = read_at_switch(m, cpu, now);
    let dying = !preempted && m.state_of(task) & TASK_DEAD != 0;
    if in_softirq(m, cpu) {
        state.soft.switched_out.sub(m, now);
        state.soft.start.add_unread(m, now);
    }
    if is_ended_by_its_task(m, cpu) {
        thread::end_slice(m, cpu, now);
    } else if m.threads() != 0 && state.call.action.is_set() {
        thread::end_slice(m, cpu, now);
        let sleeps = !preempted && m.state_of(task) == TASK_INTERRUPTIBLE;
        state.call.slept.set(sleeps.into());
        if dying || sleeps && !in_softirq(m, cpu) && is_back_at_its_wait(cpu, stack_mark) {
            // A call that resumed inside its handler has no `waiting_depth` to compare with.
            let was_rest = !state.call.was_woken.is_set() && state.call.is_rest.is_set();
            if state.call.kind() == task_kind::IRQ {
                let is_guess = !dying && (was_rest || !cpu.stack_offset.has_gap.is_set());
                cpu.stack_offset.ended_on_a_guess.set(is_guess.into());
            }
            thread::end_call(m, cpu, clock);
        } else if state.call.pending.time.get() as i64 > thread::LONG_CALL_NS as i64
            && !thread::may_go_to_a_part(m, cpu)
        {
            thread::add_pending(m, cpu);
        }
        cpu.stack_offset.task.set(task);
        cpu.stack_offset.mark.set(stack_mark);
    }
    if state.call.action.is_set() || in_softirq(m, cpu) {
        if dying {
            lose(m, cpu, Layer::Hard, Loss::Unpaired, 0);
        } else if !park(m, cpu, task) {
            lose(m, cpu, Layer::Hard, Loss::TableFull, 0);
        } else if in_softirq(m, cpu) {
            cpu.parked_softirqs.add(1);
        }
        state.call.action.set(0);
        state.soft.open.set(0);
    }
}

/// Whether the thread is going to sleep in `irq_wait_for_interrupt`. A handler can sleep in the
/// same task state, but its stack is then deeper.
#[inline(always)]
fn is_back_at_its_wait(cpu: &Cpu, stack_mark: u64) -> bool {
    let stack_offset = &cpu.stack_offset;
    !stack_offset.has_gap.is_set()
        || stack_mark.wrapping_sub(stack_offset.gap.get()) >= cpu.task.call.waiting_depth.get()
}

/// Measures the gap between `stack_mark` and the stack pointer that `switch_to` saves.
///
/// The first value comes from any task that leaves the CPU and is the next to come back. The gap
/// changes when another tracer attaches to `sched_switch`, so each call of a thread measures it
/// again.
#[inline(always)]
fn measure_stack_offset<M: Machine>(m: M, cpu: &Cpu, switch: Switch) {
    let stack_offset = &cpu.stack_offset;
    if stack_offset.task.get() == switch.next {
        let stack_pointer = m.saved_stack_pointer(switch.next);
        stack_offset.gap.set(stack_offset.mark.get().wrapping_sub(stack_pointer));
        stack_offset.has_gap.set(stack_pointer);
        stack_offset.task.set(0);
    } else if !stack_offset.has_gap.is_set() {
        stack_offset.task.set(switch.prev);
        stack_offset.mark.set(switch.stack_mark);
    }
}

#[inline(never)]
fn resume_softirq<M: Machine>(m: M, cpu: &Cpu) {
    cpu.parked_softirqs.sub(1);
    // Change `nested`, so that a softirq program that was preempted in the middle of a reading
    // takes it again. No probe pair ran, so cancel the change for the thread whose slice has just
    // begun.
    cpu.hard_total.nested.sub(1);
    cpu.task.call.start.nested.add(1);
    read_at_switch(m, cpu, &cpu.hard_end);
    cpu.task.soft.switched_out.add(m, &cpu.hard_end);
    cpu.task.soft.start.add_unread(m, &cpu.hard_end);
}
