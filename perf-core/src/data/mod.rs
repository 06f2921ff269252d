//! Reading and writing perf.data.
//!
//! This module serves the perf-irq crates and is outside the compatibility promise.
#![doc(hidden)]

mod compressed;
mod event;
mod features;
mod format;
mod header;
mod members;
mod metadata;
mod order;
mod reader;
mod stream;
pub mod tracepoint;
mod tracing_data;
mod writer;

use std::io;

pub use event::{Event, EventContext};
pub use format::FORMAT_VERSION;
pub use header::{BuildId, Header, Topology};
pub use members::Members;
pub use order::Sorter;
pub use reader::{Item, Reader};
pub use writer::Writer;

/// Why a perf.data file can't be read or written. The message leaves the file's name to the caller.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is not perf.data, or too damaged to read, or of a kind that we don't read.
    #[error("{0}")]
    Format(String),
}

impl Error {
    fn format(message: impl Into<String>) -> Self {
        Self::Format(message.into())
    }
}

#[cfg(test)]
mod tests;
