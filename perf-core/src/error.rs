use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use crate::{Message, OpenError};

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

/// Why a request failed. The message is complete: it names the cause, which
/// [`source`](std::error::Error::source) also gives, and the fix where there is one.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Message,
    source: Option<Arc<Source>>,
}

/// It is only ever read, so a panic can't leave it half changed.
type Source = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

impl Error {
    /// Whose mistake it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the kernel answered, if a system call failed.
    ///
    /// ```
    /// let error = perf_core::CpuSet::online(&perf_core::Root::new("/nowhere")).unwrap_err();
    /// assert_eq!(error.errno(), Some(libc::ENOENT));
    /// ```
    pub fn errno(&self) -> Option<i32> {
        use std::error::Error as _;
        std::iter::successors(self.source(), |cause| (*cause).source()).find_map(|cause| {
            let of_open = || cause.downcast_ref::<OpenError>()?.raw_os_error();
            cause.downcast_ref::<io::Error>().map_or_else(of_open, io::Error::raw_os_error)
        })
    }

    /// An error with no source.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: Message::new(message), source: None }
    }

    /// An error of the kind [`ErrorKind::Usage`].
    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// An error of the kind [`ErrorKind::Machine`].
    pub fn machine(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Machine, message)
    }

    /// Records what caused the error. The message stays as it is.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(source.into()))), ..self }
    }

    /// A failed system call; `action` completes "cannot …".
    pub(crate) fn io(action: impl fmt::Display, error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::PermissionDenied => ErrorKind::Permission,
            _ => ErrorKind::Machine,
        };
        Self::new(kind, format_args!("cannot {action}: {}", reason(&error))).with_source(error)
    }

    pub(crate) fn reading(path: &Path, error: io::Error) -> Self {
        Self::io(format_args!("read {}", path.display()), error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

/// An I/O error's text without the "(os error N)" that ends it.
pub(crate) fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
