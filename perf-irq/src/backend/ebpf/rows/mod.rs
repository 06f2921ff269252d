//! From the kernel's tables to the model's rows: what each measures, and how much it has grown.

pub(super) mod actions;
pub(super) mod deltas;
pub(super) mod identity;
pub(super) mod names;
pub(super) mod part;
pub(super) mod period;
pub(super) mod reuse;
pub(super) mod served;
pub(super) mod totals;
