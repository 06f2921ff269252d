use super::{Gauge, MAX_SLOTS, Pool, Process, Row, SOFTIRQS, Unmeasured, WAYS, task_kind};
use crate::Word;
use crate::ring::Ring;
use crate::word::element;

/// How deep handlers can nest.
pub const MAX_DEPTH: usize = 4;
pub const UNMEASURED_DEPTH: u64 = MAX_DEPTH as u64 + 1;
/// How many causes can share one softirq run.
pub const MAX_CAUSES: usize = 4;

/// The entries of a CPU's row cache, and the words of a name that one holds.
pub const CACHED_ROWS: usize = 128;
pub const CACHED_NAME_WORDS: usize = 4;
/// No row's id has this bit.
pub const IGNORED: u64 = 1 << 30;

/// The row that a handler or vector had at its last call. Checking this is far cheaper than a lookup.
#[repr(C)]
pub struct CachedRow {
    /// The vector, or the line plus a step for each action up to this one. 0 if the entry is empty.
    pub place: Word,
    pub dev_id: Word,
    /// With [`IGNORED`] if the handler is not selected.
    pub row: Word,
    /// For a handler that is not selected: the tick in which its name was last compared, the number
    /// of comparisons in that tick, and how many more calls may skip the comparison.
    pub tick: Word,
    pub checks: Word,
    pub skips: Word,
    /// The offset of the word in which the name ends.
    pub name_end: Word,
    /// The name as it lies in memory, with whatever follows it in its last word.
    pub name: [Word; CACHED_NAME_WORDS],
}

/// The clock and all counters at one instant, or the difference of two such readings.
#[repr(C)]
pub struct Reading {
    pub time: Word,
    /// The number of nested probe pairs (an entry and its exit), kept like a counter. User space
    /// subtracts their cost from the frame that they interrupted.
    pub nested: Word,
    /// Bit `n`: event `n` could not be read.
    pub unread: Word,
    pub slots: [Word; MAX_SLOTS],
}

impl Default for Reading {
    fn default() -> Self {
        let zero = Word::default;
        Self {
            time: zero(),
            nested: zero(),
            unread: zero(),
            slots: core::array::from_fn(|_| zero()),
        }
    }
}

/// What is done with an open frame.
pub mod mode {
    /// Recorded as running, but not measured.
    pub const TRACKED: u64 = 0;
    /// Measured, to take it out of what it interrupted.
    pub const MEASURED: u64 = 1;
    /// Measured and added to its row.
    pub const COUNTED: u64 = 2;
}

/// What a traced call, and the latency distribution, need to know of its start.
#[derive(Default)]
#[repr(C)]
pub struct EntryTime {
    pub at: Word,
    /// One more than the wait from raise or wake-up; 0 if unknown.
    pub latency: Word,
}

impl EntryTime {
    /// `ready_at` is 0 if unknown.
    #[inline(always)]
    pub(crate) fn note_wait(&self, ready_at: u64, now: u64) {
        self.latency.set(if ready_at == 0 { 0 } else { now.saturating_sub(ready_at) + 1 });
    }
}

#[repr(C)]
pub struct HardFrame {
    /// The action's address, or the vector. It pairs an exit with its entry.
    pub token: Word,
    pub mode: Word,
    pub row: Word,
    /// The next action on the line, and this action's [`CachedRow::place`]. Both are kept after the
    /// exit, so that the next entry can work out its index.
    pub next_action: Word,
    pub place: Word,
    pub entered: EntryTime,
    pub start: Reading,
}

#[repr(C)]
pub struct SoftFrame {
    /// One more than the softirq that is running; 0 if none is.
    pub open: Word,
    pub mode: Word,
    pub cause_count: Word,
    /// Which of the causes' rows gets the run. In memory, it costs the verifier fewer states.
    pub chosen_row: Word,
    pub causes: [Word; MAX_CAUSES],
    pub entered: EntryTime,
    pub start: Reading,
    pub end: Reading,
    /// The time and events that passed while this task was switched out. Only the `sched_switch`
    /// program writes it.
    pub switched_out: Reading,
}

/// The call of a threaded handler or a NAPI thread, from wake-up until it waits again, or a work item.
#[repr(C)]
pub struct ThreadCall {
    /// What it serves, with its [`task_kind`]; 0 if no call is open.
    pub action: Word,
    pub row: Word,
    /// The [`Cpu::measured`] of the CPU that `row` belongs to.
    pub row_cpu: Word,
    pub counted: Word,
    /// This is the second thread of a handler that was forced into the first.
    pub is_secondary: Word,
    /// An interrupt woke the thread. If not, we missed the call's start, and count its time but no
    /// call.
    pub was_woken: Word,
    /// It may be the rest of a call that was ended too early.
    pub is_rest: Word,
    /// The thread's stack pointer while it slept in `irq_wait_for_interrupt`; 0 if unknown.
    pub waiting_depth: Word,
    /// It last left the CPU in an interruptible sleep.
    pub slept: Word,
    /// How many times it has been on a CPU.
    pub slices: Word,
    pub entered: EntryTime,
    pub victim: Process,
    pub start: Reading,
    /// The sum of its slices so far.
    pub total: Reading,
    /// The part of `total`, and of `slices`, that has not been added to a row yet.
    pub pending: Reading,
    pub pending_slices: Word,
    /// What queued a work item or woke a NAPI thread.
    pub cause: Word,
    /// A work item's function.
    pub function: Word,
}

impl ThreadCall {
    #[inline(always)]
    pub fn kind(&self) -> u64 {
        self.action.get() & task_kind::MASK
    }
}

/// What belongs to the running task. Like registers, it is saved and restored at a task switch.
#[repr(C)]
pub struct TaskState {
    pub soft: SoftFrame,
    pub call: ThreadCall,
}

/// The raises of one softirq: a ring that the raise program fills and the entry program drains.
#[repr(C)]
pub struct Raises {
    pub made: Word,
    pub taken: Word,
    pub first_at: Word,
    pub causes: [Word; MAX_CAUSES],
    /// The first cause of the run before.
    pub last_cause: Word,
}

/// Who last sent this CPU one kind of IPI. Any CPU writes it, so it carries a checksum.
#[repr(C)]
pub struct IpiSender {
    pub checksum: Word,
    pub cpu: Word,
    pub function: Word,
    pub sender: Process,
}

#[derive(Clone, Copy)]
pub enum Ipi {
    Reschedule,
    Call,
    Work,
}

/// Programs that can interrupt each other are in different layers, and never write the same word.
#[derive(Clone, Copy)]
pub enum Layer {
    /// Interrupts are off: handlers, vectors, raises and task switches.
    Hard,
    Soft,
    /// Work items, and the parts of threads.
    Task,
    Nmi,
}
pub const LAYERS: usize = 4;

#[derive(Clone, Copy)]
pub enum Loss {
    Unpaired,
    TableFull,
    Interrupted,
    Record,
    /// The call was counted, but in a row that is not split, or whose owner is unknown for lack of room.
    Split,
    /// A part was not measured, and is still in what called it.
    Part,
}
pub const LOSSES: usize = 6;

/// How far the arguments of `sched_switch` lie from the stack pointer that `switch_to` saves. With it,
/// a thread's stack depth is known when it leaves the CPU, and so whether it sleeps inside its handler.
#[repr(C)]
pub struct StackOffset {
    /// The task that is used to measure the gap, and where its arguments were when it left the CPU.
    pub task: Word,
    pub mark: Word,
    pub gap: Word,
    /// The gap itself can be 0, as it is on Debian's 5.10 for x86.
    pub has_gap: Word,
    /// The last call was ended without the gap, so its thread may only have slept in the handler.
    pub ended_on_a_guess: Word,
}

#[repr(C, align(64))]
pub struct Cpu {
    /// One more than the CPU's number, if it is measured; else 0. Set by user space.
    pub measured: Word,
    /// On a CPU that is not measured, [`UNMEASURED_DEPTH`]. That saves each handler a test.
    pub hard_depth: Word,
    /// The first of [`SOFTIRQS`] rows for softirqs that are not split.
    pub softirq_rows: Word,
    /// Where this CPU's counters start in their map.
    pub first_counter: Word,
    /// Bit `n`: event `n` has no live counter here. Hotplug sets all; user space clears them.
    pub dead_counters: Word,
    /// The address of the last task but ksoftirqd that was seen in a softirq.
    pub softirq_host: Word,
    /// Calls shorter than this are not traced.
    pub trace_threshold: Word,
    pub hotplug_steps: Word,
    /// A function is running at another CPU's request.
    pub in_remote_call: Word,
    /// When the last counted call of each [`Way`](super::Way) ended.
    pub last_ends: [Word; WAYS],
    /// The calls that were not counted, since the last pause of each way.
    pub passes: [Word; WAYS],
    /// The first words of the name of the handler that is being called.
    pub name: [Word; CACHED_NAME_WORDS],
    pub hard: [HardFrame; MAX_DEPTH],
    /// The sum of all measured hardirq and vector frames.
    pub hard_total: Reading,
    pub task: TaskState,
    /// The sum of all measured softirq frames, kept only for threads.
    pub soft_total: Reading,
    pub hard_end: Reading,
    pub rings: [Ring; LAYERS],
    /// Softirq frames of this CPU whose tasks are switched out.
    pub parked_softirqs: Word,
    pub stack_offset: StackOffset,
    pub raises: [Raises; SOFTIRQS],
    pub ipi_senders: [IpiSender; 3],
    /// The cause of the NET_RX on another CPU that has steered packets here. That CPU writes it.
    pub steered_by: Word,
    pub unmeasured: Unmeasured,
    pub lost: [[Word; LOSSES]; LAYERS],
    /// How many more losses may be logged. Each log record raises an interrupt to wake its reader,
    /// and that one can be lost too, so without a limit the log could feed itself.
    pub log_budget: [Word; LAYERS],
    /// A copy of the `struct irqaction` being identified.
    pub action: [Word; 24],
    /// Its entry in the table of [`Details`](super::Details).
    pub details: Word,
    /// Set in calibration's state: count every call, whichever task it interrupts.
    pub counts_any_task: Word,
    /// How many members the sampled group has beside its leader.
    pub member_count: Word,
    /// The group members' counts at the last sample.
    pub members: [Word; super::MAX_MEMBERS],
    pub gauges: [Gauge; WAYS],
    pub row_cache: [CachedRow; CACHED_ROWS],
    pub hard_pool: Pool,
    pub soft_pool: Pool,
    /// Its entry in the table of [`Window`](super::Window)s.
    pub window: Word,
    /// The address of this CPU's ksoftirqd, once seen. It never exits, so no other task gets that address.
    pub ksoftirqd: Word,
}

impl Cpu {
    /// Marks a row as not selected. If a program is refilling the row's cache entry at that moment,
    /// it goes on measuring the handler, which only costs time.
    #[cfg(not(target_arch = "bpf"))]
    pub fn ignore(&self, row: &Row) {
        row.ignored.set(1);
        if let Some(entry) = element(&self.row_cache, row.cache_entry.get()) {
            entry.row.replace(row.id.get(), row.id.get() | IGNORED);
        }
    }

    /// Makes the next call look its row up again.
    #[inline(always)]
    pub(crate) fn forget_cached(&self, row: &Row) {
        if let Some(entry) = element(&self.row_cache, row.cache_entry.get()) {
            entry.place.set(0);
        }
    }

    /// The frame of the handler or vector that is running.
    #[inline(always)]
    pub(crate) fn top_frame(&self) -> Option<&HardFrame> {
        element(&self.hard, self.hard_depth.get().wrapping_sub(1))
    }
}
