//! What the machine has.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use perf_core::system::{threads_of, tracefs};
use perf_core::tracepoint::Format;
use perf_core::{CpuSet, Root};
use perf_irq::namespace::Interrupts;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error;

#[pyfunction]
pub fn cpus(text: Option<&str>) -> PyResult<Vec<u32>> {
    let cpus = text.map_or_else(|| CpuSet::online(&Root::host()), str::parse);
    Ok(cpus.map_err(error::raise)?.iter().collect())
}

#[pyfunction]
pub fn threads(pid: u32) -> PyResult<Vec<u32>> {
    threads_of(pid).map_err(error::raise)
}

#[pyfunction]
pub fn list_irqs(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let interrupts = py.detach(|| Interrupts::read(Path::new("/"))).map_err(error::raise)?;
    let entries = interrupts.rows.iter().map(|row| {
        let entry = PyDict::new(py);
        entry.set_item("label", &row.label)?;
        entry.set_item("irq", row.irq)?;
        entry.set_item("actions", &row.actions)?;
        entry.set_item("counts", &row.counts)?;
        entry.set_item("measurable", row.measurable())?;
        Ok(entry)
    });
    entries.collect()
}

#[pyfunction]
pub fn use_btf(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    py.detach(|| perf_irq::use_btf(path)).map_err(error::raise)
}

#[pyfunction]
pub fn tracepoint_id(system: &str, name: &str) -> PyResult<Option<u64>> {
    match Format::load(&tracefs(&Root::host()).map_err(error::raise)?, system, name) {
        Ok(format) => Ok(Some(format.id)),
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Err(error::permission(
            format!("cannot read the tracepoint {system}:{name}: {cause}; run as root"),
        )),
        Err(_) => Ok(None),
    }
}

/// The running kernel's format of the tracepoint with this id.
pub fn tracepoint_format(id: u64) -> Option<Format> {
    let tracefs = tracefs(&Root::host()).ok()?;
    let entries = |directory: PathBuf| directory.read_dir().into_iter().flatten().flatten();
    entries(tracefs.join("events")).find_map(|system| {
        let event = entries(system.path()).find(|event| {
            let text = std::fs::read_to_string(event.path().join("id"));
            text.is_ok_and(|text| text.trim().parse() == Ok(id))
        })?;
        Format::load(&tracefs, system.file_name().to_str()?, event.file_name().to_str()?).ok()
    })
}
