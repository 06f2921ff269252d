//! Count Linux perf events only inside interrupt contexts: one handler, a softirq, a threaded
//! handler, the timer, or all of them.
//!
//! ```no_run
//! use std::{thread, time::Duration};
//!
//! let mut session = perf_irq::Session::builder()
//!     .hardirq("nvme*")
//!     .softirq("BLOCK")
//!     .events("cycles,instructions")
//!     .start()?;
//! thread::sleep(Duration::from_secs(1));
//! for row in session.snapshot()?.rows {
//!     println!("{:?}: {:?} calls, {:?} cycles", row.name, row.calls, row.events[0].value);
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```
//!
//! A [`Session`] needs root, or `CAP_BPF` and `CAP_PERFMON`. Dropping it takes everything out of
//! the kernel. A figure that was not measured is `None`, never 0.

pub mod analysis;
mod backend;
mod comparable;
mod delay;
pub mod diagnosis;
mod format;
mod model;
pub mod namespace;
pub mod profile;
pub mod runs;
pub mod sample;
mod selection;
mod session;
#[doc(hidden)]
pub mod testing;
mod thread;
pub mod trial;

pub use backend::ebpf::use_btf;
pub use comparable::Significance;
pub use delay::{Share, Source, SourceKind, late, noise};
pub use model::{
    Backend, Bucket, Callback, Cause, Context, ContextId, Count, CountState, Device, Dropped,
    EventInfo, Fate, Histogram, Incident, Invocation, Owner, Row, Setting, Snapshot, Spelling,
    Split, Switch, Task, Untimed, Victim, Warning, WarningKind, Work, WorkUnit,
};
pub(crate) use model::{
    Combine, Figure, LongestPart, Part, Paused, ProbeCost, Provenance, Sender, Shortfall, Unit,
};
use perf_core::message;
pub use perf_core::{CpuSet, Error, ErrorKind, EventList, Message};
pub use runs::incident_dir::IncidentDir;
pub use selection::Selector;
pub use session::{Builder, Session};

/// Compiles the Rust blocks of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/events.md")]
struct Manual;

/// What only this project's own crates need. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::analysis::worst::Worst;
    pub use crate::backend::ebpf::{KernelFacts, OffsetSource, has_btf};
    pub use crate::backend::native::NativeAbi;
    pub use crate::diagnosis::facts::ranked;
    pub use crate::model::{
        Combine, Figure, LongestPart, Part, ProbeCost, Provenance, Sender, Unit,
    };
    pub use crate::namespace::devices::{IrqDevice, device_name};
    pub use crate::namespace::functions::KernelFunction;
    pub use crate::namespace::interrupts::Affinity;
    pub use crate::namespace::napi::NapiDevice;
    pub use crate::namespace::softirqs::{SOFTIRQ_NAMES, SoftirqRow, Softirqs};
    pub use crate::namespace::threads::IrqThread;
    pub use crate::profile::call_tree::{Call, Direction};
    pub use crate::profile::collect::origin_of;
    pub use crate::profile::losses::{file_warnings, stack_warning};
    pub use crate::profile::stacks::{Origin, SourceFile};
    pub use crate::runs::measurement::{HistogramOf, Place, measurement_in};
    pub use crate::session::{CONTEXT_EVENTS, PLAIN_EVENTS};
    pub use crate::trial::workload::exit_status;

    pub mod format {
        pub use crate::format::*;
    }
}
