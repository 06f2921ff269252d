//! The rings that carry records to user space: calls, task switches, timer interrupts and wake-ups.
//!
//! Each ring has one writer, and so needs no lock. BPF has no memory barriers, so a reader on another
//! CPU can see `head` move before the record has arrived. The record's checksum covers its position,
//! and tells the reader whether it is whole and not yet overwritten.

use crate::Word;
use crate::fingerprint::Fingerprint;

/// What a ring holds. `slots` is how much of a record's tail the run uses, if it has one.
pub trait Record: Default {
    fn checksum(&self) -> &Word;
    /// Visits all other words that are in use, in this record and in `other`.
    fn zip(&self, other: &Self, slots: u64, visit: &mut impl FnMut(&Word, &Word));

    #[inline(always)]
    fn checksum_at(&self, position: u64, slots: u64) -> u64 {
        let mut checksum = Fingerprint::of(position);
        self.zip(self, slots, &mut |word, _| checksum = checksum.and(word.get()));
        checksum.value()
    }
}

/// Positions count records from the start of the run, and never wrap.
#[repr(C)]
pub struct Ring {
    /// The position that is written next.
    pub head: Word,
    /// The position that is drained next. Only user space writes it.
    pub tail: Word,
    /// Where the ring starts in its table of records.
    pub first: Word,
    /// Its length, a power of two, less one.
    pub mask: Word,
}

impl Ring {
    /// Gives the ring `length` records of its table. One that gets none writes to the table's first.
    pub fn lay_out(&self, first: u32, length: u32) {
        self.first.set(if length == 0 { 0 } else { first.into() });
        self.mask.set(length.saturating_sub(1).into());
    }

    #[inline(always)]
    fn index(&self, position: u64) -> u64 {
        self.first.get() + (position & self.mask.get())
    }

    /// Whether a push would overwrite a record that has not been drained.
    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.head.get().wrapping_sub(self.tail.get()) > self.mask.get()
    }

    /// Adds a record in the place of the oldest.
    #[inline(always)]
    pub(crate) fn push<'a, R: Record + 'a>(
        &self,
        table: impl FnOnce(u64) -> Option<&'a R>,
        slots: u64,
        fill: impl FnOnce(&R),
    ) {
        let head = self.head.get();
        let Some(record) = table(self.index(head)) else { return };
        fill(record);
        record.checksum().set(record.checksum_at(head, slots));
        self.head.set(head + 1);
    }

    /// A copy of the record at `position`, unless it has been overwritten or has yet to arrive.
    pub fn get<'a, R: Record + 'a>(
        &self,
        table: impl FnOnce(u64) -> Option<&'a R>,
        slots: u64,
        position: u64,
    ) -> Option<R> {
        let (record, copy) = (table(self.index(position))?, R::default());
        copy.zip(record, slots, &mut |to, from| to.set(from.get()));
        (record.checksum().get() == copy.checksum_at(position, slots)).then_some(copy)
    }

    /// Hands `take` each record since the last drain, oldest first, and returns how many were
    /// overwritten before they could be read.
    pub fn drain<'a, R: Record + 'a>(
        &self,
        table: impl Fn(u64) -> Option<&'a R>,
        slots: u64,
        mut take: impl FnMut(&R),
    ) -> u64 {
        let (head, length) = (self.head.get(), self.mask.get() + 1);
        let mut position = self.tail.get().max(head.saturating_sub(length));
        let mut overwritten = position - self.tail.get();
        while position < head {
            match &self.get(&table, slots, position) {
                Some(record) => take(record),
                None if self.head.get() > position + length => overwritten += 1,
                // It has not arrived yet, or is being overwritten now. The next drain can tell which.
                None => break,
            }
            position += 1;
        }
        core::sync::atomic::fence(core::sync::atomic::Ordering::Release);
        self.tail.set(position);
        overwritten
    }
}
