//! The one result model. Every back end fills it and every output reads it.

mod caveats;
mod context;
mod count;
mod histogram;
mod invocation;
mod row;
mod setting;
mod snapshot;
mod untimed;
mod warning;

pub use context::{Cause, Context, Sender, Victim};
pub use count::{Count, CountState};
pub use histogram::{Bucket, Histogram};
pub use invocation::Invocation;
pub use row::Row;
pub use setting::{Setting, Spelling};
pub use snapshot::{Backend, Dropped, EventInfo, ProbeCost, Snapshot};
pub use untimed::Untimed;
pub use warning::{Warning, WarningKind};
