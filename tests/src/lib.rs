//! Support for the end-to-end tests. Each area is a program like this one:
//!
//! ```no_run
//! use perf_irq_tests::{Result, Rows, load, need, perf_irq, run_tests, tests};
//!
//! fn datagrams_raise_net_rx() -> Result {
//!     need::bpf()?;
//!     let run = perf_irq("stat -n --softirq=NET_RX --format json").around(|| load::loopback(1000))?;
//!     assert!(run.ok()?.json()?.row("softirq", "NET_RX")?["calls"].as_u64() >= Some(1000));
//!     Ok(())
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     run_tests([tests![datagrams_raise_net_rx]])
//! }
//! ```

mod cgroup;
mod command;
pub mod example;
mod harness;
mod interrupts;
mod invariants;
mod json;
pub mod load;
pub mod marks;
pub mod need;
mod paths;
mod process;
pub mod readme;
pub mod waiting;

pub use anyhow::{Context, bail, ensure};
pub use cgroup::Cgroup;
pub use command::{Cmd, Run, perf_irq};
pub use harness::{Skip, Test, run_tests, skip, wait_until};
pub use interrupts::{Interrupts, Line};
pub use json::Rows;
pub use paths::{binary, checkout, scratch_dir};
pub use process::Running;
pub use rustix::process::Signal;

/// What a test or a helper returns. An error fails the test, unless it is a [`Skip`].
pub type Result<T = ()> = anyhow::Result<T>;
