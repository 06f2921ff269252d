//! The state of runs that look inside contexts. It is in a map of its own, which other runs leave empty.

use super::{EntryTime, LAYERS, MAX_DEPTH, Owner, Pool, Reading};
use crate::Word;

/// How deep parts can nest in one context.
pub const MAX_PART_DEPTH: u64 = 16;
/// The contexts that interrupt each other share this many levels.
pub const LEVELS: usize = 20;

/// The places in [`PartStack::scopes`] after those of the hardirq frames.
pub const SOFT_SCOPE: u64 = MAX_DEPTH as u64;
pub const THREAD_SCOPE: u64 = SOFT_SCOPE + 1;
pub const SCOPES: usize = MAX_DEPTH + 2;

/// What a part is. It is the number in a part's [`Key::context`](super::Key).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Hrtimer = 1,
    Timer,
    RemoteCall,
    Tasklet,
    BhWork,
    NapiPoll,
    /// What a context does for a disk outside any callback.
    Completions,
    /// A function that was chosen. The key has an address near its start.
    Function,
    /// A threaded handler that another thread calls. The key has its line for a function.
    NestedThread,
    /// What a context does for an owner outside any callback.
    Owned,
}

impl Part {
    pub fn unpack(number: u32) -> Option<Self> {
        use Part::*;
        let all = [
            Hrtimer,
            Timer,
            RemoteCall,
            Tasklet,
            BhWork,
            NapiPoll,
            Completions,
            Function,
            NestedThread,
            Owned,
        ];
        all.into_iter().find(|part| *part as u32 == number)
    }
}

/// How a part's programs are attached. Each way has a cost of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mechanism {
    #[default]
    Tracepoint,
    Fentry,
    Kprobe,
    /// One program that only counts a packet or a request. It measures no part, but costs its level.
    Tally,
}

pub const MECHANISMS: usize = 4;

impl Mechanism {
    pub const ALL: [Self; MECHANISMS] = [Self::Tracepoint, Self::Fentry, Self::Kprobe, Self::Tally];
}

/// The values of [`Served::unit`].
pub mod unit {
    pub const PACKETS: u64 = 1;
    pub const REQUESTS: u64 = 2;
}

/// The values of [`Key::link`](super::Key). Any other names a virtual device, or both ends of a pair.
pub mod link {
    pub const HARDWARE: u64 = 0;
    pub const LOOPBACK: u64 = 1;
}

/// The device that a level is working for.
#[repr(C)]
pub struct Served {
    /// The `struct net_device` or `struct gendisk`; 0 if there is none yet.
    pub address: Word,
    pub unit: Word,
    pub count: Word,
    /// The packets that `count` stands for, if GRO has merged them.
    pub segments: Word,
    /// One more than the receive queue; 0 if unknown.
    pub queue: Word,
    /// The poll used up its budget.
    pub exhausted: Word,
}

/// A part in progress.
#[repr(C)]
pub struct Level {
    /// A [`Part`].
    pub part: Word,
    /// A [`Mechanism`].
    pub mechanism: Word,
    pub function: Word,
    /// It pairs an exit with its entry.
    pub token: Word,
    /// The parts that ran directly inside it, by their mechanisms.
    pub children: [Word; MECHANISMS],
    pub served: Served,
    pub owner: Owner,
    pub entered: EntryTime,
    pub start: Reading,
}

/// The NAPI poll in progress.
#[repr(C)]
pub struct Poll {
    /// Where the stack stood when the poll passed a packet up. Stacks grow down.
    pub stack_mark: Word,
    /// The device of the poll before, if that used up its budget, its `struct napi_struct` and
    /// its [`Served::queue`].
    pub exhausted_device: Word,
    pub exhausted_napi: Word,
    pub exhausted_queue: Word,
    /// The `struct sk_buff` whose piece is running, and its TCP socket; 0 if unknown.
    pub packet: Word,
    pub socket: Word,
}

/// The parts of one call of a context.
#[repr(C)]
pub struct Scope {
    /// The levels from here up are this call's.
    pub base: Word,
    /// The parts that got no level, and have yet to end.
    pub refused: Word,
    /// The callback that is running, for what it raises: its [`Part`] and its function.
    pub callback: [Word; 2],
    /// How many parts have ended, and for a trace the row and time of the last and of the longest.
    /// Parts of one row that follow each other count as one.
    pub ended: Word,
    pub last: [Word; 2],
    pub longest: [Word; 2],
    pub poll: Poll,
    /// All that has gone to parts.
    pub sum: Reading,
    /// The time in `sum` that the probe took between pieces. It is kept only for whole calls and traces.
    pub between_pieces: Word,
    /// The call itself, outside its parts.
    pub rest: Level,
}

impl Scope {
    #[inline(always)]
    pub(crate) fn parts_time(&self) -> u64 {
        self.sum.time.get().wrapping_sub(self.between_pieces.get())
    }
}

/// It belongs to the running task, and is saved and restored with its [`TaskState`](super::TaskState).
#[repr(C)]
pub struct PartStack {
    pub depth: Word,
    pub scopes: [Scope; SCOPES],
    pub levels: [Level; LEVELS],
}

/// What the programs of one layer share, and take turns with.
#[repr(C)]
pub struct Workspace {
    /// How many programs want it. One that is not alone gives up.
    pub users: Word,
    pub own: Reading,
    /// Which of a softirq's causes gets a part.
    pub chosen_row: Word,
    pub pool: Pool,
}

/// The entries of [`Details::queues`].
pub const KNOWN_QUEUES: usize = 64;

/// A CPU's state for parts, work items and NMI handlers.
#[repr(C, align(64))]
pub struct Details {
    /// The queue that a NAPI instance was last seen to poll: the instance's address above the 16
    /// bits of a [`Served::queue`].
    pub queues: [Word; KNOWN_QUEUES],
    pub workspaces: [Workspace; LAYERS],
    pub stack: PartStack,
}
