//! Taking readings, and arithmetic on them. All of it wraps: only differences have a meaning.

use crate::layout::{Cpu, MAX_SLOTS, Reading, Row};
use crate::settings::tier;
use crate::{Machine, Word};

/// Which end of a frame a reading marks. The clock is read last at the start and first at the end,
/// so that reading the counters adds nothing to the frame's time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edge {
    Start,
    End,
}

/// Calls `visit` for each slot that the run uses.
#[inline(always)]
pub(super) fn each_slot<M: Machine>(m: M, mut visit: impl FnMut(usize)) {
    for slot in 0..(m.slots() as usize).min(MAX_SLOTS) {
        visit(slot);
    }
}

/// The slots of a timed event's enabled and running times.
#[inline(always)]
pub(super) fn time_slots<M: Machine>(m: M, event: usize) -> [usize; 2] {
    let first = m.events() as usize + 2 * event;
    [first, first + 1]
}

impl Reading {
    /// Reads `counter - hard_total` into `self`, and returns the clock.
    #[inline(always)]
    pub(super) fn take<M: Machine>(&self, m: M, cpu: &Cpu, edge: Edge) -> u64 {
        let mut now = 0;
        if edge == Edge::End {
            now = m.clock();
        }
        // Before the events, so that the cache misses on these lines are not counted in the frame.
        self.nested.set(cpu.hard_total.nested.get().wrapping_neg());
        if m.events() != 0 {
            self.take_events(m, cpu);
        }
        if edge == Edge::Start {
            now = m.clock();
        }
        self.time.set(now.wrapping_sub(cpu.hard_total.time.get()));
        now
    }

    /// Fetches the line that an exit writes before it reads the events, so that it is no miss in the frame.
    #[inline(always)]
    pub(super) fn warm<M: Machine>(&self, m: M) {
        if m.events() != 0 {
            self.unread.get();
        }
    }

    /// Reads the events at the end of a hardirq frame, and returns the clock. `close` does the rest.
    ///
    /// The tier for one event returns its count too, and leaves `self` alone. See `close_one_event`.
    #[inline(always)]
    pub(super) fn take_end<M: Machine>(&self, m: M, cpu: &Cpu) -> (u64, Option<u64>) {
        let now = m.clock();
        if m.tier() == tier::ONE_EVENT {
            return (now, m.read_count(cpu.first_counter.get()));
        }
        if m.events() != 0 {
            self.take_events(m, cpu);
        }
        (now, None)
    }

    /// What `close` does for the events, in registers, for a hardirq frame that began at `self`.
    /// It returns the frame's own count. If either end could not be read, that is 0, and `row` counts a failure.
    #[inline(always)]
    pub(super) fn close_one_event(&self, cpu: &Cpu, count: Option<u64>, row: Option<&Row>) -> u64 {
        let Some(count) = count.filter(|_| self.unread.get() | cpu.dead_counters.get() == 0) else {
            core::hint::cold_path();
            if let Some(row) = row {
                row.counts[1].add(1);
            }
            return 0;
        };
        let (total, before) =
            (count.wrapping_sub(self.slots[0].get()), cpu.hard_total.slots[0].get());
        cpu.hard_total.slots[0].set(total);
        total.wrapping_sub(before)
    }

    /// Ends a hardirq frame: computes its own cost and adds that to `hard_total`.
    ///
    /// This is `since` followed by `absorb`, but faster, because the time and the number of nested
    /// probe pairs stay in registers. It returns those two, and stores them in `self` only for a
    /// trace.
    #[inline(always)]
    pub(super) fn close<M: Machine>(&self, m: M, cpu: &Cpu, start: &Self, now: u64) -> (u64, u64) {
        let total = &cpu.hard_total;
        if m.events() != 0 && m.tier() != tier::ONE_EVENT {
            each_slot(m, |slot| self.slots[slot].sub(start.slots[slot].get()));
            self.add_unread(m, start);
            if self.unread.is_set() {
                self.blank_unread(m);
            }
            each_slot(m, |slot| total.slots[slot].add(self.slots[slot].get()));
        }
        // `start` holds the clock at entry less the total at entry. So `now - start` is that total
        // plus the frame's whole duration, which is the new total.
        let (total_time, total_nested) = (now.wrapping_sub(start.time.get()), !start.nested.get());
        let time = total_time.wrapping_sub(total.time.get());
        let nested = total_nested.wrapping_sub(total.nested.get()).wrapping_add(1);
        total.time.set(total_time);
        total.nested.set(total_nested);
        if m.trace() != 0 {
            self.time.set(time);
            self.nested.set(nested);
        }
        (time, nested)
    }

    #[inline(always)]
    fn take_events<M: Machine>(&self, m: M, cpu: &Cpu) {
        let store = |slot: usize, value: u64| {
            if let (Some(word), Some(total)) =
                (self.slots.get(slot), cpu.hard_total.slots.get(slot))
            {
                word.set(value.wrapping_sub(total.get()));
            }
        };
        let fail = |event: u64| self.unread.set(self.unread.get() | 1 << (event & 63));
        self.unread.set(cpu.dead_counters.get());
        for event in 0..m.timed_events() {
            let Some([count, enabled, running]) = m.read_timed(cpu.first_counter.get() + event)
            else {
                fail(event);
                continue;
            };
            let [enabled_slot, running_slot] = time_slots(m, event as usize);
            store(event as usize, count);
            store(enabled_slot, enabled);
            store(running_slot, running);
        }
        for event in m.timed_events()..m.events() {
            match m.read_count(cpu.first_counter.get() + event) {
                Some(count) => store(event as usize, count),
                None => fail(event),
            }
        }
    }

    #[inline(always)]
    fn combine<M: Machine>(&self, m: M, other: &Self, apply: impl Fn(&Word, u64)) {
        apply(&self.time, other.time.get());
        apply(&self.nested, other.nested.get());
        each_slot(m, |slot| apply(&self.slots[slot], other.slots[slot].get()));
    }

    #[inline(always)]
    pub(super) fn add<M: Machine>(&self, m: M, other: &Self) {
        self.combine(m, other, Word::add);
    }

    #[inline(always)]
    pub(super) fn sub<M: Machine>(&self, m: M, other: &Self) {
        self.combine(m, other, Word::sub);
    }

    #[inline(always)]
    pub(super) fn copy_from<M: Machine>(&self, m: M, other: &Self) {
        self.combine(m, other, Word::set);
        self.unread.set(other.unread.get());
    }

    #[inline(always)]
    pub(super) fn clear<M: Machine>(&self, m: M) {
        self.combine(m, self, |word, _| word.set(0));
        self.unread.set(0);
    }

    /// Marks as unread here what is unread in `other`.
    #[inline(always)]
    pub(super) fn add_unread<M: Machine>(&self, m: M, other: &Self) {
        if m.events() != 0 {
            self.unread.set(self.unread.get() | other.unread.get());
        }
    }

    /// Turns an end reading into the change since `start`. An event that could not be read gets 0,
    /// and stays marked in `unread`.
    #[inline(always)]
    pub(super) fn since<M: Machine>(&self, m: M, start: &Self) {
        self.sub(m, start);
        self.add_unread(m, start);
        self.blank_if_unread(m);
    }

    #[inline(always)]
    pub(super) fn blank_if_unread<M: Machine>(&self, m: M) {
        if m.events() != 0 && self.unread.is_set() {
            self.blank_unread(m);
        }
    }

    #[inline(always)]
    fn blank_unread<M: Machine>(&self, m: M) {
        for event in 0..m.events() as usize {
            let keep = crate::word::opaque(self.unread.get() >> (event & 63) & 1).wrapping_sub(1);
            let blank = |slot: usize| {
                if let Some(word) = self.slots.get(slot) {
                    word.set(word.get() & keep);
                }
            };
            blank(event);
            if event < m.timed_events() as usize {
                let [enabled, running] = time_slots(m, event);
                blank(enabled);
                blank(running);
            }
        }
    }

    /// Adds a finished frame to a layer's total. Readings subtract the total, so lowering its
    /// `nested` by one makes the enclosing frame count one more nested probe pair.
    #[inline(always)]
    pub(super) fn absorb<M: Machine>(&self, m: M, own: &Self) {
        self.add(m, own);
        self.nested.sub(1);
    }
}
