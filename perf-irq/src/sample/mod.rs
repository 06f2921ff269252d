//! Sampling inside interrupt contexts.
//!
//! A [`Builder`](crate::Builder) says which contexts, CPUs, tasks and events to sample, and
//! [`Options`] says how. A [`Recorder`] writes the samples to a perf.data file. A [`Sampler`] hands
//! them straight to a [`Profile`](crate::profile::Profile).
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use perf_irq::sample::{Options, Recorder};
//!
//! let net_rx = perf_irq::Session::builder().softirq("NET_RX");
//! let mut recorder = Recorder::start(net_rx, &Options::default().stacks(), "perf.data")?;
//! recorder.record_for(Duration::from_secs(10))?;
//! println!("{} samples", recorder.finish()?.samples);
//! # Ok::<(), perf_irq::Error>(())
//! ```
//!
//! The default event is `cycles`, or `cpu-clock` on a machine without it.

mod backlog;
mod drainer;
mod file;
mod live;
mod options;
mod output;
mod packets;
mod recorder;
mod stream;

pub use live::Sampler;
pub use options::Options;
pub use recorder::{Recorded, Recorder};

pub(crate) use file::entered_through;
pub(crate) use packets::{Packets, warning as packets_warning};

/// The key, among a file's extra values, of the wall-clock time of its start.
pub(crate) const STARTED_AT: &str = "started_at";
/// The same for what it covers.
pub(crate) const COVERAGE: &str = "coverage";
/// The same for how long it sampled, if it holds all of that time.
pub(crate) const ELAPSED_NS: &str = "elapsed_ns";
/// The same for its [`Packets`].
pub(crate) const PACKETS: &str = "packets";
