//! The libraries' errors as the package's exceptions.

use perf_irq::{Message, Setting};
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
    let message = Message::new(&error).spelled(keyword);
    let raised = match error.kind() {
        perf_core::ErrorKind::Usage => usage(message),
        perf_core::ErrorKind::Permission => permission(message),
        _ => machine(message),
    };
    // Given to the constructor, the errno would also appear in the message.
    let noted = Python::attach(|py| raised.value(py).setattr("errno", error.errno()));
    noted.err().unwrap_or(raised)
}

/// A setting as the package's keyword argument.
pub fn keyword(setting: Setting, value: Option<&str>) -> String {
    match (setting, value) {
        (Setting::SplitByCpu, _) => "by=\"cpu\"".into(),
        (Setting::SplitByCallback, _) => "by=\"callback\"".into(),
        (Setting::SplitByOwner, _) => "by=\"owner\"".into(),
        (Setting::SplitByDevice, _) => "by=\"device\"".into(),
        (
            Setting::Unbound
            | Setting::OutsideIrq
            | Setting::Stacks
            | Setting::Jitter
            | Setting::AllCgroups,
            _,
        ) => {
            format!("{}=True", setting.name())
        }
        (Setting::ProcBackend, _) => "backend=\"proc\"".into(),
        (Setting::Trace, _) => "trace_ns=".into(),
        (Setting::Around | Setting::Threshold | Setting::LateBy, _) => {
            format!("{}_ns=", setting.name())
        }
        (Setting::Btf, _) => "use_btf()".into(),
        (Setting::DebugLog, _) => "the command's -vv".into(),
        (Setting::EventDir | Setting::AllCpus | Setting::Vmlinux | Setting::Kallsyms, _) => {
            format!("the command's --{}", setting.name().replace('_', "-"))
        }
        (_, Some(value)) => format!("{}=\"{value}\"", setting.name()),
        (_, None) => format!("{}=", setting.name()),
    }
}
