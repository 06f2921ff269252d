//! Load-time constants. The verifier removes the code that they switch off.
//!
//! In the object each use of a setting is a 64-bit immediate that holds [`MARKER`] above the
//! setting's number. The loader writes the value over it, so a setting costs no memory access.
#![cfg_attr(target_arch = "bpf", allow(unsafe_code))]

/// The upper half of an immediate that stands for a setting.
pub const MARKER: u32 = 0x5e77_1465;
/// The same for a setting that is the offset of the load after it. The loader writes the value into
/// that load, and removes the immediate.
pub const OFFSET_MARKER: u32 = MARKER + 1;
/// The operand of an `and` that stands for [`narrow`].
pub const NARROW_MARKER: u32 = MARKER + 2;

/// The programs that run for each interrupt are compiled once for each tier, with the settings of
/// higher tiers fixed at 0. What the verifier leaves of unused code is slower than what the
/// compiler leaves, and much slower to load.
pub mod tier {
    /// Calls and time.
    pub const TIME: u8 = 0;
    /// One event without running times. Its own settings are fixed at 1, so it has no loops.
    pub const ONE_EVENT: u8 = 1;
    pub const EVENTS: u8 = 2;
    pub const FULL: u8 = 3;
    /// The same for a program whose arguments have no types.
    pub const UNTYPED: u8 = 4;
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $tier:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Settings {
            $($(#[$doc])* pub $name: u64,)*
        }

        /// Read access to the settings.
        pub trait Configured: Copy {
            const TIER: u8;

            /// Where the settings are, unless they are in the instructions.
            #[cfg(not(target_arch = "bpf"))]
            fn settings(self) -> Settings;

            /// The tier whose shortcuts apply. The simulation has one build for all tiers.
            #[inline(always)]
            fn tier(self) -> u8 {
                #[cfg(not(target_arch = "bpf"))]
                return self.settings().tier();
                #[cfg(target_arch = "bpf")]
                return Self::TIER;
            }

            $($(#[$doc])* #[inline(always)]
            fn $name(self) -> u64 {
                if !matches!(Self::TIER, tier::$tier..) {
                    return 0;
                }
                if matches!((Self::TIER, tier::$tier), (tier::ONE_EVENT, tier::ONE_EVENT)) {
                    return 1;
                }
                #[cfg(not(target_arch = "bpf"))]
                return self.settings().$name;
                #[cfg(target_arch = "bpf")]
                return immediate::<{ (MARKER as u64) << 32 | Number::$name as u64 }>();
            })*
        }

        /// The settings' numbers.
        #[allow(non_camel_case_types, missing_docs)]
        pub enum Number {
            $($name,)*
        }

        impl Settings {
            /// The number of the setting that stands for a map.
            pub const COUNTER_MAP: u32 = Number::counter_map as u32;

            /// The value for the immediate whose lower half is `number`.
            pub fn value(&self, number: u32) -> Option<u64> {
                $(if number == Number::$name as u32 {
                    return Some(self.$name);
                })*
                None
            }

            /// The lowest tier that has all of these settings.
            pub fn tier(&self) -> u8 {
                let mut highest = if self.events > 1 { tier::EVENTS } else { tier::TIME };
                $(if self.$name != 0 {
                    highest = tier::$tier.max(highest);
                })*
                highest
            }
        }
    };
}

#[cfg(target_arch = "bpf")]
#[inline(always)]
fn immediate<const MARKED: u64>() -> u64 {
    let value;
    // SAFETY: it loads a constant into a register and does nothing else.
    unsafe {
        core::arch::asm!("{} = {} ll", out(reg) value, const MARKED, options(pure, nomem, nostack))
    };
    value
}

/// Loads the word that lies a setting's value behind `address`, in one instruction.
///
/// # Safety
///
/// That word must be readable.
#[cfg(target_arch = "bpf")]
#[inline(always)]
pub unsafe fn load_at<const NUMBER: u64>(address: u64) -> u64 {
    let value;
    // SAFETY: the caller vouches for the load, and it does nothing else.
    unsafe {
        core::arch::asm!(
            "{0} = {2} ll",
            "{0} = *(u64 *)({1} + 0)",
            out(reg) value,
            in(reg) address,
            const (OFFSET_MARKER as u64) << 32 | NUMBER,
            options(readonly, nostack)
        )
    };
    value
}

/// Cuts a word to the size of the kernel's pointers. The loader removes it where they have 64 bits.
#[cfg(target_arch = "bpf")]
#[inline(always)]
pub fn narrow(mut value: u64) -> u64 {
    // SAFETY: it changes a register and does nothing else.
    unsafe {
        core::arch::asm!("{} &= {}", inout(reg) value, const NARROW_MARKER, options(pure, nomem, nostack))
    };
    value
}

settings! {
    /// How many events are counted.
    events: ONE_EVENT,
    /// How many of them, from the first, are read with their enabled and running times.
    timed_events: EVENTS,
    /// `events + 2 * timed_events`.
    slots: ONE_EVENT,
    /// Bit `n`: softirq `n` is selected.
    softirqs: TIME,
    /// Bit `n`: softirq `n` is selected, or can matter to something that is.
    tracked_softirqs: TIME,
    /// Bit `n % 64`: system vector `n` is selected, or can be a cause.
    vectors: TIME,
    /// Some line's handlers must be told apart.
    handlers: TIME,
    /// The line table has a line that is not wanted.
    filters_lines: TIME,
    /// Something that runs in a thread is selected, or can be a cause.
    threads: TIME,
    /// NAPI threads are among them.
    napi: TIME,
    work_items: FULL,
    nested_threads: FULL,
    /// Either of those two, with which any task can have a call open.
    task_calls: FULL,
    nmi_handlers: TIME,
    /// A call that ends after a pause gauges how cold the probe is.
    gauges: TIME,
    /// Calls are divided into parts: callbacks, devices or chosen functions.
    parts: FULL,
    by_callback: FULL,
    by_device: FULL,
    /// It excludes `by_device`.
    by_owner: FULL,
    /// Who asks for work is noted. That takes knowing of every interrupt, selected or not.
    notes_owners: FULL,
    /// So CPUs that are not measured must know when they are in one.
    marks_unmeasured: FULL,
    /// `parts` or `nested_threads`.
    scopes: FULL,
    /// Each tasklet is a call of its softirq, in its function's row. It excludes `parts`.
    tasklet_calls: FULL,
    /// Softirqs can be preempted (`PREEMPT_RT`).
    preemptible_softirqs: FULL,
    /// Contexts are tracked for a sampler and not measured.
    sampling: FULL,
    /// Any of the next four is on.
    split: FULL,
    by_victim: FULL,
    by_cgroup: FULL,
    by_cause: FULL,
    by_function: FULL,
    latency: FULL,
    /// A context's durations are those of whole calls, with their parts.
    whole_calls: FULL,
    /// One more than the event whose per-call distribution is kept; 0 for none.
    histogram_event: FULL,
    /// Single calls go to the trace rings.
    trace: FULL,
    /// All calls, parts and task switches go to the moving window. It needs `trace`.
    window: FULL,
    /// The wake-ups of the tasks in the table of watched ones are timed. It needs `window`.
    lateness: FULL,
    /// With it: our own process, in our pid namespace.
    own_process: TIME,
    /// Only interrupts that hit a watched process, thread or cgroup count.
    watch: FULL,
    watch_processes: FULL,
    watch_threads: FULL,
    /// A task is watched only until its exit takes its perf counters away.
    watch_while_counted: FULL,
    /// How many cgroups are watched.
    watch_cgroups: FULL,
    /// The device and inode of our pid namespace; 0 in the initial one.
    pid_namespace_device: TIME,
    pid_namespace_inode: TIME,
    /// The contexts, as [`Key::context`](crate::layout::Key), in which each kind of IPI arrives.
    reschedule_ipi: TIME,
    call_ipi: TIME,
    single_call_ipi: TIME,
    work_ipi: TIME,
    /// Losses are logged.
    diagnostics: FULL,
    /// The entry of the CPU table that calibration uses.
    calibration_state: TIME,
    /// The softirq that calibration poses as.
    calibration_softirq: TIME,
    /// The descriptor of the array of counters. The loader makes it a reference to that map.
    counter_map: TIME,
    /// Samples outside all contexts are kept, and the rest dropped.
    sample_outside: FULL,
    /// The kernel's pointers have 32 bits.
    narrow_pointers: TIME,
    /// There are no BTF tracepoints, so each member of an argument takes a helper to read.
    untyped: TIME,
    /// How much of a `struct irqaction` holds the members below.
    action_size: TIME,
    action_handler: TIME,
    action_dev_id: TIME,
    action_next: TIME,
    action_thread_fn: TIME,
    action_thread: TIME,
    action_secondary: TIME,
    action_irq: TIME,
    action_thread_flags: TIME,
    action_name: TIME,
    kthread_data: TIME,
    task_comm: TIME,
    task_state: TIME,
    task_flags: TIME,
    /// 0 if unknown, as are `clock_base_offset`, `task_cpu`, `task_replenished_at`, `task_yielded`,
    /// `napi_dev` and `skb_dev`.
    task_perf_context: TIME,
    task_pid: TIME,
    task_tgid: TIME,
    task_group_leader: TIME,
    task_kthread: TIME,
    task_works: TIME,
    work_func: TIME,
    hrtimer_function: TIME,
    hrtimer_is_soft: TIME,
    hrtimer_due: TIME,
    hrtimer_expiry: TIME,
    hrtimer_base: TIME,
    clock_base_offset: TIME,
    task_priority: TIME,
    task_cpu: TIME,
    /// Two times in `sched_info`, or 0 without it, and their clock in `struct rq`.
    task_queued_at: TIME,
    task_arrived_at: TIME,
    run_queue_now: TIME,
    /// For CPU quotas. `queue_throttle_count` is 0 on a kernel that has none, and `task_throttled` on
    /// one that throttles whole queues.
    task_entity: TIME,
    task_queue: TIME,
    task_throttled: TIME,
    entity_parent: TIME,
    entity_queue: TIME,
    queue_throttle_count: TIME,
    queue_run_queue: TIME,
    queue_group: TIME,
    group_cgroup: TIME,
    /// A queue's throttled time so far, when it was last throttled, and the clock of both in `struct
    /// rq`, less `run_queue_lag` unless that is 0.
    queue_throttled_time: TIME,
    queue_throttled_at: TIME,
    run_queue_clock: TIME,
    run_queue_lag: TIME,
    /// `rt_throttled` is in the task's own real-time queue or, if `task_rt_queue` is 0, in `struct rq`.
    task_rt_queue: TIME,
    rt_throttled: TIME,
    task_replenished_at: TIME,
    /// In bits.
    task_yielded: TIME,
    timer_function: TIME,
    napi_dev: TIME,
    napi_poll: TIME,
    napi_thread: TIME,
    net_device_name: TIME,
    net_device_net: TIME,
    net_device_rx_queues: TIME,
    net_device_link_ops: TIME,
    net_device_flags: TIME,
    net_device_index: TIME,
    net_device_polls: TIME,
    /// The program and the link of XDP in the driver.
    net_device_xdp: TIME,
    /// The driver's own data. That of veth and netkit begins with the peer.
    net_device_private: TIME,
    net_inode: TIME,
    skb_head: TIME,
    skb_end: TIME,
    skb_input_index: TIME,
    shared_info_segments: TIME,
    skb_dev: TIME,
    skb_queue_mapping: TIME,
    request_queue: TIME,
    request_flags: TIME,
    request_length: TIME,
    /// Where a request has its disk; 0 if only its queue does.
    request_disk: TIME,
    queue_disk: TIME,
    disk_name: TIME,
    request_bio: TIME,
    bio_sector: TIME,
    /// The tracepoints of bios have the queue for their first argument.
    bio_follows_queue: TIME,
    clock_base_running: TIME,
    task_mm: TIME,
    task_active_mm: TIME,
    sock_family: TIME,
    sock_socket: TIME,
    /// 0 if sockets have no cgroup.
    sock_cgroup: TIME,
    /// From a `struct socket` to the number of its inode.
    socket_inode: TIME,
    cgroup_node: TIME,
    node_id: TIME,
    /// In the `struct pt_regs` of a kprobe: the instruction, the stack and the first argument.
    regs_instruction: TIME,
    regs_stack: TIME,
    regs_argument: TIME,
    /// How far a return moves the stack pointer.
    return_pop: TIME,
    /// Where a task that is switched out keeps its stack pointer; 0 if unknown.
    task_stack_pointer: TIME,
}
