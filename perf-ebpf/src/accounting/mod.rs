//! Exclusive accounting without masking interrupts.
//!
//! Counters run all the time. Each layer reads them through a virtual counter that stands still
//! while a higher layer runs:
//!
//! | Layer | Reads |
//! |---|---|
//! | handlers and vectors | `counter - hard_total` |
//! | softirqs | `counter - hard_total - away` |
//! | threads | `counter - hard_total - soft_total` |
//!
//! A frame's own cost is the change of its virtual counter, and at its exit that cost joins its
//! layer's total. Every word has one writer. Only softirq programs run with interrupts on; they
//! notice that they were interrupted by a change in `hard_total.nested`, and read again.

mod cache;
mod call;
pub mod cause;
pub mod hard;
mod reading;
mod rows;
pub mod sample;
pub mod soft;
pub mod task;
mod thread;

use crate::Machine;
use crate::layout::{Cpu, Layer, Loss};

/// Counts a loss in `context`, which is 0 if unknown.
#[inline(always)]
pub fn lose<M: Machine>(m: M, cpu: &Cpu, layer: Layer, loss: Loss, context: u64) {
    cpu.lost[layer as usize][loss as usize].add(1);
    let budget = &cpu.log_budget[layer as usize];
    if m.diagnostics() != 0 && budget.is_set() {
        budget.sub(1);
        m.log(loss, context);
    }
}

/// Whether the interrupted task is one whose interrupts count.
#[inline(always)]
fn victim_counts<M: Machine>(m: M, cpu: &Cpu) -> bool {
    m.watch() == 0 || m.current_is_watched() || cpu.counts_any_task.is_set()
}
