use crate::Word;
use crate::accounting::device::Queues;
use crate::layout::{
    CallRecord, Cpu, Details, Distribution, Extra, IndexEntry, Key, Loss, Moment, PartStack,
    Process, Row, TaskState, Window,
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

/// All that the accounting needs from the kernel.
pub trait Machine: Configured {
    fn clock(self) -> u64;
    /// The kernel's `jiffies`, which costs next to nothing.
    fn tick(self) -> u64;
    fn read_count(self, counter: u64) -> Option<u64>;
    /// The count, the time enabled and the time running.
    fn read_timed(self, counter: u64) -> Option<[u64; 3]>;

    fn row(self, id: u64) -> Option<&'static Row>;
    fn details(self, cpu: &Cpu) -> Option<&'static Details>;
    fn index_entry(self, position: u64) -> Option<&'static IndexEntry>;
    fn distribution(self, row: u64, which: Extra) -> Option<&'static Distribution>;
    fn call_record(self, index: u64) -> Option<&'static CallRecord>;
    fn window_of(self, cpu: &Cpu) -> Option<&'static Window>;
    fn moment(self, index: u64) -> Option<&'static Moment>;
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
