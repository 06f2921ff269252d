//! The programs that put task switches into the window, and time the wake-ups of watched tasks.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{btf_tracepoint, raw_tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, RawTracePointContext};
use perf_ebpf::accounting::wakeup::timer::{self, Hrtimer};
use perf_ebpf::accounting::wakeup::{self, chain};
use perf_ebpf::layout::{
    Cpu, FOREIGN_IDS, HANDOFF_BITS, Handoff, LateWakeup, RELAY_BITS, Relay, SLEEPERS, Sleepers,
    TimerInterrupt, softirq,
};
use perf_ebpf::settings::{Configured, narrow, tier};
use perf_ebpf::{Machine, Scheduler, Word};

use crate::kernel::{FULL, IRQTF_RUNTHREAD, Kernel, PF_KTHREAD, element, peek, pointer};
use crate::{arg, maps};

const IRQ_WAKE_THREAD: u64 = 2;
/// How far up the cgroups are searched for the one that is over its quota.
const CGROUP_LEVELS: u64 = 8;

#[inline(always)]
fn place_of(key: u64, bits: u32) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)
}

/// What every wake-up reads of a task is a [`member`](Kernel::member), which seldom takes a helper.
impl<const TIER: u8> Scheduler for Kernel<TIER> {
    #[inline(always)]
    fn current_cpu(self) -> u64 {
        self.cpu_number().into()
    }

    #[inline(always)]
    fn current_ids(self) -> u64 {
        self.ids()
    }

    #[inline(always)]
    fn current_own_ids(self) -> u64 {
        let ids = self.ids();
        if self.pid_namespace_inode() == 0 || ids == 0 {
            return ids;
        }
        self.ids_in_namespace().unwrap_or(FOREIGN_IDS)
    }

    #[inline(always)]
    fn times_current(self) -> bool {
        if self.watch_cgroups() == 0 { self.current_is_listed() } else { self.current_is_watched() }
    }

    #[inline(always)]
    fn times(self, ids: u64) -> bool {
        self.is_listed(ids, 0)
    }

    #[inline(always)]
    fn ids_of(self, task: u64) -> u64 {
        self.member::<u32>(task, self.task_tgid()) << 32 | self.member::<u32>(task, self.task_pid())
    }

    #[inline(always)]
    fn cpu_of(self, task: u64) -> u64 {
        if self.task_cpu() == 0 { u32::MAX.into() } else { peek::<u32>(task + self.task_cpu()) }
    }

    #[inline(always)]
    fn run_state(self, task: u64) -> u64 {
        self.member::<u32>(task, self.task_state())
    }

    #[inline(always)]
    fn priority_of(self, task: u64) -> i64 {
        (self.member::<u32>(task, self.task_priority()) as i32).into()
    }

    #[inline(always)]
    fn name_of(self, task: u64) -> [u64; 2] {
        [self.member::<u64>(task, self.task_comm()), self.member::<u64>(task, self.task_comm() + 8)]
    }

    #[inline(always)]
    fn is_kernel_thread(self, task: u64) -> bool {
        self.member::<u32>(task, self.task_flags()) & PF_KTHREAD != 0
    }

    #[inline(always)]
    fn time_since_queued(self, task: u64) -> Option<u64> {
        time_since(task, self.task_queued_at())
    }

    #[inline(always)]
    fn time_since_arrival(self, task: u64) -> Option<u64> {
        time_since(task, self.task_arrived_at())
    }

    #[inline(always)]
    fn queue_of(self, task: u64) -> u64 {
        pointer(task + self.task_queue())
    }

    #[inline(always)]
    fn is_over_quota(self, task: u64) -> bool {
        let queue = self.member::<u64>(task, self.task_queue());
        let queue = if TIER == tier::UNTYPED { narrow(queue) } else { queue };
        self.member::<u32>(queue, self.queue_throttle_count()) != 0
    }

    #[inline(always)]
    fn is_throttled(self, task: u64) -> bool {
        self.member::<u8>(task, self.task_throttled()) != 0
    }

    #[inline(always)]
    fn throttled_time(self, queue: u64) -> u64 {
        throttled_time(queue)
    }

    #[inline(always)]
    fn throttled_cgroup(self, task: u64) -> u64 {
        throttled_cgroup(task)
    }

    #[inline(always)]
    fn is_rt_throttled(self, task: u64) -> bool {
        let queue = || match self.task_rt_queue() {
            0 => pointer(self.queue_of(task) + self.queue_run_queue()),
            offset => pointer(task + offset),
        };
        self.rt_throttled() != 0 && peek::<u32>(queue() + self.rt_throttled()) != 0
    }

    #[inline(always)]
    fn replenished_at(self, task: u64) -> u64 {
        match self.task_replenished_at() {
            0 => 0,
            offset => peek::<u64>(task + offset),
        }
    }

    #[inline(always)]
    fn has_yielded(self, task: u64) -> Option<bool> {
        let bit = self.task_yielded();
        (bit != 0).then(|| peek::<u8>(task + (bit >> 3)) >> (bit & 7) & 1 != 0)
    }

    #[inline(always)]
    fn thread_of(self, action: u64) -> u64 {
        // A kernel thread is a process of its own.
        let id = peek::<u32>(pointer(action + self.action_thread()) + self.task_pid());
        id << 32 | id
    }

    #[inline(always)]
    fn secondary_of(self, action: u64) -> u64 {
        pointer(action + self.action_secondary())
    }

    #[inline(always)]
    fn is_pending(self, action: u64) -> bool {
        pointer(action + self.action_thread_flags()) & IRQTF_RUNTHREAD != 0
    }

    #[inline(always)]
    fn read_interface_name(self, device: u64, name: &[Word; 2]) {
        match device {
            0 => name[0].set(0),
            _ => self.read_short_name(device + self.net_device_name(), name),
        }
    }

    #[inline(always)]
    fn handoff(self, address: u64) -> Option<&'static Handoff> {
        element(&maps::HANDOFFS, place_of(address, HANDOFF_BITS))
    }

    #[inline(always)]
    fn relay(self, ids: u64) -> Option<&'static Relay> {
        element(&maps::RELAYS, ids % (1 << RELAY_BITS))
    }

    #[inline(always)]
    fn sleepers(self, ids: u64) -> Option<&'static Sleepers> {
        element(&maps::SLEEPERS, ids % u64::from(SLEEPERS))
    }

    #[inline(always)]
    fn late_wakeup(self, index: u64) -> Option<&'static LateWakeup> {
        element(&maps::LATE_WAKEUPS, index)
    }

    #[inline(always)]
    fn timer_interrupt(self, index: u64) -> Option<&'static TimerInterrupt> {
        element(&maps::TIMER_IRQS, index)
    }
}

/// `offset` is that of a time in the task, by its run queue's clock.
#[inline(always)]
fn time_since(task: u64, offset: u64) -> Option<u64> {
    let (m, at) = (FULL, if offset == 0 { 0 } else { peek::<u64>(task + offset) });
    let run_queue = || pointer(m.queue_of(task) + m.queue_run_queue());
    (at != 0).then(|| peek::<u64>(run_queue() + m.run_queue_now()).saturating_sub(at))
}

#[inline(never)]
fn throttled_time(queue: u64) -> u64 {
    let m = FULL;
    let so_far = peek::<u64>(queue + m.queue_throttled_time());
    if peek::<u32>(queue + m.queue_throttle_count()) == 0 {
        return so_far;
    }
    let since = peek::<u64>(queue + m.queue_throttled_at());
    let run_queue = pointer(queue + m.queue_run_queue());
    let lag = if m.run_queue_lag() == 0 { 0 } else { peek::<u64>(run_queue + m.run_queue_lag()) };
    let now = peek::<u64>(run_queue + m.run_queue_clock()).wrapping_sub(lag);
    so_far + if since == 0 { 0 } else { now.saturating_sub(since) }
}

#[inline(never)]
fn throttled_cgroup(task: u64) -> u64 {
    let m = FULL;
    let mut queue = m.queue_of(task);
    let mut entity = pointer(task + m.task_entity() + m.entity_parent());
    for _ in 0..CGROUP_LEVELS {
        let above = pointer(entity + m.entity_queue());
        if peek::<u32>(above + m.queue_throttle_count()) == 0 {
            break;
        }
        (queue, entity) = (above, pointer(entity + m.entity_parent()));
    }
    let cgroup = pointer(pointer(queue + m.queue_group()) + m.group_cgroup());
    peek::<u64>(pointer(cgroup + m.cgroup_node()) + m.node_id())
}

/// A watched task can be woken from a CPU that is not measured.
#[inline(always)]
fn this_cpu() -> Option<&'static Cpu> {
    FULL.any_cpu(FULL.current_cpu())
}

#[inline(always)]
fn read_stack(context: &RawTracePointContext, record: &TimerInterrupt) {
    FULL.read_stack(context.as_ptr(), &record.frames);
    for (frame, code) in record.frames.iter().zip(&record.code) {
        if !frame.is_set() {
            break;
        }
        code.set(peek::<u64>(frame.get() - 8));
    }
}

/// Declares a BTF tracepoint program whose body can leave early with `?`, and its twin for a raw tracepoint.
macro_rules! typed_program {
    (fn $name:ident | $untyped:ident($m:ident, $context:ident) $body:block) => {
        program!(@tier UNTYPED, $untyped, $m, $context, $body);

        #[btf_tracepoint]
        pub fn $name(context: BtfTracePointContext) -> u32 {
            #[inline(always)]
            fn run($m: Kernel<{ tier::FULL }>, $context: &BtfTracePointContext) -> Option<()> {
                $body;
                Some(())
            }
            run(FULL, &context);
            0
        }
    };
}

typed_program! { fn window_switch | untyped_window_switch(m, context) {
    wakeup::switch(m, this_cpu()?, context.arg::<u64>(0) & 0xff != 0, context.arg(1), context.arg(2));
}}

typed_program! { fn late_waking | untyped_late_waking(m, context) {
    wakeup::wake(m, context.arg(0), this_cpu);
}}

typed_program! { fn late_new_task | untyped_late_new_task(m, context) {
    wakeup::wake_new(m, this_cpu()?, context.arg(0));
}}

typed_program! { fn late_enqueue | untyped_late_enqueue(m, context) {
    wakeup::enqueue(m, context.arg(0));
}}

typed_program! { fn late_migration | untyped_late_migration(m, context) {
    wakeup::migrate(m, context.arg(0));
}}

program! { fn late_timer_entry(m, context) {
    let (cpu, address) = (this_cpu()?, arg(context, 0));
    let is_soft = peek::<u8>(address + m.hrtimer_is_soft()) != 0;
    // A timer's times are by its own clock.
    let offset = match m.clock_base_offset() {
        0 => 0,
        member => peek::<u64>(pointer(address + m.hrtimer_base()) + member),
    };
    let time = |member: u64| (peek::<u64>(address + member).wrapping_sub(offset) as i64).max(1) as u64;
    let timer = Hrtimer { address, is_soft, due: time(m.hrtimer_due()), expiry: time(m.hrtimer_expiry()) };
    timer::enter_timer(m, cpu, timer, |record| read_stack(context, record));
}}

program! { fn late_timer_exit(m, context) {
    timer::exit_timer(m, this_cpu()?, arg(context, 0));
}}

program! { fn late_raise(m, context) {
    let cpu = this_cpu()?;
    if arg(context, 0) == softirq::HRTIMER {
        timer::raise_soft_timers(m, cpu, |record| read_stack(context, record));
    }
    chain::raise(m, Some(cpu).filter(|cpu| cpu.measured.is_set())?, arg(context, 0));
}}

program! { fn late_softirq(m, context) {
    chain::enter_softirq(m, m.this_cpu()?, arg(context, 0));
}}

program! { fn late_handler(m, context) {
    if arg(context, 2) & IRQ_WAKE_THREAD != 0 {
        chain::ask_for_thread(m, this_cpu()?, arg(context, 1));
    }
}}

program! { fn late_packet_queued(m, context) {
    chain::queue_packet(m, this_cpu()?, arg(context, 0), true);
}}

program! { fn late_packet_entry(m, context) {
    chain::queue_packet(m, this_cpu()?, arg(context, 0), false);
}}

program! { fn late_packet(m, context) {
    let packet = arg(context, 0);
    let device = if m.skb_dev() == 0 { 0 } else { pointer(packet + m.skb_dev()) };
    chain::receive_packet(m, m.this_cpu()?, packet, device);
}}

program! { fn late_poll(m, _) {
    chain::end_poll(m, m.this_cpu()?);
}}

program! { fn late_call_queued(m, context) {
    chain::queue_call(m, this_cpu()?, arg(context, 3));
}}

program! {
    /// A call that a CPU makes to itself, and a remote wake-up, have no `call_single_data`.
    fn late_call_entry(m, context) {
        let request = Some(arg(context, 1)).filter(|request| *request != 0)?;
        chain::enter_call(m, m.this_cpu()?, request);
    }
}

program! { fn late_call_exit(m, _) {
    chain::exit_call(m, m.this_cpu()?);
}}

program! { fn late_idle(m, context) {
    // `cpu_idle` reports leaving the idle state as `u32::MAX`.
    let state = (arg(context, 0) as u32).checked_add(1)?;
    m.window_of(this_cpu()?)?.idle_state.set(state.into());
}}
