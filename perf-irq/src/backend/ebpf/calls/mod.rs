//! From the rings to single calls, task switches and incidents.

pub(super) mod incidents;
pub(super) mod trace;
pub(super) mod window;
