//! Finding a context's row, or claiming one for it.

use super::lose;
use crate::Machine;
use crate::fingerprint::Fingerprint;
use crate::layout::{Cpu, IndexEntry, Key, Layer, Loss, NO_ROW, OFFERS, Pool, REUSE, RowRange};
use crate::word::{element, opaque};

/// The index is at most half full, where a longer run of collisions is very rare.
const PROBES: u64 = 24;
/// How many of the rows that user space offers for reuse one claim tries. An offer is no longer
/// valid if its row has changed since.
const OFFERS_TRIED: u64 = 8;

/// The row for the pool's key, split by victim, cause and function as the run asks.
/// The caller has set the key's cause, function and sender.
#[inline(always)]
pub(super) fn find<M: Machine>(m: M, cpu: &Cpu, layer: Layer, whole: Fingerprint) -> u64 {
    let pool = if matches!(layer, Layer::Soft) { &cpu.soft_pool } else { &cpu.hard_pool };
    find_in(m, cpu, pool, layer, whole)
}

#[inline(always)]
pub(super) fn find_in<M: Machine>(
    m: M,
    cpu: &Cpu,
    pool: &Pool,
    layer: Layer,
    whole: Fingerprint,
) -> u64 {
    let key = &pool.key;
    if m.split() != 0 {
        let mut print = whole.and(key.cause.get()).and(key.function.get());
        if m.by_victim() != 0 {
            m.describe_current(&key.victim);
            print = print.and_process(&key.victim);
        }
        if m.by_cgroup() != 0 {
            key.cgroup.set(m.current_cgroup());
            print = print.and(key.cgroup.get());
        }
        if m.by_cause() != 0 {
            print = print.and(key.sender_cpu.get()).and_process(&key.sender);
        }
        key.split.set(1);
        let row = find_or_claim(m, cpu, pool, &pool.split, print.value(), || {});
        if row != NO_ROW {
            return row;
        }
        key.split.set(0);
        lose(m, cpu, layer, Loss::Split, key.context.get());
    }
    if matches!(layer, Layer::Soft) {
        return cpu.softirq_rows.get() + u64::from(key.context.get() as u32);
    }
    find_or_claim(m, cpu, pool, &pool.whole, whole.value(), || {})
}

#[inline(always)]
fn position(pool: &Pool, fingerprint: u64, probe: u64) -> u64 {
    pool.index_start.get() + (fingerprint.wrapping_add(probe) & pool.index_mask.get())
}

/// `complete_key` fills in what only a new row needs.
#[inline(always)]
pub(super) fn find_or_claim<M: Machine>(
    m: M,
    cpu: &Cpu,
    pool: &Pool,
    range: &RowRange,
    fingerprint: u64,
    complete_key: impl FnOnce(),
) -> u64 {
    for probe in 0..opaque(PROBES) {
        let Some(entry) = m.index_entry(position(pool, fingerprint, probe)) else { break };
        match entry.fingerprint.get() {
            found if found == fingerprint => return entry.row.get(),
            IndexEntry::UNUSED => break,
            _ => {}
        }
    }
    complete_key();
    claim(m, cpu, pool, range, fingerprint)
}

#[inline(never)]
fn claim<M: Machine>(m: M, cpu: &Cpu, pool: &Pool, range: &RowRange, fingerprint: u64) -> u64 {
    let Some(position) = vacancy(m, pool, fingerprint) else { return NO_ROW };
    let mut id = range.next_row.get();
    if id < range.limit.get() {
        range.next_row.set(id + 1);
    } else {
        id = take_offer(m, cpu, range);
    }
    let (Some(row), Some(entry)) = (m.row(id), m.index_entry(position)) else { return NO_ROW };
    row.assign(id, &pool.key);
    row.position.set(position);
    row.ignored.set(0);
    row.deficit.set(0);
    // Change the version, so that the same offer can't be taken twice.
    row.version.add(2);
    entry.row.set(id);
    entry.fingerprint.set(fingerprint);
    id
}

#[inline(always)]
fn vacancy<M: Machine>(m: M, pool: &Pool, fingerprint: u64) -> Option<u64> {
    for probe in 0..opaque(PROBES) {
        let position = position(pool, fingerprint, probe);
        if m.index_entry(position)?.fingerprint.get() <= IndexEntry::FREED {
            return Some(position);
        }
    }
    None
}

/// Takes a row that user space has offered for reuse, removes it from the index, and returns its
/// new id.
#[inline(always)]
fn take_offer<M: Machine>(m: M, cpu: &Cpu, range: &RowRange) -> u64 {
    for _ in 0..opaque(OFFERS_TRIED) {
        let cursor = range.cursor.get();
        let Some(offer) = element(&range.offers, cursor % OFFERS as u64) else { break };
        let offer = offer.get();
        let Some(row) = m.row(offer) else { break };
        range.cursor.set(cursor + 1);
        let id = row.id.get();
        if RowRange::offer(id, row.version.get()) == offer
            && !may_be_running(cpu, id)
            && let Some(entry) = m.index_entry(row.position.get())
        {
            entry.fingerprint.set(IndexEntry::FREED);
            cpu.forget_cached(row);
            return id.wrapping_add(REUSE);
        }
    }
    NO_ROW
}

/// Whether a call in progress may use this row. It writes the row only when it ends, so until then
/// the row looks idle to user space.
#[inline(always)]
fn may_be_running(cpu: &Cpu, id: u64) -> bool {
    cpu.task.call.row.get() == id || cpu.hard.iter().any(|frame| frame.row.get() == id)
}

impl Key {
    /// Starts a key that has no cause, function or sender.
    #[inline(always)]
    pub(super) fn begin<M: Machine>(&self, m: M, context: u64) {
        self.context.set(context);
        if m.split() != 0 {
            self.cause.set(0);
            self.function.set(0);
        }
        if m.by_cause() != 0 {
            self.sender_cpu.set(0);
            self.sender.pid.set(0);
            self.sender.comm[0].set(0);
            self.sender.comm[1].set(0);
        }
    }
}
