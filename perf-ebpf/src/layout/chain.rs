//! What leads from an interrupt to the task that it wakes.

use super::SOFTIRQS;
use crate::Word;

/// How often work can be handed on within one [`Chain`].
pub const HOPS: usize = 6;
/// The tables of [`Handoff`]s and of [`Relay`]s are indexed by this many bits of a hash.
pub const HANDOFF_BITS: u32 = 12;
pub const RELAY_BITS: u32 = 11;
/// In place of a row: the first link is a NAPI thread.
pub const NAPI_THREAD: u64 = u64::MAX;

/// The links so far: an interrupt, and the softirqs, threads and remote calls that carry its work on.
#[derive(Default)]
#[repr(C)]
pub struct Chain {
    /// When its first link began, or became due. 0 if there is no chain.
    pub started_at: Word,
    /// The row of the first link.
    pub row: Word,
    /// Each time that the work was handed on, the latest first: the nanoseconds since the start,
    /// above 16 bits with one more than the CPU that it had been on. The rest are 0.
    pub hops: [Word; HOPS],
}

impl Chain {
    #[inline(always)]
    pub fn zip(&self, other: &Self, visit: &mut impl FnMut(&Word, &Word)) {
        visit(&self.started_at, &other.started_at);
        visit(&self.row, &other.row);
        self.hops.iter().zip(&other.hops).for_each(|(a, b)| visit(a, b));
    }

    /// The CPUs that the work has been on, in order, each with when it was handed on from there.
    pub fn segments(&self) -> impl Iterator<Item = (u32, u64)> {
        let hops = self.hops.iter().rev().map(Word::get).filter(|hop| *hop & 0xffff != 0);
        hops.map(|hop| ((hop & 0xffff) as u32 - 1, self.started_at.get() + (hop >> 16)))
    }
}

/// A chain that travels with a packet, a remote call or a thread. Any CPU writes it, so it carries
/// a checksum.
#[repr(C)]
pub struct Handoff {
    /// What it travels with; 0 if it is unused.
    pub key: Word,
    pub checksum: Word,
    pub chain: Chain,
}

/// The chains that have reached an interrupt thread or a NAPI thread.
#[repr(C)]
pub struct Relay {
    /// An interrupt thread's `struct irqaction`.
    pub action: Word,
    /// Its handler has asked for the thread, and has yet to wake it.
    pub is_fresh: Word,
    /// An interrupt thread goes on with `earlier` until it has taken up `latest`.
    pub earlier: Handoff,
    pub latest: Handoff,
}

/// The chains of one softirq. The raise program fills the one that no run has.
#[repr(C)]
pub struct Raised {
    pub made: Word,
    pub made_at: Word,
    pub taken: Word,
    /// The run that took the last one was raised by it.
    pub is_known: Word,
    pub chains: [Chain; 2],
}

/// The chain of the packet or the remote call that a context is dealing with.
#[repr(C)]
pub struct Carried {
    /// Stands for that call of that context; 0 for none.
    pub holder: Word,
    /// A packet's `struct net_device`.
    pub device: Word,
    pub chain: Chain,
}

/// The values of [`Links::thread`].
pub mod relay {
    pub const NONE: u64 = 0;
    pub const IRQ: u64 = 1;
    pub const NAPI: u64 = 2;
}

/// The chains on one CPU.
#[repr(C)]
pub struct Links {
    /// Which kind of [`relay`] the running task is.
    pub thread: Word,
    /// When the CPU last went idle, which it does with no softirq pending.
    pub idle_at: Word,
    pub call: Carried,
    pub packet: Carried,
    pub raised: [Raised; SOFTIRQS],
}
