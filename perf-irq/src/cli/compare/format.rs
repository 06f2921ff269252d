//! What both kinds of comparison share.

use crate::output::Output;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
    Csv,
    /// One page, with a differential flame graph for recordings
    Html,
    /// Each stack of two recordings, with both its periods
    Folded,
    /// A differential flame graph of two recordings
    #[cfg(feature = "flamegraph")]
    Svg,
}

/// A comparison that has been made, and is yet to be written.
pub type Writer = Box<dyn FnOnce(&mut Output) -> anyhow::Result<()>>;
