//! Softirqs. [`handle_softirqs`] fires their tracepoints with interrupts on, so these programs can be
//! interrupted, and on `PREEMPT_RT` preempted.
//!
//! [`handle_softirqs`]: https://elixir.bootlin.com/linux/v6.12/source/kernel/softirq.c

use core::hint::cold_path;

use super::call::Call;
use super::reading::Edge;
use super::{cause, cold, counter, device, lose, scope, soft_row, soft_time, victim_counts};
use crate::Machine;
use crate::layout::{Cpu, Kind, Layer, Loss, Reading, SOFT_SCOPE, SOFTIRQS, Way, Workspace, mode};
use crate::settings::tier;

/// Whether a setting has the softirq's bit. If it has all, the verifier removes the test.
#[inline(always)]
pub fn is_among(softirqs: u64, softirq: u64) -> bool {
    softirqs == (1 << SOFTIRQS) - 1 || softirqs >> (softirq & 63) & 1 != 0
}

#[inline(always)]
pub fn enter<M: Machine>(m: M, cpu: &Cpu, softirq: u32) {
    let frame = &cpu.task.soft;
    if frame.open.is_set() {
        cold_path();
        lose(m, cpu, Layer::Soft, Loss::Unpaired, Kind::Softirq.context(softirq));
    }
    // Open the frame first, so that a hardirq or a task switch from here on sees the softirq.
    frame.open.set(u64::from(softirq) + 1);
    if scope::is_kept(m, cpu) {
        let interrupts_parts = m.scopes() != 0 && cpu.task.call.action.is_set();
        scope::clear(m, cpu, SOFT_SCOPE, interrupts_parts.into());
    }
    let raised_at = cause::take_raises(m, cpu, softirq);
    if is_among(m.softirqs(), softirq.into()) && victim_counts(m, cpu) {
        frame.mode.set(mode::COUNTED);
    } else if m.threads() != 0 && cpu.task.call.action.is_set() {
        frame.mode.set(mode::MEASURED);
    } else {
        frame.mode.set(mode::TRACKED);
        return;
    }
    if m.sampling() != 0 {
        return;
    }
    if m.tier() == tier::TIME && soft_time::start(m, cpu) {
        return;
    }
    frame.end.warm(m);
    let Some(now) = read(m, cpu, &frame.start, Edge::Start) else {
        frame.mode.set(mode::TRACKED);
        return;
    };
    if m.trace() != 0 {
        frame.entered.at.set(now);
    }
    if m.latency() != 0 {
        frame.entered.note_wait(raised_at, now);
    }
}

#[inline(always)]
pub fn exit<M: Machine>(m: M, cpu: &Cpu, softirq: u32) {
    let frame = &cpu.task.soft;
    if frame.open.get() != u64::from(softirq) + 1 {
        cold_path();
        // A CPU that is not measured has no frames.
        if cpu.measured.is_set() {
            lose(m, cpu, Layer::Soft, Loss::Unpaired, Kind::Softirq.context(softirq));
        }
    } else if m.tier() == tier::TIME && soft_time::end(m, cpu, softirq) {
        // It is counted.
    } else if m.sampling() != 0 || frame.mode.get() == mode::TRACKED {
        cold::pass(cpu, Way::Softirq);
    } else {
        if scope::is_kept(m, cpu) {
            scope::close(m, cpu, SOFT_SCOPE);
            device::end_piece(m, cpu, SOFT_SCOPE);
        }
        if M::TIER == tier::FULL { count_run_in_own_frame(m, cpu) } else { count_run(m, cpu) }
    }
    frame.open.set(0);
}

/// Inlined, its locals would lie under the calls of `end_piece`, which need all of BPF's 512 bytes of stack.
#[inline(never)]
fn count_run_in_own_frame<M: Machine>(m: M, cpu: &Cpu) {
    count_run(m, cpu);
}

#[inline(always)]
fn count_run<M: Machine>(m: M, cpu: &Cpu) {
    if !shared_with_tasklets(m, cpu).is_none_or(Workspace::acquire) {
        lose(m, cpu, Layer::Soft, Loss::Interrupted, soft_row::context(cpu));
    } else if let Some(end) = measure(m, cpu)
        && cpu.task.soft.mode.get() == mode::COUNTED
    {
        count(m, cpu, end);
    } else {
        cold::pass(cpu, Way::Softirq);
    }
    if let Some(workspace) = shared_with_tasklets(m, cpu) {
        workspace.release();
    }
}

/// The workspace to hold while a run is counted, if any. Tasklets that count as calls write the same
/// trace ring and unsplit rows as runs do, and on `PREEMPT_RT` either program can be preempted half-way.
#[inline(always)]
fn shared_with_tasklets<M: Machine>(m: M, cpu: &Cpu) -> Option<&'static Workspace> {
    if m.preemptible_softirqs() & m.tasklet_calls() == 0 {
        return None;
    }
    Some(&m.details(cpu)?.workspaces[Layer::Soft as usize])
}

#[inline(always)]
fn read<M: Machine>(m: M, cpu: &Cpu, reading: &Reading, edge: Edge) -> Option<u64> {
    let now = counter::read_softirq(m, cpu, reading, edge);
    if now.is_none() {
        lose(m, cpu, Layer::Soft, Loss::Interrupted, soft_row::context(cpu));
    }
    now
}

/// Stores the frame's own cost in its `end`, and returns the clock.
#[inline(always)]
fn measure<M: Machine>(m: M, cpu: &Cpu) -> Option<u64> {
    let own = &cpu.task.soft.end;
    let now = read(m, cpu, own, Edge::End)?;
    own.since(m, &cpu.task.soft.start);
    if m.threads() != 0 {
        cpu.soft_total.absorb(m, own);
    }
    Some(now)
}

/// Adds the measured cost to its row. If the run's tasklets were counted as calls, the run is no
/// call itself, and its dispatch time goes to `other_time`.
#[inline(always)]
fn count<M: Machine>(m: M, cpu: &Cpu, end: u64) {
    let frame = &cpu.task.soft;
    let has_parts = m.parts() != 0 || scope::in_tasklet_run(m, cpu);
    let (own, scope) = (&frame.end, if has_parts { scope::get(m, cpu, SOFT_SCOPE) } else { None });
    if let Some(scope) = scope {
        own.since(m, &scope.sum);
    }
    let id = soft_row::find(m, cpu, &cpu.soft_pool, 0, &own.time, &frame.chosen_row);
    let Some(row) = m.row(id) else { return };
    if m.tasklet_calls() != 0
        && let Some(scope) = scope
        && scope.ended.is_set()
    {
        return row.update(
            #[inline(always)]
            || {
                row.other_time.add(own.time.get());
                row.add_counts(m, own);
                row.add_children(&scope.rest);
            },
        );
    }
    let (time, entered) = (own.time.get(), &frame.entered);
    Call { layer: Layer::Soft, id, row, time, own, entered, end, thread: None, scope }.finish(
        m,
        cpu,
        #[inline(always)]
        || {
            if m.current_is_ksoftirqd(cpu) {
                row.ksoftirqd_calls.add(1);
            }
            row.add_counts(m, own);
        },
    );
    // By the same clock as in `soft_time`.
    cold::gauge(m, cpu, Way::Softirq, row, end.wrapping_sub(cpu.hard_total.time.get()));
}
