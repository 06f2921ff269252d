//! What a busy task loses, and why a task ran late.

use std::time::Duration;

use perf_irq::internal::format::noise::ROW_KEYS;
use perf_irq::internal::format::verdict::limit_name;
use perf_irq::{Warning, late, noise};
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
    cgroups: Vec<String>,
    threshold_ns: Option<u64>,
    period_ns: Option<u64>,
    worst: Option<usize>,
    priority: Option<u64>,
    per_cpu: bool,
}

impl Request {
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
        let mut builder =
            noise::Noise::builder().spelling(error::keyword).worst(request.worst.unwrap_or(0));
        if let Some(cpus) = &request.cpus {
            builder = builder.cpus(cpus);
        }
        if let Some(ns) = request.threshold_ns {
            builder = builder.threshold(Duration::from_nanos(ns));
        }
        if let Some(priority) = request.priority() {
            builder = builder.priority(priority);
        }
        if request.per_cpu {
            builder = builder.per_cpu();
        }
        let noise = py.detach(|| noise::Noise::start(builder)).map_err(error::raise)?;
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
pub struct NoiseReport(noise::NoiseReport);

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
        let mut builder = late::Late::builder().spelling(error::keyword).slower_than(slower_than);
        builder = request.pids.iter().copied().fold(builder, late::LateBuilder::pid);
        builder = request.tids.iter().copied().fold(builder, late::LateBuilder::tid);
        builder = request.cgroups.iter().fold(builder, late::LateBuilder::cgroup);
        if let Some(cpus) = &request.cpus {
            builder = builder.cpus(cpus);
        }
        if let Some(worst) = request.worst {
            builder = builder.worst(worst);
        }
        if let Some(ns) = request.period_ns {
            builder = builder.period(Duration::from_nanos(ns));
        }
        if let Some(priority) = request.priority() {
            builder = builder.priority(priority);
        }
        let late = py.detach(|| late::Late::start(builder)).map_err(error::raise)?;
        Ok(Self(Closable::with_child_drop(late, std::mem::forget)))
    }

    fn wakeups(&self, py: Python<'_>) -> PyResult<String> {
        self.0.with(py, |late| Ok(json!(late.wakeups()).to_string()))
    }

    fn summary(&self, py: Python<'_>) -> PyResult<LateSummary> {
        self.0.with(py, |late| py.detach(|| late.summary()).map(LateSummary).map_err(error::raise))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<(String, LateSummary)> {
        let late = self.0.take(py)?;
        let (wakeups, summary) = py.detach(|| late.finish()).map_err(error::raise)?;
        Ok((json!(wakeups).to_string(), LateSummary(summary)))
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }
}

#[pyclass(frozen, module = "perf_irq._native")]
pub struct LateSummary(late::Summary);

#[pymethods]
impl LateSummary {
    fn json(&self) -> String {
        with_warnings(json!(self.0), &self.0.warnings)
    }

    fn judge(&self, limits: Limits) -> PyResult<String> {
        Ok(json!(self.0.judge(&limits.budget()).map_err(error::raise)?).to_string())
    }
}
