//! Stores runs, loads them, averages repeats and compares two runs. The files are those of
//! `perf-irq stat record`; those of `perf stat record` load too.
//!
//! A [`Run`] is the short way:
//!
//! ```no_run
//! use perf_irq::Session;
//! use perf_irq::runs::{Comparison, Run};
//!
//! let mut session = Session::builder().softirq("NET_RX").no_events().start()?;
//! std::thread::sleep(std::time::Duration::from_secs(1));
//! let after = Run::new([session.snapshot()?]);
//! after.store("after.data")?;
//!
//! for context in Comparison::new(&Run::load("before.data")?, &after)?.contexts() {
//!     let change = context.change("time_ns/call").and_then(|change| change.relative());
//!     println!("{}: {change:?}", context.id());
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```
//!
//! For a run of many intervals, a [`Recorder`] writes one [`Measurement`] at a time, and a
//! [`Reader`] reads one at a time. A [`Report`] gives the mean of repeats, and their formulas.

mod compare;
mod foreign;
pub(crate) mod incident_dir;
mod incident_file;
mod increments;
mod line;
pub(crate) mod measurement;
mod metrics;
mod mismatch;
mod reader;
mod recorder;
mod report;
mod run;
mod served;

pub use compare::{Change, ComparedContext, Comparison};
use line::Area;
pub use line::{Line, Measure};
pub use measurement::{Aggregation, Measurement, Setup};
pub(crate) use measurement::{HistogramOf, Place};
pub use reader::Reader;
pub use recorder::Recorder;
pub use report::Report;
pub use run::Run;

/// A file holds each result twice: as perf's STAT records, for perf to read, and whole, as JSON in
/// notes that perf skips. These are the notes' tags.
const SETUP_NOTE: u32 = 1;
const MEASUREMENT_NOTE: u32 = 2;
