use super::{MAX_EVENTS, MAX_SLOTS, MECHANISMS, NAME_WORDS};
use crate::Word;
use crate::fingerprint::Fingerprint;
use crate::histogram::BUCKETS;

/// The id of no row. An id's lower 32 bits are the row's place in the table, from 1. The upper 32
/// count how often the row has been reused, so an id always stands for one key.
pub const NO_ROW: u64 = 0;
/// What each reuse adds to a row's id.
pub const REUSE: u64 = 1 << 32;
/// How many rows user space can offer for reuse at a time, from one [`RowRange`].
pub const OFFERS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Hardirq = 1,
    Vector,
    Softirq,
    Thread,
    /// A threaded handler that runs inside another thread. It is known by its line alone.
    NestedThread,
    Napi,
    Work,
    Nmi,
    /// Its number is a [`Part`](super::Part).
    Part,
    /// A process that is a cause. The key has it for a sender, and the row stays empty.
    Task,
}

impl Kind {
    /// Packs the kind with a line, vector or softirq number.
    #[inline(always)]
    pub const fn context(self, number: u32) -> u64 {
        (self as u64) << 32 | number as u64
    }

    pub fn unpack(context: u64) -> Option<(Self, u32)> {
        use Kind::*;
        let kinds = [Hardirq, Vector, Softirq, Thread, NestedThread, Napi, Work, Nmi, Part, Task];
        Some((kinds.into_iter().find(|kind| *kind as u64 == context >> 32)?, context as u32))
    }
}

/// Values of [`Key::cause`]; any other is the row of a handler, vector, thread, callback or task.
pub mod cause {
    pub const UNKNOWN: u64 = super::NO_ROW;
    pub const TASK: u64 = u64::MAX;
    /// The idle task, outside anything that has a tracepoint.
    pub const IDLE: u64 = u64::MAX - 1;
    /// A remote function call that ran without an IPI, as it does on a CPU that polls when idle.
    pub const REMOTE_CALL: u64 = u64::MAX - 2;
}

/// A process, as the programs saw it.
#[derive(Default)]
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

/// What a row measures. Fields that do not apply to its kind, or to the run, hold stale values.
#[derive(Default)]
#[repr(C)]
pub struct Key {
    /// See [`Kind::context`].
    pub context: Word,
    /// The action's place on its line when it was called.
    pub index: Word,
    /// Members of the `struct irqaction`. No two actions of a line have the same `dev_id`.
    pub dev_id: Word,
    pub handler: Word,
    pub thread_flags: Word,
    pub name: [Word; NAME_WORDS],
    /// Whether the fields below apply. They don't once the pool has run out of split rows.
    pub split: Word,
    pub victim: Process,
    /// The victim's. A part has its [`Owner`](super::Owner) in `cgroup`, `cause` and `sender`.
    pub cgroup: Word,
    pub cause: Word,
    /// The tasklet, the thread's handler or the function that an IPI asked for. A part, a work item
    /// and an NMI handler always have theirs.
    pub function: Word,
    /// One more than the CPU that sent an IPI; 0 if unknown.
    pub sender_cpu: Word,
    pub sender: Process,
    /// The row of the context that a part belongs to.
    pub parent: Word,
    pub mechanism: Word,
    /// As in [`Served`](super::Served), or 0 for a part without a device. `name` is the device's.
    pub unit: Word,
    pub queue: Word,
    /// The inode of a network device's namespace.
    pub netns: Word,
    /// Where its packets come from: see [`link`](super::link).
    pub link: Word,
    /// It has an XDP program in its driver.
    pub xdp: Word,
}

impl Key {
    /// Copies `from`, and returns a checksum of what was copied and of the row's id.
    #[inline(always)]
    pub fn copy_from(&self, from: &Self, id: u64) -> u64 {
        let mut checksum = Fingerprint::of(id);
        let mut copy = |to: &Word, from: &Word| {
            let value = from.get();
            to.set(value);
            checksum = checksum.and(value);
        };
        copy(&self.context, &from.context);
        copy(&self.index, &from.index);
        copy(&self.dev_id, &from.dev_id);
        copy(&self.handler, &from.handler);
        copy(&self.thread_flags, &from.thread_flags);
        for word in 0..NAME_WORDS {
            copy(&self.name[word], &from.name[word]);
        }
        copy(&self.split, &from.split);
        copy(&self.cgroup, &from.cgroup);
        copy(&self.cause, &from.cause);
        copy(&self.function, &from.function);
        copy(&self.sender_cpu, &from.sender_cpu);
        copy(&self.parent, &from.parent);
        copy(&self.mechanism, &from.mechanism);
        copy(&self.unit, &from.unit);
        copy(&self.queue, &from.queue);
        copy(&self.netns, &from.netns);
        copy(&self.link, &from.link);
        copy(&self.xdp, &from.xdp);
        for (to, from) in [(&self.victim, &from.victim), (&self.sender, &from.sender)] {
            copy(&to.pid, &from.pid);
            copy(&to.comm[0], &from.comm[0]);
            copy(&to.comm[1], &from.comm[1]);
        }
        checksum.value()
    }
}

impl Fingerprint {
    #[inline(always)]
    pub(crate) fn and_process(self, process: &Process) -> Self {
        self.and(process.pid.get()).and(process.comm[0].get()).and(process.comm[1].get())
    }

    /// The name is part of it: a driver that is loaded again often gets the same addresses.
    #[inline(always)]
    pub(crate) fn and_action(self, key: &Key) -> Self {
        let mut print = self.and(key.dev_id.get());
        for word in &key.name {
            print = print.and(word.get());
        }
        print
    }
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
///
/// The totals only grow, even across a reuse: user space reads their changes.
#[repr(C, align(64))]
pub struct Row {
    pub key: Key,
    /// A checksum of the key and the id. BPF has no memory barriers, so this is how a reader knows
    /// that both are completely written.
    pub checksum: Word,
    /// The entry of the pool's index that points to this row.
    pub position: Word,
    /// The entry of the CPU's row cache that may point here.
    pub cache_entry: Word,
    /// The calls that came after a pause.
    pub cold_calls: Word,
    /// Signed: the sum of what the [gauge](crate::accounting::cold) read for its calls, in nanoseconds.
    pub cold: Word,
    /// The rest of those readings, for calls whose probe may have been warmer than the gauge.
    pub perhaps_cold: Word,
    /// Signed: this row's share of softirq runs with several causes, less what it has been charged.
    pub deficit: Word,
    /// Time that belongs to no call. The calls' time is `durations.sum`.
    pub other_time: Word,
    /// Parts that ran directly inside it, by their mechanisms.
    pub children: [Word; MECHANISMS],
    /// A device's packets or requests, and its polls that used up their budget.
    pub work: Word,
    pub exhausted: Word,
    /// How many times a thread was on the CPU.
    pub slices: Word,
    /// Calls of a handler that returned `IRQ_NONE`.
    pub unhandled: Word,
    pub id: Word,
    /// Set by user space: the handler turned out not to be selected.
    pub ignored: Word,
    /// Odd while the totals are being changed. Each change raises it by two.
    ///
    /// BPF has no memory barriers, so a reader can see it before the totals that it stands for. The
    /// totals only grow, so what one read misses the next one gets; a reader must make that read.
    pub version: Word,
    /// Probe pairs that ran directly inside this context.
    pub nested: Word,
    pub ksoftirqd_calls: Word,
    /// Its buckets add up to the number of calls.
    pub durations: Distribution,
    /// The sum of each slot, then for each event the number of times that it could not be read.
    pub counts: [Word; MAX_SLOTS + MAX_EVENTS],
}

impl Row {
    /// Gives the row a key, under a new id.
    #[inline(always)]
    pub fn assign(&self, id: u64, key: &Key) {
        self.id.set(id);
        self.checksum.set(self.key.copy_from(key, id));
    }

    /// The row's id and a copy of its key, unless they are being written.
    pub fn read_key(&self) -> Option<(u64, Key)> {
        let (id, key) = (self.id.get(), Key::default());
        (key.copy_from(&self.key, id) == self.checksum.get()).then_some((id, key))
    }
}

/// One entry of a pool's open-addressed index.
#[repr(C)]
pub struct IndexEntry {
    pub fingerprint: Word,
    pub row: Word,
}

impl IndexEntry {
    /// A search ends at an entry that was never used, and goes on past one that was freed.
    pub const UNUSED: u64 = 0;
    pub const FREED: u64 = 1;
}

/// A range of rows. They are taken in order, and when none is left, from the offers.
#[repr(C)]
pub struct RowRange {
    pub next_row: Word,
    /// The offer to try next.
    pub cursor: Word,
    pub first_row: Word,
    pub limit: Word,
    /// Written by user space: idle rows whose totals it has read. See [`RowRange::offer`].
    pub offers: [Word; OFFERS],
}

impl RowRange {
    /// Packs a row and its version. The offer is valid only while the row keeps that version, so a
    /// row with totals that user space has not read is never reused.
    #[inline(always)]
    pub fn offer(id: u64, version: u64) -> u64 {
        (version << 32) | (id % REUSE)
    }
}

/// The rows that one layer of one CPU may claim.
#[repr(C)]
pub struct Pool {
    pub index_start: Word,
    /// The index's length, a power of two, less one.
    pub index_mask: Word,
    /// Where the key being looked up is put together.
    pub key: Key,
    /// Rows for contexts that are not split. They are kept apart, so that splitting can't use them
    /// up.
    pub whole: RowRange,
    pub split: RowRange,
}
