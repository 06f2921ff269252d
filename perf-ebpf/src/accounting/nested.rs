//! Threaded handlers that [`handle_nested_irq`] calls from another task. That is usually the thread
//! of the parent line, but can be any task.
//!
//! [`handle_nested_irq`]: https://elixir.bootlin.com/linux/v6.12/source/kernel/irq/chip.c

use super::{part, work};
use crate::Machine;
use crate::layout::{Cpu, Mechanism, Part, THREAD_SCOPE, cause, task_kind};

#[inline(always)]
pub fn enter<M: Machine>(m: M, cpu: &Cpu, mechanism: Mechanism, irq: u32, token: u64) {
    if !cpu.task.call.action.is_set() {
        // The task is in no context, so give it a call to run the handler in, which is never counted.
        work::open(m, cpu, task_kind::HOST);
        cpu.task.call.cause.set(cause::TASK);
        work::start_clock(m, cpu);
    }
    part::enter(m, cpu, THREAD_SCOPE, (Part::NestedThread, mechanism), irq.into(), token);
}

#[inline(always)]
pub fn exit<M: Machine>(m: M, cpu: &Cpu, token: u64) {
    if !cpu.task.call.action.is_set() {
        return;
    }
    part::exit(m, cpu, THREAD_SCOPE, token);
    let is_last = || m.details(cpu).is_none_or(|details| !details.stack.depth.is_set());
    if cpu.task.call.action.get() == task_kind::HOST && is_last() {
        cpu.task.call.action.set(0);
    }
}
