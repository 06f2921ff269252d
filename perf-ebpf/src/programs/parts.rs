//! The programs that divide a context's calls by callback and by device.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use perf_ebpf::accounting::device::{self, EndedPoll, Queues};
use perf_ebpf::accounting::part;
use perf_ebpf::layout::{CALIBRATING_PARTS, Mechanism, Part};
use perf_ebpf::settings::{Configured, tier};

use crate::kernel::{FULL, Kernel, peek};
use crate::{arg, calibration_state};

const REQ_OP_MASK: u64 = 0xff;
const REQ_OP_WRITE: u64 = 1;

/// A hard timer can also run in an interrupt that has no tracepoints, and so seem to be in a softirq.
#[inline(always)]
fn is_misplaced(cpu: &perf_ebpf::layout::Cpu, timer: u64) -> bool {
    !cpu.hard_depth.is_set() && peek::<u8>(timer + FULL.hrtimer_is_soft()) == 0
}

program! { fn part_hrtimer_entry(m, context) {
    let (cpu, timer) = (m.this_cpu()?, arg(context, 0));
    if !is_misplaced(cpu, timer) {
        part::enter_callback(m, cpu, Part::Hrtimer, timer, || peek::<u64>(timer + m.hrtimer_function()));
    }
}}

program! { fn part_hrtimer_exit(m, context) {
    part::exit_callback(m, m.this_cpu()?, Part::Hrtimer, arg(context, 0));
}}

program! { fn part_timer_entry(m, context) {
    let timer = arg(context, 0);
    part::enter_callback(m, m.this_cpu()?, Part::Timer, timer, || peek::<u64>(timer + m.timer_function()));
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
    part::enter_callback(m, m.this_cpu()?, Part::BhWork, item, || peek::<u64>(item + m.work_func()));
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
        peek::<u64>(self.napi + FULL.napi_dev())
    }

    #[inline(always)]
    fn function(self) -> u64 {
        peek::<u64>(self.napi + FULL.napi_poll())
    }

    #[inline(always)]
    fn packets(self) -> u64 {
        self.work.into()
    }

    #[inline(always)]
    fn is_exhausted(self) -> bool {
        self.work >= self.budget
    }

    #[inline(always)]
    fn queues(self, device: u64) -> Queues {
        if peek::<u32>(device + FULL.net_device_rx_queues()) == 1 {
            Queues::One
        } else if peek::<u64>(device + FULL.net_device_link_ops()) == 0 {
            Queues::Recorded
        } else {
            Queues::Unknown
        }
    }
}

program! {
    /// netpoll polls with no budget, from within whatever is printing.
    fn part_poll(m, context) {
        let poll = Poll { napi: arg(context, 0), work: arg(context, 1) as u32, budget: arg(context, 2) as u32 };
        device::poll_ended(m, m.this_cpu().filter(|_| poll.budget != 0)?, poll);
    }
}

program! { fn part_packet(m, context) {
    let packet = arg(context, 0);
    let device = || peek::<u64>(packet + m.skb_dev());
    let queue = || peek::<u16>(packet + m.skb_queue_mapping());
    device::packet(m, m.this_cpu()?, context.as_ptr() as u64, device, queue);
}}

/// The disk of a request that is now whole; else 0.
#[inline(always)]
fn completed_disk(request: u64, bytes: u64) -> u64 {
    let m = FULL;
    // A write that also flushes is ended again, with no bytes, when the flush is done.
    let is_repeat =
        bytes == 0 && peek::<u32>(request + m.request_flags()) & REQ_OP_MASK == REQ_OP_WRITE;
    if is_repeat || bytes < peek::<u32>(request + m.request_length()) {
        0
    } else if m.request_disk() != 0 {
        peek::<u64>(request + m.request_disk())
    } else {
        peek::<u64>(peek::<u64>(request + m.request_queue()) + m.queue_disk())
    }
}

program! { fn part_completion(m, context) {
    let (request, bytes) = (arg(context, 0), arg(context, 2) & 0xffff_ffff);
    device::completion(m, m.this_cpu()?, || completed_disk(request, bytes));
}}

program! { fn cal_part_entry(m, context) {
    let (cpu, task) = (calibration_state(CALIBRATING_PARTS)?, arg(context, 2));
    part::enter_callback(m, cpu, Part::Hrtimer, task, || peek::<u64>(task + m.task_group_leader()));
}}

program! { fn cal_part_exit(m, context) {
    part::exit_callback(m, calibration_state(CALIBRATING_PARTS)?, Part::Hrtimer, arg(context, 2));
}}

program! { fn cal_tally(m, context) {
    let cpu = calibration_state(CALIBRATING_PARTS * (1 + Mechanism::Tally as u64))?;
    device::packet(m, cpu, 0, || peek::<u64>(arg(context, 2) + m.task_group_leader()), || 0);
}}
