//! Finding a context's row, and adding to it.

use super::lose;
use super::reading::{each_slot, time_slots};
use crate::layout::{
    Beginning, Cpu, Distribution, Extra, Key, Layer, Loss, NO_ROW, Pool, Process, Reading, Row,
};
use crate::word::opaque;
use crate::{Machine, Word, histogram};

/// The index is at most half full, where a longer run of collisions is very rare.
const PROBES: u64 = 24;

/// A 64-bit hash that stands for a whole key.
#[derive(Clone, Copy)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    #[inline(always)]
    pub(super) fn of(value: u64) -> Self {
        Self(0x243f_6a88_85a3_08d3).and(value)
    }

    #[inline(always)]
    pub(super) fn and(self, value: u64) -> Self {
        let mixed = (self.0 ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(mixed ^ mixed >> 29)
    }

    #[inline(always)]
    pub(super) fn and_process(self, process: &Process) -> Self {
        self.and(process.pid.get()).and(process.comm[0].get()).and(process.comm[1].get())
    }

    /// The name is part of it: a driver that is loaded again often gets the same addresses.
    #[inline(always)]
    pub(super) fn and_action(self, key: &Key) -> Self {
        let mut print = self.and(key.dev_id.get());
        for word in &key.name {
            print = print.and(word.get());
        }
        print
    }

    /// Never 0, which marks a free entry.
    #[inline(always)]
    pub(super) fn value(self) -> u64 {
        self.0 | 1 << 63
    }
}

/// The row for the pool's key, split by victim, cause and function as the run asks.
/// The caller has set the key's cause, function and sender.
#[inline(always)]
pub(super) fn find<M: Machine>(m: M, cpu: &Cpu, layer: Layer, whole: Fingerprint) -> u64 {
    let pool = if matches!(layer, Layer::Soft) { &cpu.soft_pool } else { &cpu.hard_pool };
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
        let row = find_or_claim(m, pool, print.value(), &pool.split_limit);
        if row != NO_ROW {
            return row;
        }
        key.split.set(0);
        lose(m, cpu, layer, Loss::Split, key.context.get());
    }
    if matches!(layer, Layer::Soft) {
        return cpu.softirq_rows.get() + u64::from(key.context.get() as u32);
    }
    find_or_claim(m, pool, whole.value(), &pool.limit)
}

#[inline(always)]
fn find_or_claim<M: Machine>(m: M, pool: &Pool, fingerprint: u64, limit: &Word) -> u64 {
    for probe in 0..opaque(PROBES) {
        let position =
            pool.index_start.get() + (fingerprint.wrapping_add(probe) & pool.index_mask.get());
        let Some(entry) = m.index_entry(position) else { break };
        match entry.fingerprint.get() {
            found if found == fingerprint => return entry.row.get(),
            0 => {
                let row = claim(m, pool, limit);
                if row != NO_ROW {
                    entry.row.set(row);
                    entry.fingerprint.set(fingerprint);
                }
                return row;
            }
            _ => {}
        }
    }
    NO_ROW
}

#[inline(never)]
fn claim<M: Machine>(m: M, pool: &Pool, limit: &Word) -> u64 {
    let id = pool.next_row.get();
    let Some(row) = m.row(id).filter(|_| id < limit.get()) else { return NO_ROW };
    pool.next_row.set(id + 1);
    let (to, from) = (&row.key, &pool.key);
    let copy = |to: &Word, from: &Word| to.set(from.get());
    copy(&to.index, &from.index);
    copy(&to.dev_id, &from.dev_id);
    copy(&to.handler, &from.handler);
    copy(&to.thread_flags, &from.thread_flags);
    for word in 0..to.name.len() {
        copy(&to.name[word], &from.name[word]);
    }
    copy(&to.split, &from.split);
    to.victim.copy_from(&from.victim);
    copy(&to.cgroup, &from.cgroup);
    copy(&to.cause, &from.cause);
    copy(&to.function, &from.function);
    copy(&to.sender_cpu, &from.sender_cpu);
    to.sender.copy_from(&from.sender);
    copy(&to.context, &from.context);
    id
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

impl Row {
    /// Adds the part of `own` that `share` takes of each value.
    #[inline(always)]
    pub(super) fn add_share<M: Machine>(&self, m: M, own: &Reading, share: impl Fn(u64) -> u64) {
        self.time.add(share(own.time.get()));
        self.nested.add(share(own.nested.get()));
        each_slot(m, |slot| self.counts[slot].add(share(own.slots[slot].get())));
        if m.events() != 0 && own.unread.is_set() {
            for event in 0..m.events() as usize {
                if let Some(failures) = self.counts.get(m.slots() as usize + event) {
                    failures.add(own.unread.get() >> (event & 63) & 1);
                }
            }
        }
    }
}

impl Distribution {
    #[inline(always)]
    fn add(&self, value: u64) {
        self.sum.add(value);
        if value > self.max.get() {
            self.max.set(value);
        }
        self.buckets[histogram::bucket(value)].add(1);
    }
}

/// A call that has ended, and whose sums are in its row.
pub(super) struct Call<'a> {
    pub(super) layer: Layer,
    pub(super) id: u64,
    pub(super) row: &'a Row,
    pub(super) own: &'a Reading,
    pub(super) beginning: &'a Beginning,
    pub(super) end: u64,
    /// A thread's victim and number of slices. Any other context has the current task, and one.
    pub(super) thread: Option<(&'a Process, u64)>,
}

impl Call<'_> {
    /// Adds the call to the row's distributions and to the trace.
    #[inline(always)]
    pub(super) fn finish<M: Machine>(&self, m: M, cpu: &Cpu) {
        self.row.durations.add(self.own.time.get());
        if m.latency() != 0
            && let Some(latency) = self.beginning.latency.get().checked_sub(1)
            && let Some(latencies) = m.distribution(self.id, Extra::Latency)
        {
            latencies.add(latency);
        }
        if let Some(event) = (m.histogram_event() as usize).checked_sub(1)
            && let Some(count) = self.whole_count(m, event)
            && let Some(counts) = m.distribution(self.id, Extra::Event)
        {
            counts.add(count);
        }
        if m.trace() != 0 && self.own.time.get() >= cpu.trace_threshold.get() {
            self.trace(m, cpu);
        }
    }

    /// The event's count, if its counter ran throughout the call.
    #[inline(always)]
    fn whole_count<M: Machine>(&self, m: M, event: usize) -> Option<u64> {
        let slot = |slot: usize| self.own.slots.get(slot).map(Word::get);
        let [enabled, running] = time_slots(m, event);
        let interrupted = event < m.timed_events() as usize && slot(enabled) != slot(running);
        if interrupted || self.own.unread.get() >> (event & 63) & 1 != 0 {
            None
        } else {
            slot(event)
        }
    }

    #[inline(always)]
    fn trace<M: Machine>(&self, m: M, cpu: &Cpu) {
        let traced = m.trace_call(|record| {
            record.row.set(self.id);
            record.cpu.set(cpu.measured.get() - 1);
            record.start.set(self.beginning.at.get());
            record.end.set(self.end);
            record.latency.set(self.beginning.latency.get());
            record.windows.set(self.thread.map_or(1, |(_, slices)| slices));
            match self.thread {
                Some((victim, _)) => record.victim.copy_from(victim),
                None => m.describe_current(&record.victim),
            }
            record.own.copy_from(m, self.own);
        });
        if !traced {
            lose(m, cpu, self.layer, Loss::Record, self.row.key.context.get());
        }
    }
}
