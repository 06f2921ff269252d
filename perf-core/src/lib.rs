//! Linux perf events, with no notion of interrupts.

#[cfg(feature = "data")]
pub mod data;
pub mod formula;
pub mod sampling;
#[cfg(feature = "symbols")]
pub mod symbols;
