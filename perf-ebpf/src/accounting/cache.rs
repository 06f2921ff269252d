//! Remembers each handler's row from one call to the next.
//!
//! An entry is valid while the line, the action's index, its `dev_id` and its name are unchanged;
//! those make up a row's key. The name is compared at every counted call, because a reloaded driver
//! often gets the same addresses.

use crate::layout::{CACHED_NAME_WORDS, CACHED_ROWS, CachedRow, Cpu, IGNORED, Layer, Loss, Row};
use crate::word::opaque;
use crate::{Handler, Machine};

/// What each action of a line adds to [`CachedRow::place`]. The upper 32 bits count the actions.
/// The 13 in the lower bits keeps them from sharing cache entries with neighbouring lines.
pub(super) const NEXT_ACTION: u64 = (1 << 32) + 13;
/// For a handler that is not selected, comparing the name is most of the probe's cost. So after
/// this many calls within one tick, only one call in this many compares it, until the next tick.
const FLOOD: u64 = 16;
/// The greatest [`CachedRow::name_end`]. As a mask, it bounds that offset for the verifier.
const LAST_WORD: u64 = 8 * (CACHED_NAME_WORDS as u64 - 1);

/// Whether the run uses the cache. A split row depends on more than the handler, and a sampler
/// needs the rows of handlers that are not selected, so those runs don't.
#[inline(always)]
pub(super) fn is_used<M: Machine>(m: M) -> bool {
    m.split() | m.sampling() == 0
}

/// Unpacks a [`CachedRow::place`] into the line and the action's index on it.
#[inline(always)]
pub(super) fn line_and_index(place: u64) -> (u32, u64) {
    let actions = place >> 32;
    ((place - actions * NEXT_ACTION) as u32, actions - 1)
}

#[inline(always)]
fn position(place: u64) -> u64 {
    place % CACHED_ROWS as u64
}

#[inline(always)]
fn entry(cpu: &Cpu, place: u64) -> &CachedRow {
    &cpu.row_cache[position(place) as usize]
}

#[inline(always)]
pub(super) fn vector_row(cpu: &Cpu, vector: u64) -> Option<u64> {
    let entry = entry(cpu, vector);
    (entry.place.get() == vector).then(|| entry.row.get())
}

pub(super) enum Cached {
    Row(u64),
    /// The handler is not selected and interrupts nothing, so there is nothing to measure.
    LeftOut,
    Unknown,
}

#[inline(always)]
pub(super) fn handler_row<M: Machine>(
    m: M,
    cpu: &Cpu,
    place: u64,
    handler: impl Handler,
    is_nested: impl Fn() -> bool,
) -> Cached {
    let entry = entry(cpu, place);
    if entry.place.get() != place || entry.dev_id.get() != handler.dev_id() {
        return Cached::Unknown;
    }
    let row = entry.row.get();
    if row & IGNORED == 0 || is_nested() {
        let is_same = has_name(m, cpu, entry, handler.name());
        return if is_same { Cached::Row(row & !IGNORED) } else { Cached::Unknown };
    }
    let tick = m.tick();
    if entry.tick.get() != tick {
        entry.tick.set(tick);
        entry.checks.set(0);
    } else if let Some(skips) = entry.skips.get().checked_sub(1) {
        entry.skips.set(skips);
        return Cached::LeftOut;
    }
    if !has_name(m, cpu, entry, handler.name()) {
        if entry.checks.get() >= FLOOD {
            // The handler was replaced while checks were being skipped. The skipped calls may be
            // the new handler's, so count them as lost.
            cpu.lost[Layer::Hard as usize][Loss::Unpaired as usize].add(FLOOD - 1);
        }
        entry.checks.set(0);
        entry.skips.set(0);
        return Cached::Unknown;
    }
    entry.checks.add(1);
    entry.skips.set(if entry.checks.get() >= FLOOD { FLOOD - 1 } else { 0 });
    Cached::LeftOut
}

#[inline(always)]
fn has_name<M: Machine>(m: M, cpu: &Cpu, entry: &CachedRow, address: u64) -> bool {
    m.read_name_words(cpu, address, (entry.name_end.get() & LAST_WORD) + 8);
    let name_end = entry.name_end.get();
    for word in 0..CACHED_NAME_WORDS {
        if cpu.name[word].get() != entry.name[word].get() {
            return false;
        }
        if opaque(name_end) == 8 * word as u64 {
            break;
        }
    }
    true
}

/// Remembers the row that was just looked up for the pool's key. A handler passes the address and
/// the length of its name.
#[inline(always)]
pub(super) fn remember<M: Machine>(
    m: M,
    cpu: &Cpu,
    place: u64,
    row: &Row,
    found: u64,
    name: Option<(u64, u64)>,
) {
    let entry = entry(cpu, place);
    if let Some((address, length)) = name {
        let name_end = opaque(length) & LAST_WORD;
        if length >= LAST_WORD + 8 || !m.read_name_words(cpu, address, name_end + 8) {
            return;
        }
        entry.name_end.set(name_end);
        entry.dev_id.set(cpu.hard_pool.key.dev_id.get());
        for word in 0..CACHED_NAME_WORDS {
            entry.name[word].set(cpu.name[word].get());
        }
    }
    entry.place.set(place);
    entry.checks.set(0);
    entry.skips.set(0);
    entry.row.set(found);
    row.cache_entry.set(position(place));
}
