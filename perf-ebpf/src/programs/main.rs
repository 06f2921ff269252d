//! The BPF programs: each takes a tracepoint's arguments and hands them to the accounting.
//!
//! The kernel skips a program that is already running on the CPU, so none serves two layers.
#![no_std]
#![no_main]
#![allow(missing_docs)]

mod kernel;
mod maps;
mod sampling;

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{btf_tracepoint, raw_tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, RawTracePointContext};
use kernel::{CopiedAction, FULL, Kernel, TypedAction, peek, pointer};
use perf_ebpf::accounting::{cause, hard, lose, nmi, soft, task, work};
use perf_ebpf::layout::{
    CALIBRATING_SOFTIRQS, Cpu, Ipi, Kind, Layer, Loss, SOFTIRQS, Way, line, watched,
};
use perf_ebpf::settings::{Configured, tier};
use perf_ebpf::{Handler, Machine};

/// Declares a raw tracepoint program whose body can leave early with `?`.
/// With four names, it declares one for each tier.
macro_rules! program {
    ($(#[$doc:meta])* fn $name:ident($m:pat_param, $context:pat_param) $body:block) => {
        program!(@tier FULL, $(#[$doc])* $name, $m, $context, $body);
    };
    (fn $time:ident | $one:ident | $events:ident | $full:ident($m:pat_param, $context:pat_param) $body:block) => {
        program!(@tier TIME, $time, $m, $context, $body);
        program!(@tier ONE_EVENT, $one, $m, $context, $body);
        program!(@tier EVENTS, $events, $m, $context, $body);
        program!(@tier FULL, $full, $m, $context, $body);
    };
    (@tier $tier:ident, $(#[$doc:meta])* $name:ident, $m:pat_param, $context:pat_param, $body:block) => {
        $(#[$doc])*
        #[raw_tracepoint]
        pub fn $name(context: RawTracePointContext) -> u32 {
            #[inline(always)]
            fn run($m: Kernel<{ tier::$tier }>, $context: &RawTracePointContext) -> Option<()> {
                $body;
                Some(())
            }
            run(Kernel, &context);
            0
        }
    };
}

mod functions;
mod owners;
mod parts;
mod scheduling;
mod survey;

#[inline(always)]
fn arg(context: &RawTracePointContext, index: usize) -> u64 {
    context.arg(index)
}

#[inline(always)]
fn is_wanted_vector(m: impl Machine, vector: u32) -> bool {
    m.vectors() >> (vector & 63) & 1 != 0
}

#[inline(always)]
fn tracked_softirq(m: impl Machine, context: &RawTracePointContext) -> Option<u32> {
    let softirq = arg(context, 0);
    (softirq < SOFTIRQS as u64 && soft::is_among(m.tracked_softirqs(), softirq))
        .then_some(softirq as u32)
}

#[inline(always)]
fn enter_handler<const TIER: u8>(m: Kernel<TIER>, cpu: &Cpu, irq: u64, handler: impl Handler) {
    // The verifier removes the case that does not apply, which leaves the first without any test.
    if m.filters_lines() == 0 {
        return hard::enter_handler(m, cpu, irq, handler, true);
    }
    let line = m.line(irq as u32);
    if line != line::NMI {
        hard::enter_handler(m, cpu, irq, handler, line == line::WANTED);
    }
}

/// Only a BTF tracepoint may read its arguments' members directly.
macro_rules! handler_entry {
    ($($name:ident: $tier:ident),*) => {$(
        #[btf_tracepoint]
        pub fn $name(context: BtfTracePointContext) -> u32 {
            let m = Kernel::<{ tier::$tier }>;
            owners::mark(m, Layer::Hard, true);
            if let Some(cpu) = m.any_cpu(m.cpu_number().into()) {
                enter_handler(m, cpu, context.arg(0), TypedAction(context.arg(1)));
            }
            0
        }
    )*};
}

handler_entry!(handler_entry_0: TIME, handler_entry_1: ONE_EVENT, handler_entry_2: EVENTS, handler_entry: FULL);

program! {
    fn untyped_handler_entry_0 | untyped_handler_entry_1 | untyped_handler_entry_2 | untyped_handler_entry(m, context) {
        owners::mark(m, Layer::Hard, true);
        let (cpu, irq) = (m.any_cpu(m.cpu_number().into())?, arg(context, 0));
        // An NMI must not overwrite the copy that the program below it is reading.
        if m.filters_lines() == 0 || m.line(irq as u32) != line::NMI {
            enter_handler(m, cpu, irq, CopiedAction::new(cpu, arg(context, 1)));
        }
    }
}

program! { fn handler_exit_0 | handler_exit_1 | handler_exit_2 | handler_exit(m, context) {
    owners::mark(m, Layer::Hard, false);
    // A CPU that is not measured has no frames.
    let cpu = m.any_cpu(m.cpu_number().into())?;
    if !hard::exit(m, cpu, Way::Handler, arg(context, 1), || arg(context, 2) & 3 != 0) && cpu.measured.is_set() {
        let irq = arg(context, 0) as u32;
        if m.line(irq) == line::WANTED {
            lose(m, cpu, Layer::Hard, Loss::Unpaired, Kind::Hardirq.context(irq));
        }
    }
}}

program! { fn vector_entry_0 | vector_entry_1 | vector_entry_2 | vector_entry(m, context) {
    let vector = arg(context, 0) as u32;
    owners::mark(m, Layer::Hard, true);
    hard::enter_vector(m, m.this_cpu()?, vector, is_wanted_vector(m, vector));
}}

program! { fn vector_exit_0 | vector_exit_1 | vector_exit_2 | vector_exit(m, context) {
    owners::mark(m, Layer::Hard, false);
    let (cpu, vector) = (m.this_cpu()?, arg(context, 0) as u32);
    if !hard::exit(m, cpu, Way::Vector, vector.into(), || true) && is_wanted_vector(m, vector) {
        lose(m, cpu, Layer::Hard, Loss::Unpaired, Kind::Vector.context(vector));
    }
}}

program! { fn softirq_entry_0 | softirq_entry_1 | softirq_entry_2 | softirq_entry(m, context) {
    let softirq = tracked_softirq(m, context)?;
    owners::mark(m, Layer::Soft, true);
    soft::enter(m, m.this_cpu()?, softirq);
}}

program! { fn softirq_exit_0 | softirq_exit_1 | softirq_exit_2 | softirq_exit(m, context) {
    let softirq = tracked_softirq(m, context)?;
    owners::mark(m, Layer::Soft, false);
    soft::exit(m, m.any_cpu(m.cpu_number().into())?, softirq);
}}

program! { fn softirq_raise(m, context) {
    let softirq = tracked_softirq(m, context)?;
    cause::raise(m, m.this_cpu()?, softirq);
}}

program! { fn task_switch_0 | task_switch_1 | task_switch_2 | task_switch(m, context) {
    let cpu = m.this_cpu()?;
    // The verifier lets a pointer become a number only by way of a map.
    let stack_mark = &cpu.action[0];
    stack_mark.set(context.as_ptr() as u64);
    let (preempted, prev, next) = (arg(context, 0) & 0xff != 0, arg(context, 1), arg(context, 2));
    task::switch(m, cpu, task::Switch { preempted, prev, next, stack_mark: stack_mark.get() });
}}

program! { fn task_waking(m, context) {
    let task = arg(context, 0);
    m.kind_by_name(task)?;
    cause::wake(m, m.this_cpu(), task);
}}

program! { fn work_queued(m, context) {
    cause::wake(m, m.this_cpu(), arg(context, 2));
}}

program! { fn work_start(m, context) {
    let item = arg(context, 0);
    work::start(m, m.this_cpu()?, item, || pointer(item + m.work_func()));
}}

program! { fn work_end(m, context) {
    work::end(m, m.this_cpu()?, arg(context, 0));
}}

program! { fn nmi_handler(m, context) {
    let time = (arg(context, 1) as i64).max(0) as u64;
    nmi::handler_ran(m, m.this_cpu()?, arg(context, 0), time, arg(context, 2) as u32 != 0);
}}

program! {
    /// Every new task gets its flags here, which also wipes those of the last task with its id.
    fn task_fork(m, context) {
        let child = arg(context, 1);
        let (thread, process) = (peek::<u32>(child + m.task_pid()), peek::<u32>(child + m.task_tgid()));
        m.watched_flags(thread)?.set(if !m.current_is_listed() {
            0
        } else if m.watch_threads() != 0 {
            watched::THREAD
        } else if thread == process {
            watched::PROCESS
        } else {
            0
        });
    }
}

program! {
    /// An exec renames its task straight after it has enabled the task's counters.
    fn task_rename(m, _) {
        m.watch_after_exec()?;
    }
}

program! {
    /// A call that a CPU makes to itself has no `call_single_data`.
    fn remote_call_entry(m, context) {
        m.this_cpu()?.in_remote_call.set((arg(context, 1) != 0).into());
    }
}

program! { fn remote_call_exit(m, _) {
    m.this_cpu()?.in_remote_call.set(0);
}}

program! { fn ipi_send(m, context) {
    let (target, from, callback) = (arg(context, 0) as u32, m.cpu_number(), arg(context, 2));
    // A remote callback is a function call, and `ipi_queue` knows which.
    let ipi = if callback == 0 { Ipi::Reschedule } else { (target == from).then_some(Ipi::Work)? };
    cause::send_ipi(m, m.cpu(target.into())?, ipi, from, callback);
}}

program! { fn ipi_queue(m, context) {
    let target = m.cpu(arg(context, 0) & 0xffff_ffff)?;
    cause::send_ipi(m, target, Ipi::Call, m.cpu_number(), arg(context, 2));
    cause::steer(m.this_cpu()?, target);
}}

program! {
    /// A CPU that goes down takes its counters along, and they read as if they had stood still.
    fn cpu_hotplug(m, context) {
        let cpu = m.cpu(arg(context, 0) & 0xffff_ffff)?;
        let (target, step) = (arg(context, 1) as i32, arg(context, 2) as i32);
        // Before 6.2 the boot CPU's target stays 0, so a module's new callback would look like a step
        // down. A CPU that goes down has a target above 0 for its first steps, and 0 for the last.
        if target < step && (target != 0 || cpu.hotplug_steps.is_set()) {
            cpu.hotplug_steps.add(1);
            cpu.dead_counters.set(u64::MAX);
        }
    }
}

/// Calibration runs the real accounting, on a state of its own, from a tracepoint that we can fire.
/// Only the pair that user space has chosen gets past this, and only on the CPU that it names.
#[inline(always)]
fn calibration_state(pair: u64) -> Option<&'static Cpu> {
    let m = FULL;
    let chosen = u64::from(m.cpu_number()) + 1 + pair;
    m.any_cpu(m.calibration_state()).filter(|state| state.measured.get() == chosen)
}

/// The task that `signal_generate` names, posing as a handler with that task's name.
#[derive(Clone, Copy)]
struct SignalledTask<'a>(&'a RawTracePointContext);

impl Handler for SignalledTask<'_> {
    #[inline(always)]
    fn address(self) -> u64 {
        arg(self.0, 2)
    }

    #[inline(always)]
    fn next(self) -> u64 {
        0
    }

    #[inline(always)]
    fn dev_id(self) -> u64 {
        0
    }

    #[inline(always)]
    fn name(self) -> u64 {
        FULL.task_comm() + self.address()
    }
}

program! { fn cal_hard_entry_0 | cal_hard_entry_1 | cal_hard_entry_2 | cal_hard_entry(m, context) {
    let cpu = calibration_state(0)?;
    if m.untyped() != 0 {
        CopiedAction::new(cpu, arg(context, 2));
    }
    // No line has this number, so it is looked up like any other and then wanted.
    enter_handler(m, cpu, i32::MAX as u64, SignalledTask(context));
}}

program! { fn cal_hard_exit_0 | cal_hard_exit_1 | cal_hard_exit_2 | cal_hard_exit(m, context) {
    hard::exit(m, calibration_state(0)?, Way::Handler, arg(context, 2), || true);
}}

program! { fn cal_soft_entry_0 | cal_soft_entry_1 | cal_soft_entry_2 | cal_soft_entry(m, _) {
    soft::enter(m, calibration_state(CALIBRATING_SOFTIRQS)?, m.calibration_softirq() as u32);
}}

program! { fn cal_soft_exit_0 | cal_soft_exit_1 | cal_soft_exit_2 | cal_soft_exit(m, _) {
    soft::exit(m, calibration_state(CALIBRATING_SOFTIRQS)?, m.calibration_softirq() as u32);
}}
