//! Count Linux perf events inside interrupt contexts.

mod error;
mod model;
pub mod namespace;
mod selection;

pub use error::{Error, ErrorKind};
pub use model::{
    Backend, Bucket, Cause, Context, Count, CountState, Dropped, EventInfo, Histogram, Invocation,
    ProbeCost, Row, Sender, Snapshot, Victim,
};
