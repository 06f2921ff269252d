//! The programs that put task switches into the window, and time the wake-ups of watched tasks.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use perf_ebpf::accounting::wakeup::{self, Hrtimer};
use perf_ebpf::layout::{
    Cpu, FOREIGN_IDS, LateWakeup, SLEEPERS, Sleepers, TimerInterrupt, softirq,
};
use perf_ebpf::settings::{Configured, tier};
use perf_ebpf::{Machine, Scheduler, Word};

use crate::kernel::{FULL, Kernel, element, peek};
use crate::{arg, maps};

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
        self.current_is_listed()
    }

    #[inline(always)]
    fn times(self, ids: u64) -> bool {
        self.is_listed(ids, 0)
    }

    #[inline(always)]
    fn ids_of(self, task: u64) -> u64 {
        peek::<u32>(task + self.task_tgid()) << 32 | peek::<u32>(task + self.task_pid())
    }

    #[inline(always)]
    fn cpu_of(self, task: u64) -> u64 {
        peek::<u32>(task + self.task_cpu())
    }

    #[inline(always)]
    fn describe_task(self, task: u64, details: &[Word]) {
        if let Some((priority, rest)) = details.split_first()
            && let Some(comm) = rest.first_chunk()
        {
            priority.set(peek::<u32>(task + self.task_priority()));
            self.read_comm(task, comm);
        }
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

program! { fn window_switch(m, context) {
    wakeup::switch(m, this_cpu()?, arg(context, 0) & 0xff != 0, arg(context, 1), arg(context, 2));
}}

program! { fn late_waking(m, context) {
    wakeup::wake(m, arg(context, 0), this_cpu);
}}

program! { fn late_migration(m, context) {
    wakeup::migrate(m, arg(context, 0));
}}

program! { fn late_timer_entry(m, context) {
    let (cpu, address) = (this_cpu()?, arg(context, 0));
    let is_soft = peek::<u8>(address + m.hrtimer_is_soft()) != 0;
    // A timer's times are by its own clock.
    let offset = peek::<u64>(peek::<u64>(address + m.hrtimer_base()) + m.clock_base_offset());
    let time = |member: u64| (peek::<u64>(address + member).wrapping_sub(offset) as i64).max(1) as u64;
    let timer = Hrtimer { address, is_soft, due: time(m.hrtimer_due()), expiry: time(m.hrtimer_expiry()) };
    wakeup::enter_timer(m, cpu, timer, |record| read_stack(context, record));
}}

program! { fn late_timer_exit(m, context) {
    wakeup::exit_timer(m, this_cpu()?, arg(context, 0));
}}

program! { fn late_timer_raise(m, context) {
    if arg(context, 0) == softirq::HRTIMER {
        wakeup::raise_soft_timers(m, this_cpu()?, |record| read_stack(context, record));
    }
}}

program! { fn late_idle(m, context) {
    // `cpu_idle` reports leaving the idle state as `u32::MAX`.
    let state = (arg(context, 0) as u32).checked_add(1)?;
    m.window_of(this_cpu()?)?.idle_state.set(state.into());
}}
