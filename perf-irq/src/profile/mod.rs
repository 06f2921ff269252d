//! Samples added up by function and by stack.
//!
//! A [`Profile`] comes from a live [`Sampler`](crate::sample::Sampler), from a perf.data file of
//! ours or of perf's, or from an embedded target's [`AddressTrace`]. A [`Filter`] narrows it.
//!
//! ```no_run
//! use perf_irq::profile::{Filter, Key, Options, Profile};
//!
//! let mut profile = Profile::read("perf.data", &Options::default())?;
//! profile.filter(&Filter::default().contexts(perf_irq::Selector::new().softirq("NET_RX")))?;
//! for histogram in profile.histograms(&[Key::Symbol]) {
//!     for row in histogram.rows.iter().take(5) {
//!         let share = row.own.share_of(histogram.total);
//!         println!("{:5.1}% {}", 100.0 * share, row.function.name());
//!     }
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```

pub(crate) mod call_tree;
pub(crate) mod collect;
mod compare;
mod entries;
mod fields;
mod filter;
mod histogram;
mod layers;
pub(crate) mod losses;
mod options;
pub(crate) mod stacks;
mod time_range;
mod trace;
mod weight;

pub use compare::{Comparison, Difference, PerPacket};
pub use filter::Filter;
pub use histogram::{FunctionRow, Histogram};
pub use layers::{Layer, Layers};
pub use options::Options;
pub use perf_core::recording::SearchPaths;
pub use stacks::{Event, Function, Key, Profile, Stack};
pub(crate) use stacks::{Origin, SourceFile};
pub use time_range::TimeRange;
pub use trace::AddressTrace;
pub use weight::Weight;
