use std::path::Path;
use std::{fmt, io};

/// Whose mistake an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong: an unknown interrupt, event or CPU, or options that don't combine.
    Usage,
    /// The process lacks the rights.
    Permission,
    /// The kernel or the machine can't do it.
    Machine,
}

/// Why a request failed. The message names the cause and, where there is one, the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// Whose mistake it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    #[doc(hidden)]
    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    #[doc(hidden)]
    pub fn machine(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Machine, message)
    }

    /// A failed system call; `action` completes "cannot …".
    pub(crate) fn io(action: impl fmt::Display, error: &io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::PermissionDenied => ErrorKind::Permission,
            _ => ErrorKind::Machine,
        };
        Self::new(kind, format_args!("cannot {action}: {}", reason(error)))
    }

    pub(crate) fn reading(path: &Path, error: &io::Error) -> Self {
        Self::io(format_args!("read {}", path.display()), error)
    }
}

/// An I/O error's text without the "(os error N)" that ends it.
pub(crate) fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
