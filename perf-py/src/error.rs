//! The libraries' errors as the package's exceptions.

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
