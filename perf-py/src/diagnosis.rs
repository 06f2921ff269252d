//! What is wrong with a machine's interrupts.

use std::path::{Path, PathBuf};
use std::time::Duration;

use perf_irq::Error;
use perf_irq::diagnosis::{self, Evidence, ExaminationBuilder};
use pyo3::prelude::*;
use serde_json::json;

use crate::closable::Closable;
use crate::error;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    cpus: Vec<String>,
    pids: Vec<u32>,
    cgroups: Vec<String>,
    probes: bool,
    save: Option<PathBuf>,
}

impl Request {
    fn builder(&self) -> Result<ExaminationBuilder, Error> {
        self.save.as_deref().map_or(Ok(()), Evidence::prepare_directory)?;
        let mut builder = diagnosis::Examination::builder().spelling(error::keyword);
        builder = self.cpus.iter().fold(builder, ExaminationBuilder::cpus);
        builder = self.pids.iter().copied().fold(builder, ExaminationBuilder::pid);
        builder = self.cgroups.iter().fold(builder, ExaminationBuilder::cgroup);
        Ok(if self.probes { builder } else { builder.without_probes() })
    }

    /// The diagnosis as JSON and as text.
    fn judge(&self, evidence: &Evidence, root: &Path) -> Result<(String, String), Error> {
        self.save.as_deref().map_or(Ok(()), |directory| evidence.save(directory, root))?;
        let diagnosis = evidence.judge();
        Ok((json!(diagnosis).to_string(), diagnosis.to_string()))
    }
}

#[pyfunction]
pub fn diagnose_files(
    py: Python<'_>,
    request: Request,
    root: PathBuf,
    before: Option<PathBuf>,
    apart_ns: Option<u64>,
) -> PyResult<(String, String)> {
    let judged = py.detach(|| {
        let evidence = match &before {
            Some(before) => {
                request.builder()?.read_between(before, &root, apart_ns.map(Duration::from_nanos))
            }
            None => request.builder()?.read(&root),
        };
        request.judge(&evidence?, &root)
    });
    judged.map_err(error::raise)
}

/// Its threads don't exist in a forked child, so there it is never dropped.
#[pyclass(frozen, module = "perf_irq._native")]
pub struct Examination(Closable<diagnosis::Examination>, Request);

#[pymethods]
impl Examination {
    #[new]
    fn new(py: Python<'_>, request: Request) -> PyResult<Self> {
        let started = py.detach(|| request.builder()?.start()).map_err(error::raise)?;
        Ok(Self(Closable::with_child_drop(started, std::mem::forget), request))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<(String, String)> {
        let examination = self.0.take(py)?;
        py.detach(|| self.1.judge(&examination.finish()?, Path::new("/"))).map_err(error::raise)
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }
}
