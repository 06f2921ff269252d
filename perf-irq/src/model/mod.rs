//! The one result model. Every back end fills it and every output reads it.

pub(crate) mod activity;
mod caveats;
mod context;
mod context_id;
pub(crate) mod cores;
mod count;
mod coverage;
mod figure;
mod histogram;
mod incident;
mod invocation;
mod owner;
mod part;
mod paused;
mod provenance;
mod row;
mod shortfall;
mod snapshot;
mod split;
mod succession;
mod task;
mod untimed;
pub mod warnings_json;

pub use caveats::grouped;
pub use context::{Cause, Context, Sender, Victim};
pub use context_id::ContextId;
pub use count::{Count, CountState};
pub(crate) use coverage::{Coverage, CoveredTask};
pub use figure::{Combine, Figure, Unit};
pub use histogram::{Bucket, Histogram};
pub use incident::Incident;
pub use invocation::{CallColumns, Invocation};
pub use owner::{Fate, Owner};
pub(crate) use part::Source;
pub use part::{Callback, Device, LongestPart, Part, Work, WorkUnit};
pub use paused::Paused;
pub use perf_core::{Setting, Spelling, Warning, WarningKind};
pub use provenance::Provenance;
pub use row::Row;
pub use shortfall::Shortfall;
pub use snapshot::{Backend, Dropped, EventInfo, ProbeCost, Snapshot};
pub use split::Split;
pub use task::{Switch, Task};
pub use untimed::Untimed;

/// The version of every JSON document that we print, under the key `schema`.
pub const SCHEMA: u32 = 1;
