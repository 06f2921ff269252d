//! The shortcut for softirqs in a run that counts only calls and time. A reading is then two words,
//! which stay in registers. It takes only the common case: a selected softirq whose reading was not
//! interrupted. Otherwise it changes nothing and returns false, and the general code takes over.

use core::hint::cold_path;

use super::cold;
use crate::Machine;
use crate::layout::{Cpu, Way, mode};

#[inline(always)]
pub(super) fn start<M: Machine>(m: M, cpu: &Cpu) -> bool {
    let Some((time, hard_nested)) = read(m, cpu) else { return false };
    cpu.task.soft.start.nested.set(hard_nested.wrapping_neg());
    cpu.task.soft.start.time.set(time);
    true
}

#[inline(always)]
pub(super) fn end<M: Machine>(m: M, cpu: &Cpu, softirq: u32) -> bool {
    let frame = &cpu.task.soft;
    if frame.mode.get() != mode::COUNTED {
        cold_path();
        return false;
    }
    let Some((now, hard_nested)) = read(m, cpu) else { return false };
    let time = now.wrapping_sub(frame.start.time.get());
    let nested = hard_nested.wrapping_add(frame.start.nested.get()).wrapping_neg();
    if m.threads() != 0 {
        // As in `Reading::absorb`.
        cpu.soft_total.time.add(time);
        cpu.soft_total.nested.add(nested.wrapping_sub(1));
    }
    if let Some(row) = m.row(cpu.softirq_rows.get() + u64::from(softirq)) {
        row.update(
            #[inline(always)]
            || {
                row.nested.add(nested);
                row.durations.add(time);
                if m.current_is_ksoftirqd(cpu) {
                    row.ksoftirqd_calls.add(1);
                }
            },
        );
        cold::gauge(m, cpu, Way::Softirq, row, now);
    }
    true
}

/// The clock less `hard_total.time`, and `hard_total.nested` at the same instant.
#[inline(always)]
fn read<M: Machine>(m: M, cpu: &Cpu) -> Option<(u64, u64)> {
    let hard_nested = cpu.hard_total.nested.get();
    let time = m.clock().wrapping_sub(cpu.hard_total.time.get());
    if cpu.hard_total.nested.get() != hard_nested {
        cold_path();
        return None;
    }
    Some((time, hard_nested))
}
