//! What the maps hold. Every type is made of [`Word`](crate::Word)s alone, so all zeros is valid.

mod chain;
mod cpu;
mod gauge;
mod owner;
mod part;
mod record;
mod row;
mod survey;
mod window;

pub use chain::*;
pub use cpu::*;
pub use gauge::*;
pub use owner::*;
pub use part::*;
pub use record::*;
pub use row::*;
pub use survey::*;
pub use window::*;

macro_rules! words {
    ($($name:ident)*) => {$(
        // SAFETY: every type here is `repr(C)`, and made of words and of such types.
        #[allow(unsafe_code)]
        unsafe impl crate::Words for $name {}
    )*};
}

words!(CallRecord Cpu Details Distribution LateWakeup WindowRecord PartStack Row TaskState TimerInterrupt Window);
words!(Sleepers Survey);

pub const MAX_EVENTS: usize = 32;
/// A value for each event, then enabled and running time for each timed one. A trace record can
/// have [`PART_SLOTS`] more.
pub const MAX_SLOTS: usize = 3 * MAX_EVENTS + PART_SLOTS;
pub const SOFTIRQS: usize = 10;
pub const NAME_WORDS: usize = 8;

/// The numbers of the softirqs that run parts.
pub mod softirq {
    pub const HI: u64 = 0;
    pub const TIMER: u64 = 1;
    pub const NET_RX: u64 = 3;
    pub const TASKLET: u64 = 6;
    pub const HRTIMER: u64 = 8;

    #[inline(always)]
    pub fn runs_tasklets(softirq: u64) -> bool {
        softirq == HI || softirq == TASKLET
    }
}

/// The low bits of [`ThreadCall::action`], which say what the rest is the address of.
pub mod task_kind {
    pub const MASK: u64 = 3;
    /// A `struct irqaction`.
    pub const IRQ: u64 = 0;
    /// A `struct work_struct`.
    pub const WORK: u64 = 1;
    /// A `struct napi_struct`, or without BTF its thread. Nothing for the backlog.
    pub const NAPI: u64 = 2;
    /// Nothing: the task is in no context, but runs a nested threaded handler.
    pub const HOST: u64 = 3;
}

/// The values in the table of lines. A line beyond the table's end is `WANTED`.
pub mod line {
    pub const WANTED: u64 = 0;
    /// Measured only to take it out of the context that it interrupts.
    pub const UNWANTED: u64 = 1;
    /// An NMI. It can land inside our own hardirq programs, so it must not touch their state.
    pub const NMI: u64 = 2;
}

/// The table of watched tasks has a byte of these flags for each task id.
pub mod watched {
    pub const PROCESS: u8 = 1;
    pub const THREAD: u8 = 2;
    /// The process is watched only from its exec.
    pub const FROM_EXEC: u8 = 4;
    /// The kernel's `PID_MAX_LIMIT`. Ids of our own pid namespace, if we have one, start here.
    pub const IDS: u64 = 1 << 22;
    /// The ids in one entry of the table.
    pub const PAGE: usize = 4096;
}

/// A flag in calibration's [`Cpu::measured`]: run the softirq programs, not the handler programs.
pub const CALIBRATING_SOFTIRQS: u64 = 1 << 20;
/// The same for the programs of parts, times one more than their [`Mechanism`].
pub const CALIBRATING_PARTS: u64 = 1 << 21;

/// The table of wake-up times is indexed by this many bits of a hash of the thread.
pub const WAKE_TIME_BITS: u32 = 14;
