//! Finding the row of the running softirq.

use super::rows;
use crate::fingerprint::Fingerprint;
use crate::layout::{Cpu, Kind, Layer, MAX_CAUSES, NO_ROW, Pool};
use crate::word::opaque;
use crate::{Machine, Word};

#[inline(always)]
pub(super) fn context(cpu: &Cpu) -> u64 {
    Kind::Softirq.context(cpu.task.soft.open.get().wrapping_sub(1) as u32)
}

/// The row for a run, or a part of one, that took `time`. `function` is a tasklet's, or 0.
#[inline(always)]
pub(super) fn find<M: Machine>(
    m: M,
    cpu: &Cpu,
    pool: &Pool,
    function: u64,
    time: &Word,
    chosen_row: &Word,
) -> u64 {
    if m.by_cause() == 0 {
        row_for(m, cpu, pool, 0, function)
    } else {
        row_in_turn(m, cpu, pool, function, time, chosen_row)
    }
}

/// Picks the row for a softirq run that several causes raised.
///
/// A call can't be divided between rows. So each cause's `deficit` grows by an equal share of the
/// run's time, and the row with the largest one gets the whole run. Over many runs, each row's time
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
        row.update(|| row.deficit.add(share()));
        let deficit = row.deficit.get() as i64;
        if m.row(chosen_row.get()).is_none_or(|chosen| deficit > chosen.deficit.get() as i64) {
            chosen_row.set(id);
        }
    }
    if let Some(chosen) = m.row(chosen_row.get()) {
        chosen.deficit.sub(share() * causes());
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
