use super::{MAX_SLOTS, Process, Reading};
use crate::Word;
use crate::ring::Record;

/// How many members a sampled group can have beside its leader.
pub const MAX_MEMBERS: usize = 15;

/// How many programs there are for marking tracepoints. Further tracepoints share them.
pub const MARK_PROGRAMS: usize = 128;

/// The slots that follow the events' in the record of a call that has parts: how many parts ended,
/// and the row and the time of the longest.
pub const PART_SLOTS: usize = 3;

/// One call in a trace ring, cut after the slots that the run uses.
#[derive(Default)]
#[repr(C)]
pub struct CallRecord {
    /// A checksum of the other words and of the record's position.
    pub checksum: Word,
    pub row: Word,
    pub start: Word,
    pub end: Word,
    /// As in [`EntryTime`](super::EntryTime).
    pub latency: Word,
    /// How many times it was on the CPU, each measured by one probe pair.
    pub slices: Word,
    pub victim: Process,
    pub own: Reading,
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
}

impl Record for CallRecord {
    #[inline(always)]
    fn checksum(&self) -> &Word {
        &self.checksum
    }

    #[inline(always)]
    fn zip(&self, other: &Self, slots: u64, visit: &mut impl FnMut(&Word, &Word)) {
        visit(&self.row, &other.row);
        visit(&self.start, &other.start);
        visit(&self.end, &other.end);
        visit(&self.latency, &other.latency);
        visit(&self.slices, &other.slices);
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
}

/// What is written into a sample ring next to a sample, cut after the members that are read.
#[repr(C)]
pub struct SampleMark {
    /// The row of the context that the sample hit, [`SampleMark::OUTSIDE`] or [`SampleMark::UNWANTED`].
    pub row: u64,
    /// One more than the number of the program that marked a tracepoint's sample; 0 for a filter.
    pub tracepoint: u64,
    /// Each member's change since the overflow before; `u64::MAX` if it could not be read.
    pub members: [u64; MAX_MEMBERS],
}

impl SampleMark {
    pub const OUTSIDE: u64 = u64::MAX;
    pub const UNWANTED: u64 = super::NO_ROW;
}
