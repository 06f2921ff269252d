//! Reading and writing perf.data.

mod compressed;
mod deferred;
mod event;
mod features;
mod format;
mod header;
mod losses;
mod members;
mod metadata;
mod order;
mod reader;
mod stream;
mod tracing_data;
mod unread;
mod writer;

use std::io;
use std::path::Path;

pub use event::Event;
pub use format::ATTR_LEN;
pub use header::{BuildId, Header, Topology};
pub use losses::Losses;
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
    /// The error for a caller who named this file.
    pub fn in_file(self, path: &Path) -> crate::Error {
        let error = crate::Error::usage(format!("cannot read {}: {self}", path.display()));
        match self {
            Self::Io(cause) => error.with_source(cause),
            Self::Format(_) => error,
        }
    }

    fn format(message: impl Into<String>) -> Self {
        Self::Format(message.into())
    }
}

#[cfg(test)]
mod newer_tests;
#[cfg(test)]
mod tests;
