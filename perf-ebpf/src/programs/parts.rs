//! The programs that divide a context's calls by callback and by device.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use perf_ebpf::accounting::device::{self, Completion, EndedPoll, Packet};
use perf_ebpf::accounting::part;
use perf_ebpf::layout::{CALIBRATING_PARTS, Mechanism, Part};
use perf_ebpf::settings::{Configured, tier};

use crate::kernel::{FULL, Kernel, peek, pointer};
use crate::{arg, calibration_state};

const REQ_OP_MASK: u64 = 0xff;

/// A hard timer can also run in an interrupt that has no tracepoints, and so seem to be in a softirq.
#[inline(always)]
fn is_misplaced(cpu: &perf_ebpf::layout::Cpu, timer: u64) -> bool {
    !cpu.hard_depth.is_set() && peek::<u8>(timer + FULL.hrtimer_is_soft()) == 0
}

program! { fn part_hrtimer_entry(m, context) {
    let (cpu, timer) = (m.this_cpu()?, arg(context, 0));
    if !is_misplaced(cpu, timer) {
        part::enter_callback(m, cpu, Part::Hrtimer, timer, || pointer(timer + m.hrtimer_function()));
    }
}}

program! { fn part_hrtimer_exit(m, context) {
    part::exit_callback(m, m.this_cpu()?, Part::Hrtimer, arg(context, 0));
}}

program! { fn part_timer_entry(m, context) {
    let timer = arg(context, 0);
    part::enter_callback(m, m.this_cpu()?, Part::Timer, timer, || pointer(timer + m.timer_function()));
}}

program! { fn part_timer_exit(m, context) {
    part::exit_callback(m, m.this_cpu()?, Part::Timer, arg(context, 0));
}}

program! {
    /// A call that a CPU makes to itself has no `call_single_data`, and is its caller's work.
    fn part_call_entry(m, context) {
        let (function, request) = (arg(context, 0), arg(context, 1));
        let cpu = m.this_cpu().filter(|_| request != 0)?;
        part::enter_callback(m, cpu, Part::RemoteCall, request, || function);
    }
}

program! { fn part_call_exit(m, context) {
    let request = arg(context, 1);
    part::exit_callback(m, m.this_cpu().filter(|_| request != 0)?, Part::RemoteCall, request);
}}

program! { fn part_tasklet_entry(m, context) {
    let function = arg(context, 1);
    part::enter_callback(m, m.this_cpu()?, Part::Tasklet, arg(context, 0), || function);
}}

program! { fn part_tasklet_exit(m, context) {
    part::exit_callback(m, m.this_cpu()?, Part::Tasklet, arg(context, 0));
}}

program! { fn part_work_entry(m, context) {
    let item = arg(context, 0);
    part::enter_callback(m, m.this_cpu()?, Part::BhWork, item, || pointer(item + m.work_func()));
}}

program! { fn part_work_exit(m, context) {
    part::exit_callback(m, m.this_cpu()?, Part::BhWork, arg(context, 0));
}}

/// The arguments of `napi_poll`.
#[derive(Clone, Copy)]
struct Poll {
    napi: u64,
    work: u32,
    budget: u32,
}

impl EndedPoll for Poll {
    #[inline(always)]
    fn napi(self) -> u64 {
        self.napi
    }

    #[inline(always)]
    fn device(self) -> u64 {
        pointer(self.napi + FULL.napi_dev())
    }

    #[inline(always)]
    fn function(self) -> u64 {
        pointer(self.napi + FULL.napi_poll())
    }

    #[inline(always)]
    fn is_exhausted(self) -> bool {
        self.work >= self.budget
    }
}

program! {
    /// netpoll polls with no budget, from within whatever is printing.
    fn part_poll(m, context) {
        let poll = Poll { napi: arg(context, 0), work: arg(context, 1) as u32, budget: arg(context, 2) as u32 };
        device::poll_ended(m, m.this_cpu().filter(|_| poll.budget != 0)?, poll);
    }
}

/// A `struct sk_buff`.
#[derive(Clone, Copy)]
struct Buffer(u64);

impl Packet for Buffer {
    #[inline(always)]
    fn device(self) -> u64 {
        pointer(self.0 + FULL.skb_dev())
    }

    #[inline(always)]
    fn queue(self) -> u64 {
        peek::<u16>(self.0 + FULL.skb_queue_mapping())
    }

    #[inline(always)]
    fn segments(self) -> u64 {
        // On a 32-bit kernel `end` is a pointer, and not an offset.
        let head = if FULL.narrow_pointers() == 0 { pointer(self.0 + FULL.skb_head()) } else { 0 };
        let shared = head + peek::<u32>(self.0 + FULL.skb_end());
        peek::<u16>(shared + FULL.shared_info_segments())
    }

    /// The kernel sets `skb_iif` just after the tracepoint.
    #[inline(always)]
    fn is_repeat(self) -> bool {
        peek::<u32>(self.0 + FULL.skb_input_index()) != 0
    }
}

program! { fn part_packet(m, context) {
    device::packet(m, m.this_cpu()?, context.as_ptr() as u64, Buffer(arg(context, 0)));
}}

#[inline(always)]
fn disk_of(request: u64) -> u64 {
    let m = FULL;
    if m.request_disk() != 0 {
        pointer(request + m.request_disk())
    } else {
        pointer(pointer(request + m.request_queue()) + m.queue_disk())
    }
}

#[inline(always)]
pub fn completion_of(context: &RawTracePointContext) -> Completion {
    let (request, bytes) = (arg(context, 0), arg(context, 2) & 0xffff_ffff);
    let operation = peek::<u32>(request + FULL.request_flags()) & REQ_OP_MASK;
    Completion { operation, bytes, left: peek::<u32>(request + FULL.request_length()) }
}

program! { fn part_completion(m, context) {
    device::completion(m, m.this_cpu()?, || disk_of(arg(context, 0)), || completion_of(context));
}}

program! { fn cal_part_entry(m, context) {
    let (cpu, task) = (calibration_state(CALIBRATING_PARTS)?, arg(context, 2));
    part::enter_callback(m, cpu, Part::Hrtimer, task, || pointer(task + m.task_group_leader()));
}}

program! { fn cal_part_exit(m, context) {
    part::exit_callback(m, calibration_state(CALIBRATING_PARTS)?, Part::Hrtimer, arg(context, 2));
}}

/// A task that poses as a packet, and takes as many reads.
#[derive(Clone, Copy)]
struct PosingTask(u64);

impl Packet for PosingTask {
    #[inline(always)]
    fn device(self) -> u64 {
        pointer(self.0 + FULL.task_group_leader())
    }

    #[inline(always)]
    fn queue(self) -> u64 {
        0
    }

    #[inline(always)]
    fn segments(self) -> u64 {
        peek::<u16>(Self(self.device()).device())
    }

    #[inline(always)]
    fn is_repeat(self) -> bool {
        self.device() == 0
    }
}

program! { fn cal_tally(m, context) {
    let cpu = calibration_state(CALIBRATING_PARTS * (1 + Mechanism::Tally as u64))?;
    device::packet(m, cpu, 0, PosingTask(arg(context, 2)));
}}
