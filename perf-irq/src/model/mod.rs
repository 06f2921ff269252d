//! The one result model. Every back end fills it and every output reads it.

pub(crate) mod activity;
mod caveats;
mod context;
mod context_id;
pub(crate) mod cores;
mod count;
mod figure;
mod histogram;
mod incident;
mod invocation;
mod part;
mod provenance;
mod row;
mod setting;
mod snapshot;
mod split;
mod task;
mod untimed;
mod warning;

pub(crate) use caveats::grouped;
pub use context::{Cause, Context, Sender, Victim};
pub use context_id::ContextId;
pub use count::{Count, CountState};
pub use figure::{Combine, Figure, Unit};
pub use histogram::{Bucket, Histogram};
pub use incident::Incident;
pub use invocation::Invocation;
pub use part::{Callback, Device, LongestPart, Part, Work, WorkUnit};
pub use provenance::Provenance;
pub use row::Row;
pub use setting::{Setting, Spelling};
pub use snapshot::{Backend, Dropped, EventInfo, ProbeCost, Snapshot};
pub use split::{Split, SplitColumn};
pub use task::{Switch, Task};
pub use untimed::Untimed;
pub use warning::{Warning, WarningKind};
