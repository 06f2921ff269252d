//! The programs of `--by owner`. They only watch: nothing that they return reaches a packet.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{fentry, kprobe, raw_tracepoint};
use aya_ebpf::programs::{FEntryContext, ProbeContext, RawTracePointContext};
use perf_ebpf::accounting::ledger;
use perf_ebpf::accounting::owner::{self, Buffer, LAST_SHOOTDOWN, Socket};
use perf_ebpf::layout::{CALIBRATING_PARTS, Layer, Mechanism, ownership};
use perf_ebpf::settings::{Configured, tier};

use crate::kernel::{FULL, Kernel, peek, pointer};
use crate::parts::completion_of;
use crate::{arg, calibration_state};

const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;
const TLB_REMOTE_SHOOTDOWN: u64 = 1;
const TLB_REMOTE_SEND_IPI: u64 = 4;

/// Work can be asked for on a CPU that is not measured.
#[inline(always)]
fn note(object: u64, tag: u64) -> Option<()> {
    ledger::note(FULL, FULL.any_cpu(FULL.cpu_number().into())?, object, tag);
    Some(())
}

/// Tells such a CPU that an interrupt begins or ends.
#[inline(always)]
pub fn mark<const TIER: u8>(m: Kernel<TIER>, layer: Layer, begins: bool) {
    if m.marks_unmeasured() != 0
        && let Some(cpu) = m.any_cpu(m.cpu_number().into())
    {
        ledger::mark(m, cpu, layer, begins);
    }
}

program! {
    /// A timer that is restarted as it expires keeps its owner.
    fn owner_hrtimer(m, context) {
        let timer = arg(context, 0);
        if pointer(pointer(timer + m.hrtimer_base()) + m.clock_base_running()) != timer {
            note(timer, pointer(timer + m.hrtimer_function()))?;
        }
    }
}

program! { fn owner_timer(m, context) {
    let timer = arg(context, 0);
    note(timer, pointer(timer + m.timer_function()))?;
}}

program! { fn owner_work(m, context) {
    let item = arg(context, 2);
    note(item, pointer(item + m.work_func()))?;
}}

program! { fn owner_call(_, context) {
    note(arg(context, 3), arg(context, 2))?;
}}

program! { fn part_shootdown(m, context) {
    let of_task = |member: u64| pointer(m.current_task() + member);
    match arg(context, 0) & 0xffff_ffff {
        TLB_REMOTE_SEND_IPI => note(LAST_SHOOTDOWN, of_task(m.task_mm()))?,
        TLB_REMOTE_SHOOTDOWN => owner::shootdown(m, m.this_cpu()?, || of_task(m.task_active_mm())),
        _ => {}
    }
}}

#[inline(always)]
fn sector_of(bio: u64) -> u64 {
    peek::<u64>(bio + FULL.bio_sector())
}

program! { fn owner_bio(_, context) {
    note(arg(context, 0), sector_of(arg(context, 0)))?;
}}

program! {
    /// Before Linux 5.11, the queue comes first.
    fn owner_queue_bio(_, context) {
        note(arg(context, 1), sector_of(arg(context, 1)))?;
    }
}

program! { fn part_request(m, context) {
    owner::completion(m, m.this_cpu()?, || completion_of(context), || {
        let bio = pointer(arg(context, 0) + m.request_bio());
        (bio, sector_of(bio))
    });
}}

#[derive(Clone, Copy)]
struct SkBuff(u64);

impl Buffer for SkBuff {
    #[inline(always)]
    fn address(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn was_received(self) -> bool {
        peek::<u32>(self.0 + FULL.skb_input_index()) != 0
    }

    /// It is the first member, as lists of buffers need it to be.
    #[inline(always)]
    fn next_of(self, address: u64) -> u64 {
        pointer(address)
    }
}

#[derive(Clone, Copy)]
struct Sock(u64);

impl Socket for Sock {
    #[inline(always)]
    fn address(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn is_internet(self) -> bool {
        matches!(peek::<u16>(self.0 + FULL.sock_family()), AF_INET | AF_INET6)
    }

    #[inline(always)]
    fn inode(self) -> u64 {
        match pointer(self.0 + FULL.sock_socket()) {
            0 => 0,
            socket => pointer(socket + FULL.socket_inode()),
        }
    }

    #[inline(always)]
    fn cgroup(self) -> u64 {
        if FULL.sock_cgroup() == 0 {
            return 0;
        }
        // Before Linux 5.15 the low bits are flags. The lowest says that net_cls or net_prio has the word.
        let cgroup = pointer(self.0 + FULL.sock_cgroup());
        if cgroup == 0 || cgroup & 1 != 0 {
            return 0;
        }
        peek::<u64>(pointer((cgroup & !3) + FULL.cgroup_node()) + FULL.node_id())
    }
}

program! { fn owner_socket(_, context) {
    let socket = Sock(arg(context, 0));
    if socket.is_internet() {
        note(socket.0, socket.inode())?;
    }
}}

program! { fn part_passed_up(m, context) {
    owner::passed_up(m, m.this_cpu()?, context.as_ptr() as u64, SkBuff(arg(context, 0)));
}}

program! { fn part_segment(m, context) {
    owner::segment(m, m.this_cpu()?, Sock(arg(context, 0)), arg(context, 1));
}}

program! { fn part_readable(m, context) {
    owner::readable(m, m.this_cpu()?, Sock(arg(context, 0)));
}}

#[fentry]
pub fn part_readable_fentry(context: FEntryContext) -> u32 {
    if let Some(cpu) = FULL.this_cpu() {
        // A typed pointer would have the verifier check each offset that is added to it.
        owner::readable(FULL, cpu, Sock(pointer(context.as_ptr() as u64)));
    }
    0
}

#[kprobe]
pub fn part_readable_kprobe(context: ProbeContext) -> u32 {
    if let Some(cpu) = FULL.this_cpu() {
        owner::readable(FULL, cpu, Sock(pointer(context.as_ptr() as u64 + FULL.regs_argument())));
    }
    0
}

program! { fn part_overflow(m, context) {
    owner::overflowed(m, m.this_cpu()?, Sock(arg(context, 1)));
}}

program! { fn part_forwarded(m, context) {
    owner::left(m, m.this_cpu()?, SkBuff(arg(context, 0)), ownership::FORWARDED);
}}

program! { fn part_dropped(m, context) {
    owner::left(m, m.this_cpu()?, SkBuff(arg(context, 0)), ownership::DROPPED);
}}

program! {
    /// netpoll polls with no budget, from within whatever is printing.
    fn part_polled(m, context) {
        owner::poll_ended(m, m.this_cpu().filter(|_| arg(context, 2) as u32 != 0)?);
    }
}

/// A task that poses as a socket, and takes as many reads.
#[derive(Clone, Copy)]
struct PosingTask(u64);

impl PosingTask {
    #[inline(always)]
    fn leader(self) -> Self {
        Self(pointer(self.0 + FULL.task_group_leader()))
    }
}

impl Socket for PosingTask {
    #[inline(always)]
    fn address(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn is_internet(self) -> bool {
        self.leader().0 != 0
    }

    #[inline(always)]
    fn inode(self) -> u64 {
        self.leader().leader().0
    }

    #[inline(always)]
    fn cgroup(self) -> u64 {
        self.leader().inode()
    }
}

program! { fn cal_readable(m, context) {
    let cpu = calibration_state(CALIBRATING_PARTS * (1 + Mechanism::Tally as u64))?;
    owner::rehearse(m, cpu, PosingTask(arg(context, 2)));
}}
