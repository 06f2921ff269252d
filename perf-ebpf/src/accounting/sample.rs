//! Which context a sample hit. This runs in NMIs, and only reads.

use super::victim_counts;
use crate::Machine;
use crate::layout::{Cpu, SampleMark, mode};

/// The value for [`SampleMark::row`]. With `from_timer`, the sample is taken in an ordinary
/// interrupt, as by `perf_swevent_hrtimer`. An open hardirq frame is then that interrupt itself,
/// and is ignored.
#[inline(always)]
pub fn context_of<M: Machine>(m: M, cpu: &Cpu, from_timer: bool) -> u64 {
    let selected = |is_selected: bool, row: u64| {
        if is_selected && m.sample_outside() == 0 { row } else { SampleMark::UNWANTED }
    };
    let (soft, call) = (&cpu.task.soft, &cpu.task.call);
    if !from_timer && let Some(frame) = cpu.top_frame() {
        selected(frame.mode.get() == mode::COUNTED, frame.row.get())
    } else if let Some(softirq) = soft.open.get().checked_sub(1) {
        // `soft::enter` sets `mode` just after `open`, so `mode` may still be the previous run's.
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
