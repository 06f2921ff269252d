//! Which context a sample hit. This runs in NMIs, and only reads.

use super::victim_counts;
use crate::Machine;
use crate::layout::{Cpu, SampleMark, mode};

/// The value for [`SampleMark::row`]. `from_timer`: the sampler fires from a maskable interrupt, so
/// any hardirq frame is its own.
#[inline(always)]
pub fn context_of<M: Machine>(m: M, cpu: &Cpu, from_timer: bool) -> u64 {
    let selected = |is_selected: bool, row: u64| {
        if is_selected && m.sample_outside() == 0 { row } else { SampleMark::UNWANTED }
    };
    let (soft, call) = (&cpu.task.soft, &cpu.task.call);
    if !from_timer && let Some(frame) = cpu.top_frame() {
        selected(frame.mode.get() == mode::COUNTED, frame.row.get())
    } else if let Some(softirq) = soft.open.get().checked_sub(1) {
        // The frame's mode is set a moment after it opens, so it can still be the last run's.
        let is_selected = m.softirqs() >> (softirq & 63) & 1 != 0 && victim_counts(m, cpu);
        selected(is_selected, cpu.softirq_rows.get() + softirq)
    } else if call.action.is_set() {
        selected(call.counted.is_set(), call.row.get())
    } else if m.sample_outside() != 0 && victim_counts(m, cpu) {
        SampleMark::OUTSIDE
    } else {
        SampleMark::UNWANTED
    }
}
