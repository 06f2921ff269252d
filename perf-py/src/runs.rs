//! Stored runs, and their comparison.

use std::path::PathBuf;

use perf_irq::internal::format::run_diff::Document;
use perf_irq::runs::{self, Comparison, Setup};
use pyo3::prelude::*;
use serde_json::json;

use crate::{error, model};

#[pyclass(frozen, module = "perf_irq._native")]
pub struct Run(runs::Run);

#[pymethods]
impl Run {
    #[new]
    fn new(repeats: Vec<String>) -> PyResult<Self> {
        let repeats: PyResult<Vec<_>> = repeats.iter().map(|text| model::decode(text)).collect();
        Ok(Self(runs::Run::new(repeats?)))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| runs::Run::load(path)).map(Self).map_err(error::raise)
    }

    fn store(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.store(path)).map_err(error::raise)
    }

    fn repeats(&self) -> Vec<String> {
        let Setup { by, latency, .. } = self.0.setup();
        self.0.repeats().iter().map(|it| model::encode(&it.snapshot, by, *latency)).collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(ToString::to_string).collect()
    }

    /// One flat row for each value of each context and part, and the warnings.
    fn compare(&self, py: Python<'_>, b: &Self) -> PyResult<String> {
        let comparison = py.detach(|| Comparison::new(&self.0, &b.0)).map_err(error::raise)?;
        let document = Document::new(&comparison, ToString::to_string);
        let warnings = model::warnings(comparison.warnings());
        Ok(json!([document.records(false), document.total_records(), warnings]).to_string())
    }
}
