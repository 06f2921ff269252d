use std::fmt;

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
#[derive(Debug, thiserror::Error)]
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

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn machine(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Machine, message)
    }
}

impl From<perf_core::Error> for Error {
    fn from(error: perf_core::Error) -> Self {
        let kind = match error.kind() {
            perf_core::ErrorKind::Usage => ErrorKind::Usage,
            perf_core::ErrorKind::Permission => ErrorKind::Permission,
            _ => ErrorKind::Machine,
        };
        Self::new(kind, error)
    }
}

impl From<perf_core::OpenError> for Error {
    fn from(error: perf_core::OpenError) -> Self {
        perf_core::Error::from(error).into()
    }
}
