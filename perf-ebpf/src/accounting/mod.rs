//! Charges time and events to the innermost interrupt context, without masking interrupts.
//!
//! BPF can't start or stop a counter, so counters run all the time. Each layer subtracts what the
//! layers that interrupt it have used. That gives it a virtual counter, which stands still while
//! they run:
//!
//! | Layer | Reads |
//! |---|---|
//! | handlers and vectors | `counter - hard_total` |
//! | softirqs | `counter - hard_total - switched_out` |
//! | threads | `counter - hard_total - soft_total` |
//!
//! A frame is one call in progress, from its entry tracepoint to its exit tracepoint. Its own cost
//! is the change of its virtual counter, and its exit adds that cost to its layer's total.
//!
//! No locks are needed, because every word has one writer. The programs of softirqs and of work
//! items run with interrupts on. Such a program sees that it was interrupted when
//! `hard_total.nested` changes, and reads again.

mod cache;
mod call;
pub mod cause;
pub mod cold;
mod counter;
pub mod device;
pub mod hard;
pub mod ledger;
pub mod nested;
pub mod nmi;
pub mod owner;
pub mod part;
mod reading;
mod rows;
pub mod sample;
mod scope;
pub mod soft;
mod soft_row;
mod soft_time;
pub mod task;
pub mod thread;
pub mod wakeup;
pub mod work;

use crate::Machine;
use crate::layout::{Cpu, Layer, Loss};

/// How many times an interrupted reading is tried before the call is counted as lost.
const ATTEMPTS: u64 = 6;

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
