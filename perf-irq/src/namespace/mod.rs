//! The interrupts that a machine has, as /proc and /sys tell them. Reading needs no rights.
//!
//! ```no_run
//! use perf_irq::namespace::Interrupts;
//!
//! let before = Interrupts::read("/".as_ref())?;
//! std::thread::sleep(std::time::Duration::from_secs(1));
//! for row in Interrupts::read("/".as_ref())?.since(&before).rows {
//!     println!("{} {:?}: {} a second", row.label, row.actions, row.total());
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```

mod actions;
mod classify;
mod columns;
mod copy;
mod cpu_tables;
pub(crate) mod devices;
pub(crate) mod functions;
pub(crate) mod interrupts;
pub(crate) mod napi;
pub(crate) mod softirqs;
mod steal;
#[cfg(test)]
mod tests;
pub(crate) mod threads;

pub(crate) use classify::HIDDEN_X86_VECTORS;
pub(crate) use cpu_tables::{CpuTicks, cpu_ticks, softnet_lines};
pub(crate) use devices::{IrqDevice, QueueName, bus_names, has_device, owner};
pub(crate) use functions::KernelFunction;
pub use interrupts::{InterruptRow, Interrupts};
pub(crate) use napi::{BACKLOG, NapiDevice};
pub(crate) use softirqs::{SOFTIRQ_NAMES, Softirqs};
pub(crate) use steal::Steal;
pub(crate) use threads::{IrqThread, is_irqbalance_running};
