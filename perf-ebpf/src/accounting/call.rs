//! Adding what was measured to a row.

use super::lose;
use super::reading::{each_slot, time_slots};
use crate::layout::{
    CallRecord, Cpu, Distribution, EntryTime, Extra, Layer, Level, Loss, Process, Reading, Row,
    Scope,
};
use crate::word::element;
use crate::{Machine, Word, histogram};

impl Row {
    /// Changes the totals as under a seqcount: `version` is odd meanwhile, so a reader can retry.
    #[inline(always)]
    pub(super) fn update(&self, change: impl FnOnce()) {
        let changing = self.version.get() + 1;
        self.version.set(changing);
        change();
        self.version.set(crate::word::opaque(changing) + 1);
    }

    /// Adds all of `own` but its time.
    #[inline(always)]
    pub(super) fn add_counts<M: Machine>(&self, m: M, own: &Reading) {
        self.nested.add(own.nested.get());
        self.add_events(m, own);
    }

    #[inline(always)]
    pub(super) fn add_children(&self, level: &Level) {
        for (sum, children) in self.children.iter().zip(&level.children) {
            sum.add(children.get());
        }
    }

    #[inline(always)]
    pub(super) fn add_events<M: Machine>(&self, m: M, own: &Reading) {
        each_slot(m, |slot| self.counts[slot].add(own.slots[slot].get()));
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
    pub fn add(&self, value: u64) {
        self.sum.add(value);
        if value > self.max.get() {
            self.max.set(value);
        }
        self.buckets[histogram::bucket(value)].add(1);
    }
}

/// A call that has ended.
pub(super) struct Call<'a> {
    pub(super) layer: Layer,
    pub(super) id: u64,
    pub(super) row: &'a Row,
    /// The call's own time. `own.time` may be stale unless the run traces.
    pub(super) time: u64,
    pub(super) own: &'a Reading,
    pub(super) entered: &'a EntryTime,
    pub(super) end: u64,
    /// For a thread, its victim and its number of slices. For any other context, the victim is the
    /// current task and there is one slice.
    pub(super) thread: Option<(&'a Process, u64)>,
    /// Its parts, which `time` and `own` leave out.
    pub(super) scope: Option<&'a Scope>,
}

impl Call<'_> {
    /// Adds the call to the row's distributions and to the trace. `add_counts` adds the rest.
    #[inline(always)]
    pub(super) fn finish<M: Machine>(&self, m: M, cpu: &Cpu, add_counts: impl FnOnce()) {
        self.add(m, add_counts);
        if m.trace() != 0 {
            self.trace(m, cpu);
        }
    }

    #[inline(always)]
    pub(super) fn add<M: Machine>(&self, m: M, add_counts: impl FnOnce()) {
        self.row.update(
            #[inline(always)]
            || {
                add_counts();
                if let Some(scope) = self.scope {
                    self.row.add_children(&scope.rest);
                }
                self.add_to_distributions(m);
            },
        );
    }

    #[inline(always)]
    fn add_to_distributions<M: Machine>(&self, m: M) {
        let mut duration = self.time;
        if m.whole_calls() != 0
            && let Some(scope) = self.scope
        {
            // The row's total stays without the parts, which have rows of their own.
            let parts = scope.parts_time();
            self.row.other_time.sub(parts);
            duration = duration.wrapping_add(parts);
        }
        self.row.durations.add(duration);
        if m.latency() != 0
            && let Some(latency) = self.entered.latency.get().checked_sub(1)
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

    /// Adds the call to one of the window's rings, with the `details` of a [`WindowRecord`](crate::layout::WindowRecord).
    #[inline(always)]
    pub(super) fn add_to_window<M: Machine>(
        &self,
        m: M,
        cpu: &Cpu,
        ring: usize,
        details: [u64; 4],
    ) {
        let Some(ring) = m.window_of(cpu).and_then(|window| element(&window.rings, ring as u64))
        else {
            return;
        };
        ring.push(
            |index| m.window_record(index),
            0,
            #[inline(always)]
            |record| {
                record.what.set(self.id);
                record.start.set(self.entered.at.get());
                record.end.set(self.end);
                record.details.iter().zip(details).for_each(|(word, value)| word.set(value));
            },
        );
    }

    /// A trace has whole calls, with their parts.
    #[inline(always)]
    pub(super) fn trace<M: Machine>(&self, m: M, cpu: &Cpu) {
        let parts = self.scope.filter(|_| m.parts() != 0);
        let time = self.time.wrapping_add(parts.map_or(0, Scope::parts_time));
        if m.window() != 0 {
            let slices = self.thread.map_or(1, |(_, slices)| slices);
            let ended = parts.map_or(0, |scope| scope.ended.get());
            self.add_to_window(
                m,
                cpu,
                self.layer as usize,
                [time, self.own.nested.get(), slices, ended],
            );
        }
        if time < cpu.trace_threshold.get() {
            return;
        }
        let ring = &cpu.rings[self.layer as usize];
        if ring.is_full() {
            return lose(m, cpu, self.layer, Loss::Record, self.row.key.context.get());
        }
        ring.push(
            |index| m.call_record(index),
            CallRecord::slots(m.slots(), m.parts()),
            #[inline(always)]
            |record| {
                record.row.set(self.id);
                record.start.set(self.entered.at.get());
                record.end.set(self.end);
                record.latency.set(self.entered.latency.get());
                record.slices.set(self.thread.map_or(1, |(_, slices)| slices));
                match self.thread {
                    Some((victim, _)) => record.victim.copy_from(victim),
                    None => m.describe_current(&record.victim),
                }
                record.own.copy_from(m, self.own);
                if m.parts() != 0
                    && let Some([ended, longest, longest_time]) = record.part_slots(m.slots())
                {
                    ended.set(0);
                    let Some(scope) = parts else { return };
                    record.own.add(m, &scope.sum);
                    record.own.time.sub(scope.between_pieces.get());
                    ended.set(scope.ended.get());
                    longest.set(scope.longest[0].get());
                    longest_time.set(scope.longest[1].get());
                }
            },
        );
    }
}
