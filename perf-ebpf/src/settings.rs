//! Load-time constants. The verifier removes the code that they switch off.
//!
//! In the object each use of a setting is a 64-bit immediate that holds [`MARKER`] above the
//! setting's number. The loader writes the value over it, so a setting costs no memory access.
#![cfg_attr(target_arch = "bpf", allow(unsafe_code))]

/// The upper half of an immediate that stands for a setting.
pub const MARKER: u32 = 0x5e77_1465;

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Settings {
            $($(#[$doc])* pub $name: u64,)*
        }

        /// Read access to the settings.
        pub trait Configured: Copy {
            /// Where the settings are, unless they are in the instructions.
            #[cfg(not(target_arch = "bpf"))]
            fn settings(self) -> Settings;

            $($(#[$doc])* #[inline(always)]
            fn $name(self) -> u64 {
                #[cfg(not(target_arch = "bpf"))]
                return self.settings().$name;
                #[cfg(target_arch = "bpf")]
                return immediate::<{ (MARKER as u64) << 32 | Number::$name as u64 }>();
            })*
        }

        #[allow(non_camel_case_types)]
        enum Number {
            $($name,)*
        }

        impl Settings {
            /// The value for the immediate whose lower half is `number`.
            pub fn value(&self, number: u32) -> Option<u64> {
                $(if number == Number::$name as u32 {
                    return Some(self.$name);
                })*
                None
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

settings! {
    /// How many events are counted.
    events,
    /// How many of them, from the first, are read with their enabled and running times.
    timed_events,
    /// `events + 2 * timed_events`.
    slots,
    /// Bit `n`: softirq `n` is selected.
    softirqs,
    /// Bit `n`: softirq `n` is selected, or can matter to something that is.
    tracked_softirqs,
    /// Bit `n % 64`: system vector `n` is selected, or can be a cause.
    vectors,
    /// Some line's handlers must be told apart.
    handlers,
    /// Threaded handlers are selected, or can be causes.
    threads,
    /// Softirqs can be preempted (`PREEMPT_RT`).
    preemptible_softirqs,
    /// Contexts are tracked for a sampler and not measured.
    sampling,
    /// Any of the four `by_` settings is on.
    split,
    by_victim,
    by_cgroup,
    by_cause,
    by_function,
    latency,
    /// One more than the event whose per-call distribution is kept; 0 for none.
    histogram_event,
    /// Single calls go to the trace buffer.
    trace,
    /// Only interrupts that hit a watched process, thread or cgroup count.
    watch,
    watch_processes,
    watch_threads,
    /// How many cgroups are watched.
    watch_cgroups,
    /// The device and inode of our pid namespace; 0 in the initial one.
    pid_namespace_device,
    pid_namespace_inode,
    /// The contexts, as [`Key::context`](crate::layout::Key), in which each kind of IPI arrives.
    reschedule_ipi,
    call_ipi,
    single_call_ipi,
    work_ipi,
    /// Losses are logged.
    diagnostics,
    /// The entry of the CPU table that calibration uses.
    calibration_state,
    /// The sampler fires from a maskable interrupt, so any hardirq frame is its own.
    sample_from_timer,
    /// Samples outside all contexts are kept, and the rest dropped.
    sample_outside,
    /// How many group members are read at each sample.
    sample_members,
    /// How much of a `struct irqaction` holds the members below.
    action_size,
    action_handler,
    action_dev_id,
    action_next,
    action_thread_fn,
    action_thread,
    action_irq,
    action_thread_flags,
    action_name,
    kthread_data,
    task_comm,
    task_state,
    task_pid,
    task_tgid,
    task_group_leader,
    task_kthread,
    task_works,
    /// Where a task that is switched out keeps its stack pointer; 0 if unknown.
    task_stack_pointer,
}
