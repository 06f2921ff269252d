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
#[allow(missing_docs)]
mod data;
mod duration;
mod error;
mod event;
pub mod formula;
mod message;
#[cfg(feature = "symbols")]
pub mod recording;
mod region;
#[allow(missing_docs)]
mod sampling;
mod setting;
mod suggest;
#[cfg(feature = "symbols")]
#[allow(missing_docs)]
mod symbols;
#[allow(missing_docs)]
mod sys;
pub mod system;
mod text;
pub mod tracepoint;
mod unproven;
mod warning;
mod workload;

pub use attr::Attr;
pub use counter::{Counter, CounterSet, OpenError, OpenErrorKind, OpenOptions, Reading};
pub use error::{Error, ErrorKind};
pub use event::{Event, EventClass, EventList, EventParser, Group, Instance, Metric, Tool};
pub use message::Message;
pub use region::{Region, RegionCounts};
pub use setting::{Setting, Spelling};
pub use system::{CpuSet, Root};
pub use warning::{Warning, WarningKind};
pub use workload::{Exit, StartError, Workload};

/// A stand-in for the kernel, for this project's tests. It may change in any release.
#[doc(hidden)]
pub mod testing {
    pub use crate::counter::syscalls::{IoctlArg, Syscalls, with_syscalls};
}

/// Rings, perf.data and symbols at the level of single records, which follows the kernel's and
/// perf's formats, and some helpers. It serves this project's own crates, and may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::counter::{check_group, hardware_counters, spin_check, watchdog_note};
    pub use crate::duration::parse_duration;
    pub use crate::event::catalogue::{CatalogueEntry, named_events, tracepoints};
    pub use crate::suggest::did_you_mean;
    pub use crate::system::arch::Arch;
    pub use crate::system::create::{
        append_file, cannot_write, create_data_file, create_file, write_error,
    };
    pub use crate::system::limits::reserve_descriptors;
    pub use crate::system::memory::{Spare, check_memory, within_memory};
    pub use crate::system::mounts::{check_not_v1, mount_points};
    pub use crate::system::root::process_of;
    pub use crate::system::target::{NamedTargets, Target};
    pub use crate::text::decode_text;
    pub use crate::unproven::{Unproven, unproven_beside};
    pub use crate::workload::{hold_redirected, reaped_children_times, remember_signals};

    #[cfg(feature = "data")]
    pub mod data {
        pub use crate::data::*;
    }
    pub mod sampling {
        pub use crate::sampling::*;
    }
    #[cfg(feature = "symbols")]
    pub mod symbols {
        pub use crate::symbols::*;
    }
    pub mod sys {
        pub use crate::sys::*;
    }
}
