//! What a busy task loses, and why a sleeping one woke late.

use std::time::Duration;

use perf_irq::internal::format::noise::ROW_KEYS;
use perf_irq::internal::format::verdict::limit_name;
use perf_irq::{Builder, Warning, late, noise};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::budget::Limits;
use crate::closable::Closable;
use crate::{error, model};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    cpus: Option<String>,
    pids: Vec<u32>,
    tids: Vec<u32>,
    threshold_ns: Option<u64>,
    period_ns: Option<u64>,
    worst: Option<usize>,
    priority: Option<u64>,
    per_cpu: bool,
}

impl Request {
    fn builder(&self) -> PyResult<Builder> {
        let cpus = self.cpus.as_deref().map(str::parse).transpose();
        let builder = perf_irq::Session::builder().spelling(error::keyword);
        let builder = self.pids.iter().copied().fold(builder, Builder::pid);
        let builder = self.tids.iter().copied().fold(builder, Builder::tid);
        Ok(cpus.map_err(error::raise::<perf_core::Error>)?.into_iter().fold(builder, Builder::cpus))
    }

    fn priority(&self) -> Option<u32> {
        self.priority.map(|priority| priority.try_into().unwrap_or(u32::MAX))
    }
}

fn with_warnings(result: Value, warnings: &[Warning]) -> String {
    json!([result, model::warnings(warnings)]).to_string()
}

/// Its threads don't exist in a forked child, so there it is never dropped.
#[pyclass(frozen, module = "perf_irq._native")]
pub struct Noise(Closable<noise::Noise>);

#[pymethods]
impl Noise {
    #[new]
    fn new(py: Python<'_>, request: Request) -> PyResult<Self> {
        let options = noise::Options::default().worst(request.worst.unwrap_or(0));
        let threshold = request.threshold_ns.map(Duration::from_nanos);
        let options = threshold.into_iter().fold(options, noise::Options::threshold);
        let options = request.priority().into_iter().fold(options, noise::Options::priority);
        let options = if request.per_cpu { options.per_cpu() } else { options };
        let builder = request.builder()?;
        let noise = py.detach(|| noise::Noise::start(builder, &options)).map_err(error::raise)?;
        Ok(Self(Closable::with_child_drop(noise, std::mem::forget)))
    }

    fn report(&self, py: Python<'_>) -> PyResult<NoiseReport> {
        self.0.with(py, |noise| py.detach(|| noise.report()).map(NoiseReport).map_err(error::raise))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<NoiseReport> {
        let noise = self.0.take(py)?;
        py.detach(|| noise.finish()).map(NoiseReport).map_err(error::raise)
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }
}

#[pyclass(frozen, module = "perf_irq._native")]
pub struct NoiseReport(noise::Report);

#[pymethods]
impl NoiseReport {
    fn json(&self) -> String {
        with_warnings(json!(self.0), &self.0.warnings)
    }

    fn columns(&self) -> Vec<&'static str> {
        ROW_KEYS.into()
    }

    fn breaches(&self, limits: Limits) -> PyResult<Vec<(&'static str, f64)>> {
        let breaches = self.0.breaches(&limits.budget()).map_err(error::raise)?;
        Ok(breaches.into_iter().map(|(limit, measured)| (limit_name(limit), measured)).collect())
    }
}

#[pyclass(frozen, module = "perf_irq._native")]
pub struct Late(Closable<late::Late>);

#[pymethods]
impl Late {
    #[new]
    fn new(py: Python<'_>, request: Request) -> PyResult<Self> {
        let slower_than = Duration::from_nanos(request.threshold_ns.unwrap_or(0));
        let options = late::Options::default().slower_than(slower_than);
        let options = request.worst.into_iter().fold(options, late::Options::worst);
        let period = request.period_ns.map(Duration::from_nanos);
        let options = period.into_iter().fold(options, late::Options::period);
        let options = request.priority().into_iter().fold(options, late::Options::priority);
        let builder = request.builder()?;
        let late = py.detach(|| late::Late::start(builder, &options)).map_err(error::raise)?;
        Ok(Self(Closable::with_child_drop(late, std::mem::forget)))
    }

    fn wakeups(&self, py: Python<'_>) -> PyResult<String> {
        self.0.with(py, |late| Ok(json!(late.wakeups()).to_string()))
    }

    fn summary(&self, py: Python<'_>) -> PyResult<String> {
        let summary = self.0.with(py, |late| py.detach(|| late.summary()).map_err(error::raise))?;
        Ok(with_warnings(json!(summary), &summary.warnings))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<(String, String)> {
        let late = self.0.take(py)?;
        let (wakeups, summary) = py.detach(|| late.finish()).map_err(error::raise)?;
        Ok((json!(wakeups).to_string(), with_warnings(json!(summary), &summary.warnings)))
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }
}
