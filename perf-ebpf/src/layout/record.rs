use super::{Process, Reading};
use crate::Word;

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
    /// As in [`Beginning`](super::Beginning).
    pub latency: Word,
    /// How many entry and exit pairs measured it.
    pub windows: Word,
    pub victim: Process,
    pub own: Reading,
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
