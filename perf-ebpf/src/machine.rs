use crate::Word;
use crate::layout::{
    CallRecord, Cpu, Details, Distribution, Extra, Handoff, IndexEntry, Key, LateWakeup,
    LedgerPage, Loss, PartStack, Process, Relay, Row, Sleepers, TaskState, TimerInterrupt, Window,
    WindowRecord,
};
use crate::settings::Configured;

/// The members of a `struct irqaction` that don't go into a [`Key`].
#[derive(Clone, Copy)]
pub struct Action {
    pub irq: u32,
    /// The address of its name.
    pub name: u64,
    pub thread_fn: u64,
}

/// A handler that is about to be called: the members of its `struct irqaction` that each call reads.
pub trait Handler: Copy {
    fn address(self) -> u64;
    fn next(self) -> u64;
    fn dev_id(self) -> u64;
    /// The address of its name.
    fn name(self) -> u64;
}

/// An interrupt thread or a NAPI thread that is being switched in.
#[derive(Clone, Copy)]
pub struct ThreadWakeup {
    /// As in [`ThreadCall`](crate::layout::ThreadCall).
    pub action: u64,
    /// An interrupt is waiting for it.
    pub has_work: bool,
}

/// What is known of a device's receive queues.
#[derive(Clone, Copy, PartialEq)]
pub enum Queues {
    One,
    /// A driver writes the queue into its packets.
    Recorded,
    /// A virtual device's packets may still have the sender's queue.
    Unknown,
}

/// All that the accounting needs from the kernel.
pub trait Machine: Configured {
    fn clock(self) -> u64;
    /// The kernel's `jiffies`, which costs next to nothing.
    fn tick(self) -> u64;
    fn read_count(self, counter: u64) -> Option<u64>;
    /// The count, the time enabled and the time running.
    fn read_timed(self, counter: u64) -> Option<[u64; 3]>;
    /// Runs some of the kernel that only the [gauge](crate::accounting::cold) uses.
    fn run_unused_code(self);

    fn row(self, id: u64) -> Option<&'static Row>;
    fn details(self, cpu: &Cpu) -> Option<&'static Details>;
    fn index_entry(self, position: u64) -> Option<&'static IndexEntry>;
    fn distribution(self, row: u64, which: Extra) -> Option<&'static Distribution>;
    fn call_record(self, index: u64) -> Option<&'static CallRecord>;
    fn window_of(self, cpu: &Cpu) -> Option<&'static Window>;
    fn window_record(self, index: u64) -> Option<&'static WindowRecord>;
    fn ledger_page(self, index: u64) -> Option<&'static LedgerPage>;
    /// Tells `-vv` of a loss.
    fn log(self, loss: Loss, context: u64);

    /// Fills in the key's members of the action, but not its name.
    fn describe_action(self, cpu: &Cpu, action: u64, key: &Key) -> Action;
    /// Fills in the key's name, and returns its length.
    fn read_name(self, address: u64, key: &Key) -> u64;
    /// Reads kernel memory into the first words of [`Cpu::name`]. If that fails, they are zeros.
    fn read_name_words(self, cpu: &Cpu, address: u64, bytes: u64) -> bool;
    /// Fills in the key's name from a NAPI instance's device, and returns its poll function.
    fn describe_napi(self, napi: u64, key: &Key) -> u64;
    /// Fills in the first four words of the key's name. `unit` tells a disk from a network device.
    fn read_device_name(self, device: u64, unit: u64, key: &Key);
    /// The inode of a network device's namespace.
    fn network_namespace(self, device: u64) -> u64;
    /// Where a network device's packets come from: see [`link`](crate::layout::link).
    fn link_of(self, device: u64) -> u64;
    /// Whether GRO or the hardware can have merged the packets that it passes up.
    fn merges_packets(self, device: u64) -> bool;
    fn receive_queues(self, device: u64) -> Queues;
    /// Whether its driver runs an XDP program, which sees packets that are never passed up.
    fn has_xdp(self, device: u64) -> bool;
    fn describe_current(self, process: &Process);
    fn current_cgroup(self) -> u64;
    fn current_is_watched(self) -> bool;
    fn current_is_idle(self) -> bool;
    fn current_is_ksoftirqd(self, cpu: &Cpu) -> bool;

    fn as_measured_thread(self, task: u64) -> Option<ThreadWakeup>;
    /// Whether the thread of the action that `key` describes is a secondary one.
    fn is_secondary_thread(self, task: u64, key: &Key) -> bool;
    /// The secondary action of `action`, if its thread has been woken and has yet to run.
    fn woken_secondary(self, action: u64) -> Option<u64>;
    /// The kernel's `TASK_*` bits.
    fn state_of(self, task: u64) -> u64;
    /// The stack pointer of a task that is switched out; 0 if unknown.
    fn saved_stack_pointer(self, task: u64) -> u64;
    /// Whether an interrupt thread has got as far as its loop.
    fn has_started(self, task: u64) -> bool;
    /// Where the wake-up of a thread, or the queuing of a work item, is noted: its time, its cause
    /// and a check. Two can share an entry.
    fn wakeup(self, address: u64) -> Option<&'static [Word; 3]>;
    /// Saves a task's state under an address; false if there is no room.
    fn park(self, address: u64, state: &TaskState) -> bool;
    fn parked(self, address: u64) -> Option<&'static TaskState>;
    /// False if nothing was there. What `parked` gave stays readable until this CPU next parks.
    fn discard_parked(self, address: u64) -> bool;
    /// Restores and discards what `park` saved; false if there was nothing.
    fn unpark(self, address: u64, state: &TaskState) -> bool;
    fn park_parts(self, task: u64, stack: &PartStack) -> bool;
    fn unpark_parts(self, task: u64, stack: &PartStack);
}

/// What timing wake-ups needs beside that. A task's *ids* are its thread id below its process id.
pub trait Scheduler: Machine {
    fn current_cpu(self) -> u64;
    /// In the initial pid namespace, as all ids are unless they say otherwise. 0 for the idle task.
    fn current_ids(self) -> u64;
    /// The same in our pid namespace, or [`FOREIGN_IDS`](crate::layout::FOREIGN_IDS).
    fn current_own_ids(self) -> u64;
    /// Whether the current task's wake-ups are timed.
    fn times_current(self) -> bool;
    /// The same for any task. It can miss one that was listed by its ids in our pid namespace.
    fn times(self, ids: u64) -> bool;
    fn ids_of(self, task: u64) -> u64;
    /// The CPU whose run queue has the task.
    fn cpu_of(self, task: u64) -> u64;
    /// The kernel's `TASK_*` bits.
    fn run_state(self, task: u64) -> u64;
    /// The kernel's `prio`, which is lower for a more urgent task.
    fn priority_of(self, task: u64) -> i64;
    fn name_of(self, task: u64) -> [u64; 2];
    fn is_kernel_thread(self, task: u64) -> bool;
    /// At a task switch: how long ago the task was put on its run queue, if the kernel keeps that.
    fn time_since_queued(self, task: u64) -> Option<u64>;
    /// The same for when it got the CPU.
    fn time_since_arrival(self, task: u64) -> Option<u64>;

    /// The `struct cfs_rq` of the task's cgroup on its CPU.
    fn queue_of(self, task: u64) -> u64;
    /// Whether that cgroup, or one above it, has used up its quota there.
    fn is_over_quota(self, task: u64) -> bool;
    /// Whether a quota holds the task itself, on a kernel that throttles single tasks.
    fn is_throttled(self, task: u64) -> bool;
    /// For how long a queue has been throttled, in all.
    fn throttled_time(self, queue: u64) -> u64;
    /// The id of the highest cgroup that is over its quota, or else of the task's own.
    fn throttled_cgroup(self, task: u64) -> u64;
    fn is_rt_throttled(self, task: u64) -> bool;
    /// When a deadline task's budget is to be replenished, or last was after it had run out.
    fn replenished_at(self, task: u64) -> u64;
    /// Whether a deadline task has given up the rest of its budget; `None` if that can't be read.
    fn has_yielded(self, task: u64) -> Option<bool>;

    /// The ids of an action's thread; 0 if it has none.
    fn thread_of(self, action: u64) -> u64;
    fn secondary_of(self, action: u64) -> u64;
    /// Whether an action's thread has an interrupt that it has yet to take up.
    fn is_pending(self, action: u64) -> bool;
    /// Fills in the name of a network device, or zeros for 0.
    fn read_interface_name(self, device: u64, name: &[Word; 2]);
    /// Where the chain of a packet or of a remote call is kept. Two can share an entry.
    fn handoff(self, address: u64) -> Option<&'static Handoff>;
    /// The same for a thread.
    fn relay(self, ids: u64) -> Option<&'static Relay>;
    fn sleepers(self, ids: u64) -> Option<&'static Sleepers>;
    fn late_wakeup(self, index: u64) -> Option<&'static LateWakeup>;
    fn timer_interrupt(self, index: u64) -> Option<&'static TimerInterrupt>;
}
