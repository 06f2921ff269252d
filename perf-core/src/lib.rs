//! Linux perf events, with no notion of interrupts.
//!
//! ```no_run
//! let mut region = perf_core::Region::new("instructions:u")?;
//! let ((), counts) = region.measure(|| println!("Hello"))?;
//! println!("that took {:?} instructions", counts.get("instructions:u"));
//! # Ok::<(), perf_core::Error>(())
//! ```
//!
//! A [`Region`] counts a stretch of one's own code. Beneath it, events are written as for
//! `perf stat -e`. An [`EventList`] turns such text into the [`Attr`] that the kernel wants, and
//! [`OpenOptions`] opens a [`Counter`] for a CPU, a task or a cgroup.

mod attr;
mod counter;
#[cfg(feature = "data")]
pub mod data;
mod error;
mod event;
pub mod formula;
mod region;
pub mod sampling;
mod suggest;
#[cfg(feature = "symbols")]
pub mod symbols;
pub mod system;
pub mod text;
mod workload;

pub use attr::Attr;
pub use counter::{Counter, CounterSet, OpenError, OpenErrorKind, OpenOptions, Reading};
pub use error::{Error, ErrorKind};
pub use event::catalogue::CatalogueEntry;
pub use event::{Event, EventClass, EventList, EventParser, Group, Instance, Metric, Tool};
pub use region::{Region, RegionCounts};
pub use system::{CpuSet, Root};
pub use workload::{Exit, StartError, Workload};

/// A stand-in for the kernel, for this project's tests. It may change in any release.
#[doc(hidden)]
pub mod testing {
    pub use crate::counter::syscalls::{IoctlArg, Syscalls, with_syscalls};
}

/// What only this project's own crates need. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::counter::syscalls::{IoctlArg, Syscalls, with_syscalls};
    pub use crate::counter::{
        CounterSet, check_group, fit_when_wide, hardware_counters, spin_check, watchdog_note,
    };
    pub use crate::event::catalogue::{CatalogueEntry, named_events, tracepoints};
    pub use crate::suggest::{did_you_mean, near_matches};
    pub use crate::system::{cgroup_dir, check_memory, reserve_descriptors, threads_of, tracefs};
    pub use crate::text::decode_text;
    pub use crate::workload::{reaped_children_times, remember_signals};
}
