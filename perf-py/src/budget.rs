//! Judging a snapshot against a budget.

use std::time::Duration;

use perf_irq::analysis::{Budget, Limit};
use pyo3::prelude::*;
use serde_json::json;

use crate::{error, model};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Limits {
    max_ns: Option<u64>,
    p99_ns: Option<u64>,
    cpu_share: Option<f64>,
    calls: Option<u64>,
    total_cpu_share: Option<f64>,
    total_calls: Option<u64>,
}

impl Limits {
    pub fn budget(&self) -> Budget {
        let limits = [
            self.max_ns.map(Duration::from_nanos).map(Limit::Max),
            self.p99_ns.map(Duration::from_nanos).map(Limit::P99),
            self.cpu_share.map(Limit::CpuShare),
            self.calls.map(Limit::Calls),
            self.total_cpu_share.map(Limit::TotalCpuShare),
            self.total_calls.map(Limit::TotalCalls),
        ];
        limits.into_iter().flatten().fold(Budget::new(), Budget::limit)
    }
}

#[pyfunction]
pub fn judge(limits: Limits, snapshot: &str) -> PyResult<String> {
    let verdict = limits.budget().judge(&model::decode(snapshot)?).map_err(error::raise)?;
    Ok(json!(verdict).to_string())
}
