//! `perf_irq._native`: the thin compiled layer under the Python package in `python/`.
//!
//! Whatever may block runs detached from the interpreter, so that other threads carry on.

mod counter;
mod error;
mod event;
mod recording;
mod records;
mod ring;
mod session;
mod system;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<counter::Counter>()?;
    module.add_class::<event::Event>()?;
    module.add_class::<recording::Recording>()?;
    module.add_class::<ring::Ring>()?;
    module.add_class::<session::Session>()?;
    module.add_function(wrap_pyfunction!(event::parse_events, module)?)?;
    module.add_function(wrap_pyfunction!(system::cpus, module)?)?;
    module.add_function(wrap_pyfunction!(system::list_irqs, module)?)?;
    module.add_function(wrap_pyfunction!(system::threads, module)?)?;
    module.add_function(wrap_pyfunction!(system::tracepoint_id, module)?)
}
