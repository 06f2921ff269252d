//! The BPF programs: each takes a tracepoint's arguments and hands them to the accounting.
//!
//! The kernel skips a program that is already running on the CPU, so none serves two layers.
#![no_std]
#![no_main]
#![allow(missing_docs)]

mod kernel;
mod maps;

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use kernel::{Kernel, peek};
use perf_ebpf::accounting::{cause, hard, lose, sample, soft, task};
use perf_ebpf::layout::{
    Cpu, Ipi, Kind, Layer, Loss, MAX_MEMBERS, SOFTIRQS, SampleMark, line, watched,
};
use perf_ebpf::settings::Configured;
use perf_ebpf::{Machine, Word};

const M: Kernel = Kernel;

/// Declares a raw tracepoint program whose body can leave early with `?`.
macro_rules! program {
    ($(#[$doc:meta])* fn $name:ident($context:pat_param) $body:block) => {
        $(#[$doc])*
        #[raw_tracepoint]
        pub fn $name(context: RawTracePointContext) -> u32 {
            #[inline(always)]
            fn run($context: &RawTracePointContext) -> Option<()> {
                $body;
                Some(())
            }
            run(&context);
            0
        }
    };
}

#[inline(always)]
fn arg(context: &RawTracePointContext, index: usize) -> u64 {
    context.arg(index)
}

#[inline(always)]
fn is_wanted_vector(vector: u32) -> bool {
    M.vectors() >> (vector & 63) & 1 != 0
}

#[inline(always)]
fn tracked_softirq(context: &RawTracePointContext) -> Option<u32> {
    let softirq = arg(context, 0);
    (softirq < SOFTIRQS as u64 && M.tracked_softirqs() >> softirq & 1 != 0)
        .then_some(softirq as u32)
}

program! { fn handler_entry(context) {
    let (cpu, irq) = (M.this_cpu()?, arg(context, 0) as u32);
    let line = M.line(irq);
    if line != line::NMI {
        hard::enter_handler(M, cpu, irq, arg(context, 1), line == line::WANTED);
    }
}}

program! { fn handler_exit(context) {
    let (cpu, irq) = (M.this_cpu()?, arg(context, 0) as u32);
    if !hard::exit(M, cpu, arg(context, 1), arg(context, 2) & 3 != 0) && M.line(irq) == line::WANTED {
        lose(M, cpu, Layer::Hard, Loss::Unpaired, Kind::Hardirq.context(irq));
    }
}}

program! { fn vector_entry(context) {
    let vector = arg(context, 0) as u32;
    hard::enter_vector(M, M.this_cpu()?, vector, is_wanted_vector(vector));
}}

program! { fn vector_exit(context) {
    let (cpu, vector) = (M.this_cpu()?, arg(context, 0) as u32);
    if !hard::exit(M, cpu, vector.into(), false) && is_wanted_vector(vector) {
        lose(M, cpu, Layer::Hard, Loss::Unpaired, Kind::Vector.context(vector));
    }
}}

program! { fn softirq_entry(context) {
    let softirq = tracked_softirq(context)?;
    soft::enter(M, M.this_cpu()?, softirq);
}}

program! { fn softirq_exit(context) {
    let softirq = tracked_softirq(context)?;
    soft::exit(M, M.this_cpu()?, softirq);
}}

program! { fn softirq_raise(context) {
    let softirq = tracked_softirq(context)?;
    cause::raise(M, M.this_cpu()?, softirq);
}}

program! { fn tasklet_entry(_) {
    soft::enter_tasklet(M, M.this_cpu()?);
}}

program! { fn tasklet_exit(context) {
    soft::exit_tasklet(M, M.this_cpu()?, arg(context, 1));
}}

program! { fn task_switch(context) {
    let cpu = M.this_cpu()?;
    // The verifier lets a pointer become a number only by way of a map.
    let stack_mark = &cpu.action[0];
    stack_mark.set(context.as_ptr() as u64);
    let (preempted, prev, next) = (arg(context, 0) & 0xff != 0, arg(context, 1), arg(context, 2));
    task::switch(M, cpu, task::Switch { preempted, prev, next, stack_mark: stack_mark.get() });
}}

program! { fn task_waking(context) {
    let task = arg(context, 0);
    if M.has_irq_thread_name(task) {
        // Without the entry, the call has no latency.
        let _ = maps::WAKE_TIMES.insert(task, M.clock(), 0);
    }
}}

/// The key of a task in the table of watched ones, if it has one of its own.
#[inline(always)]
fn watched_key(task: u64) -> Option<u64> {
    let (thread, process) = (peek::<u32>(task + M.task_pid()), peek::<u32>(task + M.task_tgid()));
    if M.watch_threads() != 0 {
        Some(thread | watched::THREAD)
    } else {
        (thread == process).then_some(process)
    }
}

program! { fn task_fork(context) {
    if M.current_is_listed() && maps::WATCHED.insert(watched_key(arg(context, 1))?, 0, 0).is_err() {
        lose(M, M.this_cpu()?, Layer::Task, Loss::TableFull, 0);
    }
}}

program! { fn task_free(context) {
    maps::WATCHED.remove(watched_key(arg(context, 0))?).ok()?;
}}

program! { fn ipi_send(context) {
    let (target, from, callback) = (arg(context, 0) as u32, M.cpu_number(), arg(context, 2));
    // A remote callback is a function call, and `ipi_queue` knows which.
    let ipi = if callback == 0 { Ipi::Reschedule } else { (target == from).then_some(Ipi::Work)? };
    cause::send_ipi(M, M.cpu(target.into())?, ipi, from, callback);
}}

program! { fn ipi_queue(context) {
    cause::send_ipi(M, M.cpu(arg(context, 0) & 0xffff_ffff)?, Ipi::Call, M.cpu_number(), arg(context, 2));
}}

program! {
    /// A CPU that goes down takes its counters along, and they read as if they had stood still.
    fn cpu_hotplug(context) {
        let cpu = M.cpu(arg(context, 0) & 0xffff_ffff)?;
        if (arg(context, 1) as i32) < arg(context, 2) as i32 {
            cpu.hotplug_steps.add(1);
            cpu.dead_counters.set(u64::MAX);
        }
    }
}

/// Calibration runs the real accounting, on a state of its own, from a tracepoint that we can fire.
#[inline(always)]
fn calibration_state() -> Option<&'static Cpu> {
    let cpu = u64::from(M.cpu_number());
    M.cpu(M.calibration_state()).filter(|state| state.measured.get() == cpu + 1)
}

program! { fn cal_hard_entry(_) {
    hard::enter_vector(M, calibration_state()?, 0, true);
}}

program! { fn cal_hard_exit(_) {
    hard::exit(M, calibration_state()?, 0, false);
}}

program! { fn cal_soft_entry(_) {
    soft::enter(M, calibration_state()?, 0);
}}

program! { fn cal_soft_exit(_) {
    soft::exit(M, calibration_state()?, 0);
}}

program! {
    /// Marks a tracepoint's samples. A filter would hide them from every other perf user too.
    fn sample_mark(context) {
        let mark = SampleMark { row: sample::context_of(M, M.this_cpu()?), members: [0; MAX_MEMBERS] };
        M.write_mark(context.as_ptr(), &mark, 0);
    }
}

/// Lets a sample through, behind its mark, only if it hit a selected context.
// aya's `perf_event` attribute always returns 0, which would drop every sample.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[unsafe(link_section = "perf_event")]
pub fn sample_filter(context: *mut core::ffi::c_void) -> u32 {
    let Some(cpu) = M.this_cpu() else { return 0 };
    let mut mark = SampleMark { row: 0, members: [0; MAX_MEMBERS] };
    for member in 0..(M.sample_members() as usize).min(MAX_MEMBERS) {
        let last: &Word = &cpu.members[member];
        mark.members[member] =
            M.read_count(cpu.first_counter.get() + member as u64).map_or(u64::MAX, |count| {
                let change = count.wrapping_sub(last.get());
                last.set(count);
                change
            });
    }
    mark.row = sample::context_of(M, cpu);
    (mark.row != SampleMark::UNWANTED && M.write_mark(context, &mark, M.sample_members())).into()
}
