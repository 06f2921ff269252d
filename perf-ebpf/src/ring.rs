//! The rings that carry single calls to user space.
//!
//! Each CPU has one for each layer, so a ring has one writer and needs no lock. BPF has no memory
//! barriers, so a reader on another CPU can see `head` move before the record has arrived. The
//! record's checksum covers its position, and tells the reader when it is whole.

use crate::fingerprint::Fingerprint;
use crate::layout::{CallRecord, MAX_SLOTS, PART_SLOTS};
use crate::{Machine, Word};

/// Positions count records from the start of the run, and never wrap.
#[repr(C)]
pub struct Ring {
    /// The position that is written next.
    pub head: Word,
    /// The position that is read next. Only user space writes it.
    pub tail: Word,
    /// Where the ring starts in the table of records.
    pub first: Word,
    /// Its length, a power of two, less one.
    pub mask: Word,
}

impl Ring {
    #[inline(always)]
    fn index(&self, position: u64) -> u64 {
        self.first.get() + (position & self.mask.get())
    }

    /// Adds a record. False if the ring is full and the run does not overwrite.
    #[inline(always)]
    pub(crate) fn write<M: Machine>(&self, m: M, fill: impl FnOnce(&CallRecord)) -> bool {
        let head = self.head.get();
        if m.overwrite() == 0 && head.wrapping_sub(self.tail.get()) > self.mask.get() {
            return false;
        }
        let Some(record) = m.call_record(self.index(head)) else { return false };
        fill(record);
        record.checksum.set(record.checksum_at(head, CallRecord::slots(m.slots(), m.parts())));
        self.head.set(head + 1);
        true
    }

    /// Hands `take` a copy of each record that has been written, oldest first, and returns how many
    /// were overwritten before they could be read.
    pub fn read<'a>(
        &self,
        slots: u64,
        table: impl Fn(u64) -> Option<&'a CallRecord>,
        mut take: impl FnMut(&CallRecord),
    ) -> u64 {
        let (head, length) = (self.head.get(), self.mask.get() + 1);
        let mut position = self.tail.get().max(head.saturating_sub(length));
        let mut overwritten = position - self.tail.get();
        let copy = CallRecord::default();
        while position < head
            && let Some(record) = table(self.index(position))
        {
            copy.copy_from(record, slots);
            if copy.checksum.get() == copy.checksum_at(position, slots) {
                take(&copy);
            } else if self.head.get() > position + length {
                overwritten += 1;
            } else {
                // It has not arrived yet, or is being overwritten now. The next read can tell which.
                break;
            }
            position += 1;
        }
        core::sync::atomic::fence(core::sync::atomic::Ordering::Release);
        self.tail.set(position);
        overwritten
    }
}

/// A record of a ring that always overwrites, and that is read at any position.
pub trait Record: Default {
    fn checksum(&self) -> &Word;
    /// Visits all other words, in this record and in `other`.
    fn zip(&self, other: &Self, visit: &mut impl FnMut(&Word, &Word));

    #[inline(always)]
    fn checksum_at(&self, position: u64) -> u64 {
        let mut checksum = Fingerprint::of(position);
        self.zip(self, &mut |word, _| checksum = checksum.and(word.get()));
        checksum.value()
    }
}

impl Ring {
    /// Adds a record in the place of the oldest.
    #[inline(always)]
    pub fn put<'a, R: Record + 'a>(
        &self,
        table: impl FnOnce(u64) -> Option<&'a R>,
        fill: impl FnOnce(&R),
    ) {
        let head = self.head.get();
        let Some(record) = table(self.index(head)) else { return };
        fill(record);
        record.checksum().set(record.checksum_at(head));
        self.head.set(head + 1);
    }

    /// A copy of the record at `position`, unless it has been overwritten or has yet to arrive.
    pub fn get<'a, R: Record + 'a>(
        &self,
        table: impl FnOnce(u64) -> Option<&'a R>,
        position: u64,
    ) -> Option<R> {
        let (record, copy) = (table(self.index(position))?, R::default());
        copy.zip(record, &mut |to, from| to.set(from.get()));
        (record.checksum().get() == copy.checksum_at(position)).then_some(copy)
    }
}

impl CallRecord {
    /// How many slots a record has, given the settings `slots` and `parts`.
    #[inline(always)]
    pub fn slots(slots: u64, parts: u64) -> u64 {
        slots + parts * PART_SLOTS as u64
    }

    #[inline(always)]
    pub fn part_slots(&self, slots: u64) -> Option<&[Word; PART_SLOTS]> {
        self.own.slots.get(slots as usize..)?.first_chunk()
    }

    /// Visits the words that are in use, in this record and in `other`.
    #[inline(always)]
    fn zip(&self, other: &Self, slots: u64, mut visit: impl FnMut(&Word, &Word)) {
        visit(&self.row, &other.row);
        visit(&self.start, &other.start);
        visit(&self.end, &other.end);
        visit(&self.latency, &other.latency);
        visit(&self.windows, &other.windows);
        visit(&self.victim.pid, &other.victim.pid);
        visit(&self.victim.comm[0], &other.victim.comm[0]);
        visit(&self.victim.comm[1], &other.victim.comm[1]);
        visit(&self.own.time, &other.own.time);
        visit(&self.own.nested, &other.own.nested);
        visit(&self.own.unread, &other.own.unread);
        for slot in 0..(slots as usize).min(MAX_SLOTS) {
            visit(&self.own.slots[slot], &other.own.slots[slot]);
        }
    }

    #[inline(always)]
    fn checksum_at(&self, position: u64, slots: u64) -> u64 {
        let mut checksum = Fingerprint::of(position);
        self.zip(self, slots, |word, _| checksum = checksum.and(word.get()));
        checksum.value()
    }

    fn copy_from(&self, other: &Self, slots: u64) {
        self.checksum.set(other.checksum.get());
        self.zip(other, slots, |to, from| to.set(from.get()));
    }
}
