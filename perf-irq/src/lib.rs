//! Count Linux perf events inside interrupt contexts.

mod model;

pub use model::{
    Backend, Bucket, Cause, Context, Count, CountState, Dropped, EventInfo, Histogram, Invocation,
    ProbeCost, Row, Sender, Snapshot, Victim,
};
