use super::{MAX_EVENTS, MAX_SLOTS, NAME_WORDS};
use crate::Word;
use crate::histogram::BUCKETS;

/// Rows are numbered from 1.
pub const NO_ROW: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Hardirq = 1,
    Vector,
    Softirq,
    Thread,
}

impl Kind {
    /// Packs the kind with a line, vector or softirq number.
    #[inline(always)]
    pub const fn context(self, number: u32) -> u64 {
        (self as u64) << 32 | number as u64
    }

    pub fn unpack(context: u64) -> Option<(Self, u32)> {
        let kinds = [Self::Hardirq, Self::Vector, Self::Softirq, Self::Thread];
        Some((kinds.into_iter().find(|kind| *kind as u64 == context >> 32)?, context as u32))
    }
}

/// Values of [`Key::cause`]; any other is the row of a handler, vector or thread.
pub mod cause {
    pub const UNKNOWN: u64 = super::NO_ROW;
    pub const TASK: u64 = u64::MAX;
}

/// A process, as the programs saw it.
#[repr(C)]
pub struct Process {
    /// [`Process::FOREIGN`] if it is outside our pid namespace.
    pub pid: Word,
    pub comm: [Word; 2],
}

impl Process {
    pub const FOREIGN: u64 = u32::MAX as u64;

    #[inline(always)]
    pub fn copy_from(&self, other: &Self) {
        self.pid.set(other.pid.get());
        self.comm[0].set(other.comm[0].get());
        self.comm[1].set(other.comm[1].get());
    }
}

/// What a row measures. Fields that do not apply to its kind, or to the run, hold leftovers.
#[repr(C)]
pub struct Key {
    /// See [`Kind::context`]. It is written last, so a row that has it is complete.
    pub context: Word,
    /// The action's place on its line when it was called.
    pub index: Word,
    /// Members of the `struct irqaction`. No two actions of a line have the same `dev_id`.
    pub dev_id: Word,
    pub handler: Word,
    pub thread_flags: Word,
    pub name: [Word; NAME_WORDS],
    /// Whether the fields below apply. They don't once the pool has run short.
    pub split: Word,
    pub victim: Process,
    pub cgroup: Word,
    pub cause: Word,
    /// The tasklet, the thread's handler or the function that an IPI asked for.
    pub function: Word,
    /// One more than the CPU that sent an IPI; 0 if unknown.
    pub sender_cpu: Word,
    pub sender: Process,
}

#[repr(C)]
pub struct Distribution {
    pub sum: Word,
    /// User space resets it for each interval.
    pub max: Word,
    pub buckets: [Word; BUCKETS],
}

/// Which of a row's optional distributions.
#[derive(Clone, Copy)]
pub enum Extra {
    Latency,
    Event,
}

/// The totals of one context on one CPU. The map cuts `counts` to what the run uses.
#[repr(C, align(64))]
pub struct Row {
    pub key: Key,
    /// Set by user space: the handler turned out not to be selected.
    pub ignored: Word,
    /// Raised before the rest of a call is added, and `durations` after: if they agree, the row is whole.
    pub calls: Word,
    pub time: Word,
    /// Probe pairs that ran directly inside this context.
    pub nested: Word,
    /// By kind: calls that were handled, calls that ran in ksoftirqd, or times switched out.
    pub tally: Word,
    pub durations: Distribution,
    /// The sum of each slot, then for each event the number of times that it could not be read.
    pub counts: [Word; MAX_SLOTS + MAX_EVENTS],
}

/// One entry of a pool's open-addressed index.
#[repr(C)]
pub struct IndexEntry {
    pub fingerprint: Word,
    pub row: Word,
}

/// The rows that one layer of one CPU may claim.
#[repr(C)]
pub struct Pool {
    pub next_row: Word,
    /// Split rows stop here, which keeps the rest for unsplit ones.
    pub split_limit: Word,
    pub limit: Word,
    pub index_start: Word,
    /// The index's length, a power of two, less one.
    pub index_mask: Word,
    /// Where the key being looked up is put together.
    pub key: Key,
}
