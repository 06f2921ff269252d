//! What every output format of `trace` does.

use perf_irq::{Invocation, Snapshot};

/// An output format.
pub trait Listing {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()>;
    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()>;
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub listed: u64,
    /// The calls that were measured, listed or not.
    pub calls: u64,
}
