//! Work items. Their tracepoints fire in the worker with interrupts on. In between, a work item is
//! a thread's call, whose slices the task switch program adds up.

use super::call::Call;
use super::reading::Edge;
use super::{counter, device, ledger, lose, rows, scope, thread, victim_counts};
use crate::Machine;
use crate::fingerprint::Fingerprint;
use crate::layout::{Cpu, Kind, Layer, Loss, THREAD_SCOPE, Workspace, task_kind};
use crate::word::opaque;

const CONTEXT: u64 = Kind::Work.context(0);

/// The items of BH workqueues pass the same tracepoints, inside a softirq.
#[inline(always)]
fn is_in_task(cpu: &Cpu) -> bool {
    !cpu.hard_depth.is_set() && !cpu.task.soft.open.is_set()
}

#[inline(always)]
pub fn start<M: Machine>(m: M, cpu: &Cpu, work: u64, function: impl FnOnce() -> u64) {
    let call = &cpu.task.call;
    let Some(details) = m.details(cpu).filter(|_| is_in_task(cpu)) else { return };
    if call.action.is_set() {
        lose(m, cpu, Layer::Task, Loss::Unpaired, CONTEXT);
    }
    open(m, cpu, work | task_kind::WORK);
    call.function.set(function());
    let queued_at = thread::take_wakeup(m, cpu, work, false);
    let workspace = &details.workspaces[Layer::Task as usize];
    if !workspace.alone(|| find_row(m, cpu, workspace)) {
        lose(m, cpu, Layer::Task, Loss::TableFull, CONTEXT);
        return call.action.set(0);
    }
    // An item that is not selected still passes its cause on.
    if m.by_cause() == 0 && !call.counted.is_set() {
        return call.action.set(0);
    }
    // The whole item is one piece, which `end` cuts.
    if m.by_owner() != 0 && call.counted.is_set() {
        let owner = &details.stack.scopes[THREAD_SCOPE as usize].rest.owner;
        ledger::recall(m, cpu, Layer::Task, (work, call.function.get()), owner);
    }
    if m.trace() != 0 {
        m.describe_current(&call.victim);
    }
    if m.sampling() == 0 && !start_clock(m, cpu) {
        return lose(m, cpu, Layer::Task, Loss::Interrupted, CONTEXT);
    }
    if m.latency() != 0 {
        call.entered.note_wait(queued_at, call.entered.at.get());
    }
}

/// Opens the call first, so that an interrupt or a task switch from here on sees it.
#[inline(always)]
pub(super) fn open<M: Machine>(m: M, cpu: &Cpu, action: u64) {
    cpu.task.call.action.set(action);
    cpu.task.call.counted.set(0);
    scope::open(m, cpu, THREAD_SCOPE, || false);
}

/// Starts the call's first slice, again if anything interrupted that. If it can't, it closes the call.
#[inline(never)]
pub(super) fn start_clock<M: Machine>(m: M, cpu: &Cpu) -> bool {
    let call = &cpu.task.call;
    for _ in 0..opaque(super::ATTEMPTS) {
        call.slices.set(1);
        let before = (cpu.hard_total.nested.get(), cpu.soft_total.nested.get(), 1);
        call.total.clear(m);
        call.entered.at.set(call.start.take(m, cpu, Edge::Start));
        call.start.sub(m, &cpu.soft_total);
        if counter::interruptions(cpu) == before {
            return true;
        }
    }
    call.action.set(0);
    false
}

/// False if there is no room for one.
#[inline(never)]
fn find_row<M: Machine>(m: M, cpu: &Cpu, workspace: &Workspace) -> bool {
    let (call, key) = (&cpu.task.call, &workspace.pool.key);
    key.begin(m, CONTEXT);
    key.function.set(call.function.get());
    if m.by_cause() != 0 {
        key.cause.set(call.cause.get());
    }
    let print = Fingerprint::of(CONTEXT).and(call.function.get());
    call.row.set(rows::find_in(m, cpu, &workspace.pool, Layer::Task, print));
    call.row_cpu.set(cpu.measured.get());
    let Some(row) = m.row(call.row.get()) else { return false };
    call.counted.set((!row.ignored.is_set() && victim_counts(m, cpu)).into());
    true
}

#[inline(always)]
pub fn end<M: Machine>(m: M, cpu: &Cpu, work: u64) {
    let call = &cpu.task.call;
    if !is_in_task(cpu) || call.action.get() != work | task_kind::WORK {
        return;
    }
    if m.sampling() == 0
        && call.counted.is_set()
        && let Some(details) = m.details(cpu)
    {
        if m.scopes() != 0 {
            scope::close(m, cpu, THREAD_SCOPE);
            device::end_piece(m, cpu, THREAD_SCOPE);
        }
        let workspace = &details.workspaces[Layer::Task as usize];
        if !workspace.alone(|| count(m, cpu, workspace)) {
            lose(m, cpu, Layer::Task, Loss::Interrupted, CONTEXT);
        }
    }
    call.action.set(0);
}

#[inline(always)]
fn count<M: Machine>(m: M, cpu: &Cpu, workspace: &Workspace) -> bool {
    let (call, own) = (&cpu.task.call, &workspace.own);
    let Some(end) = counter::read_thread(m, cpu, own, Edge::End) else { return false };
    own.blank_if_unread(m);
    let slices = call.slices.get();
    if !thread::has_row_here(m, cpu, call) {
        find_row(m, cpu, workspace);
    }
    let id = call.row.get();
    let Some(row) = m.row(id) else { return false };
    let (time, entered) = (own.time.get(), &call.entered);
    let (thread, scope) = (Some((&call.victim, slices)), scope::at(m, cpu, THREAD_SCOPE));
    Call { layer: Layer::Task, id, row, time, own, entered, end, thread, scope }.finish(
        m,
        cpu,
        #[inline(always)]
        || {
            row.slices.add(slices);
            row.add_counts(m, own);
        },
    );
    true
}
