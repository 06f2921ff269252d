//! Who raised a softirq, woke a thread or queued a work item, and when. Who sent an IPI.

use super::{part, rows, scope};
use crate::Machine;
use crate::fingerprint::Fingerprint;
use crate::layout::{
    Cpu, Ipi, IpiSender, Key, Kind, MAX_CAUSES, NO_ROW, Part, SOFT_SCOPE, cause, softirq, task_kind,
};
use crate::word::element;

/// Records who raises a softirq. `__raise_softirq_irqoff` fires the tracepoint with interrupts off.
#[inline(always)]
pub fn raise<M: Machine>(m: M, cpu: &Cpu, softirq: u32) {
    let Some(raises) = element(&cpu.raises, softirq.into()) else { return };
    let (made, taken) = (raises.made.get(), raises.taken.get());
    let waiting = made.wrapping_sub(taken);
    if waiting == 0 {
        raises.first_at.set(m.clock());
    }
    let raiser = if m.by_cause() == 0 {
        cause::UNKNOWN
    } else {
        take_steering(cpu, softirq.into()).unwrap_or_else(
            #[inline(always)]
            || running_context(m, cpu),
        )
    };
    for earlier in 0..MAX_CAUSES as u64 {
        if earlier == waiting {
            raises.causes[made as usize % MAX_CAUSES].set(raiser);
            raises.made.set(made.wrapping_add(1));
            return;
        }
        if raises.causes[taken.wrapping_add(earlier) as usize % MAX_CAUSES].get() == raiser {
            return;
        }
    }
}

/// The cause of a raise that happens now. A softirq passes its own cause on, so work that it
/// defers, as `net_rx_action` does when its budget runs out, stays with the device. So do work items
/// and NAPI threads.
#[inline(always)]
fn running_context<M: Machine>(m: M, cpu: &Cpu) -> u64 {
    if m.by_callback() != 0
        && let place @ ..=SOFT_SCOPE = scope::innermost(cpu)
        && let Some(scope) = scope::at(m, cpu, place)
        && is_timer(scope.callback[0].get())
    {
        let softirq = || cpu.softirq_rows.get() + cpu.task.soft.open.get() - 1;
        part::callback_row(m, cpu, scope, cpu.top_frame().map_or_else(softirq, |it| it.row.get()))
    } else if let Some(frame) = cpu.top_frame() {
        frame.row.get()
    } else if cpu.in_remote_call.is_set() {
        cause::REMOTE_CALL
    } else if cpu.task.soft.open.is_set() {
        cpu.task.soft.causes[0].get()
    } else if cpu.task.call.action.is_set() {
        let call = &cpu.task.call;
        if call.kind() == task_kind::IRQ { call.row.get() } else { call.cause.get() }
    } else if m.current_is_idle() {
        cause::IDLE
    } else {
        task_row(m, cpu)
    }
}

/// The row that stands for the current process, as a cause. Interrupts are off.
#[inline(never)]
fn task_row<M: Machine>(m: M, cpu: &Cpu) -> u64 {
    let (pool, key) = (&cpu.hard_pool, &cpu.hard_pool.key);
    key.begin(m, Kind::Task.context(0));
    key.split.set(1);
    key.sender_cpu.set(cpu.measured.get());
    m.describe_current(&key.sender);
    let print = Fingerprint::of(key.context.get()).and_process(&key.sender);
    match rows::find_or_claim(m, cpu, pool, &pool.split, print.value(), || {}) {
        NO_ROW => cause::TASK,
        row => row,
    }
}

/// `cpu` is sending `target` a remote call. From NET_RX or a NAPI thread, that is RPS's.
#[inline(always)]
pub fn steer(cpu: &Cpu, target: &Cpu) {
    let task = &cpu.task;
    if cpu.hard_depth.is_set() {
        return;
    }
    if task.soft.open.get() == softirq::NET_RX + 1 {
        target.steered_by.set(task.soft.causes[0].get());
    } else if !task.soft.open.is_set() && task.call.kind() == task_kind::NAPI {
        target.steered_by.set(task.call.cause.get());
    }
}

/// The cause of the packets that were steered here, if this is RPS's raise for them.
#[inline(always)]
fn take_steering(cpu: &Cpu, softirq: u64) -> Option<u64> {
    if softirq != softirq::NET_RX || !cpu.in_remote_call.is_set() {
        return None;
    }
    let cause = cpu.steered_by.get();
    cpu.steered_by.set(cause::UNKNOWN);
    (cause != cause::UNKNOWN).then_some(cause)
}

/// A tasklet passes its own cause on, as its softirq does. A timer is a cause itself.
#[inline(always)]
fn is_timer(part: u64) -> bool {
    part == Part::Hrtimer as u64 || part == Part::Timer as u64
}

/// A thread is being woken, or a work item queued. The kernel does both with interrupts off.
/// `cpu` is `None` if this one is not measured.
#[inline(always)]
pub fn wake<M: Machine>(m: M, cpu: Option<&Cpu>, address: u64) {
    let waker = match cpu {
        Some(cpu) if m.by_cause() != 0 => running_context(m, cpu),
        _ => cause::UNKNOWN,
    };
    let (Some([time, cause, check]), now) = (m.wakeup(address), m.clock()) else { return };
    time.set(now);
    cause.set(waker);
    check.set(now ^ waker ^ address);
}

/// Gives the run that is starting its causes, and returns when it was first raised, or 0.
#[inline(always)]
pub(super) fn take_raises<M: Machine>(m: M, cpu: &Cpu, softirq: u32) -> u64 {
    if m.by_cause() | m.latency() == 0 {
        return 0;
    }
    let Some(raises) = element(&cpu.raises, softirq.into()) else { return 0 };
    let frame = &cpu.task.soft;
    let (made, taken) = (raises.made.get(), raises.taken.get());
    if made == taken {
        // `handle_softirqs` clears the pending mask before it fires `softirq_entry`. A raise
        // between the two was given to the previous run, yet causes this one, so use that run's
        // cause.
        frame.cause_count.set(1);
        frame.causes[0].set(raises.last_cause.get());
        return 0;
    }
    let first_at = raises.first_at.get();
    frame.cause_count.set(made.wrapping_sub(taken));
    for (offset, cause) in frame.causes.iter().enumerate() {
        cause.set(raises.causes[(taken as usize).wrapping_add(offset) % MAX_CAUSES].get());
    }
    raises.last_cause.set(frame.causes[0].get());
    raises.taken.set(made);
    first_at
}

/// The current task on CPU `from` is sending `target` an IPI.
#[inline(always)]
pub fn send_ipi<M: Machine>(m: M, target: &Cpu, ipi: Ipi, from: u32, function: u64) {
    let last = &target.ipi_senders[ipi as usize];
    // Two senders can write at once, so the checksum comes from a private copy.
    let sender = crate::layout::Process::default();
    m.describe_current(&sender);
    let from = u64::from(from) + 1;
    last.cpu.set(from);
    last.function.set(function);
    last.sender.copy_from(&sender);
    last.checksum.set(Fingerprint::of(from).and(function).and_process(&sender).value());
}

/// If the key's context is an IPI, fills in who sent it.
#[inline(always)]
pub(super) fn add_ipi_sender<M: Machine>(m: M, cpu: &Cpu, key: &Key) {
    if m.by_cause() == 0 {
        return;
    }
    let context = key.context.get();
    let ipi = if context == m.reschedule_ipi() {
        Ipi::Reschedule
    } else if context == m.call_ipi() || context == m.single_call_ipi() {
        Ipi::Call
    } else if context == m.work_ipi() {
        Ipi::Work
    } else {
        return;
    };
    take_sender(m, &cpu.ipi_senders[ipi as usize], key);
}

#[inline(never)]
fn take_sender<M: Machine>(m: M, last: &IpiSender, key: &Key) {
    key.sender_cpu.set(last.cpu.get());
    key.function.set(last.function.get());
    key.sender.copy_from(&last.sender);
    let checksum =
        Fingerprint::of(key.sender_cpu.get()).and(key.function.get()).and_process(&key.sender);
    if checksum.value() != last.checksum.get() {
        key.begin(m, key.context.get());
    }
    last.checksum.set(0);
}
