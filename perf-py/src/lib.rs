//! `perf_irq._native`: the thin compiled layer under the Python package in `python/`.
//!
//! Whatever may block runs detached from the interpreter, so that other threads carry on.

mod budget;
mod closable;
mod counter;
mod delay;
mod diagnosis;
mod error;
mod event;
mod model;
mod profile;
mod recording;
mod records;
mod ring;
mod runs;
mod sample;
mod session;
mod system;
mod trial;

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    let hooks = [("after_in_child", wrap_pyfunction!(closable::note_fork, module)?)];
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?))?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<counter::Counter>()?;
    module.add_class::<delay::Late>()?;
    module.add_class::<delay::Noise>()?;
    module.add_class::<delay::NoiseReport>()?;
    module.add_class::<delay::LateSummary>()?;
    module.add_class::<diagnosis::Examination>()?;
    module.add_class::<event::Event>()?;
    module.add_class::<recording::Recording>()?;
    module.add_class::<ring::Ring>()?;
    module.add_class::<runs::Run>()?;
    module.add_class::<sample::Recorder>()?;
    module.add_class::<sample::Sampler>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<trial::TrialReport>()?;
    module.add_function(wrap_pyfunction!(trial::plan_trial, module)?)?;
    module.add_function(wrap_pyfunction!(trial::run_trial, module)?)?;
    module.add_function(wrap_pyfunction!(trial::undo_trial, module)?)?;
    module.add_function(wrap_pyfunction!(event::parse_events, module)?)?;
    module.add_function(wrap_pyfunction!(diagnosis::diagnose_files, module)?)?;
    module.add_function(wrap_pyfunction!(budget::judge, module)?)?;
    module.add_function(wrap_pyfunction!(profile::compare_profiles, module)?)?;
    module.add_function(wrap_pyfunction!(profile::read_profile, module)?)?;
    module.add_function(wrap_pyfunction!(system::cpus, module)?)?;
    module.add_function(wrap_pyfunction!(system::list_irqs, module)?)?;
    module.add_function(wrap_pyfunction!(system::use_btf, module)?)?;
    module.add_function(wrap_pyfunction!(system::threads, module)?)?;
    module.add_function(wrap_pyfunction!(system::tracepoint_id, module)?)
}
