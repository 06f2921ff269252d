//! For whom work is done, and the table that carries that from asking for it to doing it.

use super::Process;
use crate::Word;

/// The values of [`Owner::state`].
pub mod ownership {
    /// The work is of no kind that has an owner.
    pub const NONE: u64 = 0;
    /// A packet has been passed up, and has yet to get anywhere.
    pub const PENDING: u64 = 1;
    pub const UNKNOWN: u64 = 2;
    pub const KNOWN: u64 = 3;
    pub const FORWARDED: u64 = 4;
    pub const DROPPED: u64 = 5;
}

#[derive(Default)]
#[repr(C)]
pub struct Owner {
    /// See [`ownership`].
    pub state: Word,
    /// All zeros if unknown: the idle task owns nothing.
    pub process: Process,
    /// 0 if unknown.
    pub cgroup: Word,
}

impl Owner {
    /// Sets the state, with no process and no cgroup.
    #[inline(always)]
    pub fn begin(&self, state: u64) {
        self.process.pid.set(0);
        self.process.comm[0].set(0);
        self.process.comm[1].set(0);
        self.cgroup.set(0);
        self.state.set(state);
    }
}

/// The ledger has two to the power of this many pages.
pub const LEDGER_BITS: u32 = 13;
pub const PAGE_ENTRIES: usize = 4;

/// Any CPU writes it, so it carries a checksum. It is empty for work that nobody is known to own.
#[repr(C)]
pub struct LedgerEntry {
    pub checksum: Word,
    pub process: Process,
    pub cgroup: Word,
}

/// The entries that kernel objects with one hash of their addresses share.
#[repr(C)]
pub struct LedgerPage {
    /// The objects' addresses; 0 for a free entry.
    pub objects: [Word; PAGE_ENTRIES],
    /// The tick in which each was last noted. The oldest makes room.
    pub ticks: [Word; PAGE_ENTRIES],
    /// An entry has had to make room.
    pub has_overflowed: Word,
    pub entries: [LedgerEntry; PAGE_ENTRIES],
}

/// All that a CPU which is not measured knows of its interrupts.
#[repr(C)]
pub struct Unmeasured {
    pub in_hardirq: Word,
    /// One more than the ids of the task that is running a softirq; 0 if none is.
    pub softirq_host: Word,
}
