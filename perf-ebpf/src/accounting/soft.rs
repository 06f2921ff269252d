//! Softirqs and their tasklets. `handle_softirqs` fires their tracepoints with interrupts on, so
//! these programs can be interrupted, and on `PREEMPT_RT` preempted.

use super::call::Call;
use super::reading::Edge;
use super::{ATTEMPTS, cause, lose, rows, scope, victim_counts};
use crate::fingerprint::Fingerprint;
use crate::layout::{
    Beginning, Cpu, Kind, Layer, Loss, MAX_CAUSES, NO_ROW, Pool, Reading, SOFT_SCOPE, Workspace,
    mode,
};
use crate::word::opaque;
use crate::{Machine, Word};

#[inline(always)]
pub fn enter<M: Machine>(m: M, cpu: &Cpu, softirq: u32) {
    let frame = &cpu.task.soft;
    if frame.open.is_set() {
        lose(m, cpu, Layer::Soft, Loss::Unpaired, Kind::Softirq.context(softirq));
    }
    // Open the frame first, so that a hardirq or a task switch from here on sees the softirq.
    frame.open.set(u64::from(softirq) + 1);
    scope::open(m, cpu, SOFT_SCOPE, || cpu.task.call.action.is_set());
    if m.by_function() != 0 {
        frame.had_tasklet.set(0);
    }
    let raised_at = cause::take_raises(m, cpu, softirq);
    if m.softirqs() >> (softirq & 63) & 1 != 0 && victim_counts(m, cpu) {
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
    let Some(now) = read(m, cpu, &frame.start, Edge::Start) else {
        frame.mode.set(mode::TRACKED);
        return;
    };
    if m.trace() != 0 {
        frame.beginning.at.set(now);
    }
    if m.latency() != 0 {
        frame.beginning.note_wait(raised_at, now);
    }
}

#[inline(always)]
pub fn exit<M: Machine>(m: M, cpu: &Cpu, softirq: u32) {
    let frame = &cpu.task.soft;
    if frame.open.get() != u64::from(softirq) + 1 {
        lose(m, cpu, Layer::Soft, Loss::Unpaired, Kind::Softirq.context(softirq));
    } else if m.sampling() == 0 && frame.mode.get() != mode::TRACKED {
        scope::close(m, cpu, SOFT_SCOPE);
        alone(
            m,
            cpu,
            0,
            #[inline(always)]
            || {
                if let Some(end) = measure(m, cpu, &frame.start)
                    && frame.mode.get() == mode::COUNTED
                {
                    let is_call = m.by_function() == 0 || !frame.had_tasklet.is_set();
                    count(m, cpu, 0, is_call.then_some(&frame.beginning), end);
                }
            },
        );
    }
    frame.open.set(0);
}

#[inline(always)]
pub fn enter_tasklet<M: Machine>(m: M, cpu: &Cpu) {
    let frame = &cpu.task.soft;
    frame.in_tasklet.set(0);
    if frame.open.is_set()
        && frame.mode.get() == mode::COUNTED
        && let Some(now) = read(m, cpu, &frame.tasklet_start, Edge::Start)
    {
        frame.tasklet_beginning.at.set(now);
        let latency = if frame.had_tasklet.is_set() { 0 } else { frame.beginning.latency.get() };
        frame.tasklet_beginning.latency.set(latency);
        frame.in_tasklet.set(1);
    }
}

#[inline(always)]
pub fn exit_tasklet<M: Machine>(m: M, cpu: &Cpu, function: u64) {
    let frame = &cpu.task.soft;
    if frame.open.is_set() && frame.in_tasklet.is_set() {
        alone(
            m,
            cpu,
            1,
            #[inline(always)]
            || {
                if let Some(end) = measure(m, cpu, &frame.tasklet_start) {
                    // Move the softirq's start forward by the tasklet's cost, so that it is not
                    // counted twice.
                    frame.start.absorb(m, &frame.end);
                    frame.start.add_unread(m, &frame.end);
                    count(m, cpu, function, Some(&frame.tasklet_beginning), end);
                    frame.had_tasklet.set(1);
                }
            },
        );
    }
    frame.in_tasklet.set(0);
}

/// Runs `write` unless the other exit program is in the middle of its own.
///
/// The softirq and tasklet exit programs write the same totals and pool. On `PREEMPT_RT` one can be
/// preempted half-way, and the other then counts its call as lost. Two runs of the same program
/// never overlap: `__bpf_trace_run` either disables preemption or skips the second run.
#[inline(always)]
fn alone<M: Machine>(m: M, cpu: &Cpu, program: usize, write: impl FnOnce()) {
    let can_meet = m.preemptible_softirqs() & m.by_function() != 0;
    if can_meet {
        cpu.soft_writers[program].set(1);
    }
    if can_meet && cpu.soft_writers[1 - program].is_set() {
        lose(m, cpu, Layer::Soft, Loss::Interrupted, context(cpu));
    } else {
        write();
    }
    if can_meet {
        cpu.soft_writers[program].set(0);
    }
}

#[inline(always)]
fn read<M: Machine>(m: M, cpu: &Cpu, reading: &Reading, edge: Edge) -> Option<u64> {
    let now = try_read(m, cpu, reading, edge);
    if now.is_none() {
        lose(m, cpu, Layer::Soft, Loss::Interrupted, context(cpu));
    }
    now
}

/// Takes a reading, again if a hardirq or a task switch interrupted it, and returns the clock.
#[inline(always)]
pub(super) fn try_read<M: Machine>(m: M, cpu: &Cpu, reading: &Reading, edge: Edge) -> Option<u64> {
    for _ in 0..opaque(ATTEMPTS) {
        let interruptions = cpu.hard_total.nested.get();
        let now = reading.take(m, cpu, edge);
        if m.preemptible_softirqs() != 0 {
            reading.sub(m, &cpu.task.soft.away);
        }
        if cpu.hard_total.nested.get() == interruptions {
            return Some(now);
        }
    }
    None
}

/// Stores the frame's own cost in its `end`, and returns the clock.
#[inline(always)]
fn measure<M: Machine>(m: M, cpu: &Cpu, start: &Reading) -> Option<u64> {
    let own = &cpu.task.soft.end;
    let now = read(m, cpu, own, Edge::End)?;
    own.since(m, start);
    if m.threads() != 0 {
        cpu.soft_total.absorb(m, own);
    }
    Some(now)
}

#[inline(always)]
fn context(cpu: &Cpu) -> u64 {
    Kind::Softirq.context(cpu.task.soft.open.get().wrapping_sub(1) as u32)
}

/// Adds the measured cost to its row: as a call if `beginning` is given, otherwise as `other_time`.
#[inline(always)]
fn count<M: Machine>(m: M, cpu: &Cpu, function: u64, beginning: Option<&Beginning>, end: u64) {
    let (own, pool) = (&cpu.task.soft.end, &cpu.soft_pool);
    let scope = if m.parts() == 0 { None } else { scope::at(m, cpu, SOFT_SCOPE) };
    if let Some(scope) = scope {
        own.since(m, &scope.sum);
    }
    let id = if m.by_cause() == 0 {
        row_for(m, cpu, pool, 0, function)
    } else {
        row_in_turn(m, cpu, pool, function, &own.time, &cpu.task.soft.chosen_row)
    };
    let Some(row) = m.row(id) else { return };
    let Some(beginning) = beginning else {
        return row.update(
            #[inline(always)]
            || {
                row.other_time.add(own.time.get());
                row.add_counts(m, own);
            },
        );
    };
    let time = own.time.get();
    Call { layer: Layer::Soft, id, row, time, own, beginning, end, thread: None, scope }.finish(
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
}

/// A row that names the running softirq, for the part whose cost is in `workspace`.
#[inline(always)]
pub(super) fn row_for_part<M: Machine>(m: M, cpu: &Cpu, workspace: &Workspace) -> u64 {
    let Workspace { pool, own, chosen_row, .. } = workspace;
    if m.by_cause() == 0 {
        row_for(m, cpu, pool, 0, 0)
    } else {
        row_in_turn(m, cpu, pool, 0, &own.time, chosen_row)
    }
}

/// Picks the row for a softirq run that several causes raised.
///
/// A call can't be divided between rows. So each cause's `owed` grows by an equal share of the
/// run's time, and the row that is owed most gets the whole run. Over many runs, each row's time
/// approaches the sum of its shares.
#[inline(always)]
fn row_in_turn<M: Machine>(
    m: M,
    cpu: &Cpu,
    pool: &Pool,
    function: u64,
    time: &Word,
    chosen_row: &Word,
) -> u64 {
    let frame = &cpu.task.soft;
    let causes = || frame.cause_count.get().max(1);
    let share = || time.get() / causes();
    chosen_row.set(NO_ROW);
    for cause in 0..opaque(MAX_CAUSES as u64) {
        if cause >= causes() {
            break;
        }
        let id = row_for(m, cpu, pool, cause as usize, function);
        let Some(row) = m.row(id) else { break };
        // `update` changes the row's version, so the next cause can't reuse this row.
        row.update(|| row.owed.add(share()));
        let owed = row.owed.get() as i64;
        if m.row(chosen_row.get()).is_none_or(|chosen| owed > chosen.owed.get() as i64) {
            chosen_row.set(id);
        }
    }
    if let Some(chosen) = m.row(chosen_row.get()) {
        chosen.owed.sub(share() * causes());
    }
    chosen_row.get()
}

#[inline(always)]
fn row_for<M: Machine>(m: M, cpu: &Cpu, pool: &Pool, cause: usize, function: u64) -> u64 {
    if m.split() == 0 {
        return cpu.softirq_rows.get() + cpu.task.soft.open.get() - 1;
    }
    let key = &pool.key;
    key.begin(m, context(cpu));
    key.function.set(function);
    if m.by_cause() != 0 {
        key.cause.set(cpu.task.soft.causes[cause % MAX_CAUSES].get());
    }
    rows::find_in(m, cpu, pool, Layer::Soft, Fingerprint::of(key.context.get()))
}
