//! The libraries' errors as the package's exceptions, and objects that can be closed.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

mod exceptions {
    pyo3::import_exception!(perf_irq._errors, Error);
    pyo3::import_exception!(perf_irq._errors, PermissionDenied);
    pyo3::import_exception!(perf_irq._errors, UsageError);
}

pub fn usage(message: impl ToString) -> PyErr {
    exceptions::UsageError::new_err(message.to_string())
}

pub fn machine(message: impl ToString) -> PyErr {
    exceptions::Error::new_err(message.to_string())
}

pub fn permission(message: impl ToString) -> PyErr {
    exceptions::PermissionDenied::new_err(message.to_string())
}

pub fn raise<E: Into<perf_core::Error>>(error: E) -> PyErr {
    let error = error.into();
    match error.kind() {
        perf_core::ErrorKind::Usage => usage(error),
        perf_core::ErrorKind::Permission => permission(error),
        _ => machine(error),
    }
}

/// Something that holds descriptors, which `close()` releases without waiting for the collector.
///
/// A thread that holds the lock may need the interpreter, so the lock is never waited for attached.
pub struct Closable<T>(Mutex<Option<T>>);

impl<T: Send> Closable<T> {
    pub fn new(open: T) -> Self {
        Self(Mutex::new(Some(open)))
    }

    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Option<T>> {
        pyo3::sync::MutexExt::lock_py_attached(&self.0, py).unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with<R>(&self, py: Python<'_>, work: impl FnOnce(&mut T) -> PyResult<R>) -> PyResult<R> {
        work(self.lock(py).as_mut().ok_or_else(|| usage("it has been closed"))?)
    }

    pub fn close(&self, py: Python<'_>) {
        let open = self.lock(py).take();
        py.detach(|| drop(open));
    }
}
