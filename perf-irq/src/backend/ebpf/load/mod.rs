//! From a request to attached programs: the plan, the object, its maps, hooks and counters.

pub(super) mod counters;
mod fit;
pub(super) mod function_probe;
pub(super) mod hooks;
pub(super) mod inside;
pub(super) mod memory;
pub(super) mod object;
pub(super) mod patch;
pub(super) mod plan;
pub(super) mod probe;
pub(super) mod refusal;
pub(super) mod sizes;
pub(super) mod sys;
pub(super) mod table;
pub(super) mod untraced;
