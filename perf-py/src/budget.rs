//! Judging a snapshot against a budget.

use std::time::Duration;

use perf_irq::analysis::{Breach, Budget, Limit};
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
}

impl Limits {
    fn named(&self) -> [(&'static str, Option<Limit>); 4] {
        [
            ("max_ns", self.max_ns.map(Duration::from_nanos).map(Limit::Max)),
            ("p99_ns", self.p99_ns.map(Duration::from_nanos).map(Limit::P99)),
            ("cpu_share", self.cpu_share.map(Limit::CpuShare)),
            ("calls", self.calls.map(Limit::Calls)),
        ]
    }

    pub fn budget(&self) -> Budget {
        self.named().into_iter().filter_map(|(_, limit)| limit).fold(Budget::new(), Budget::limit)
    }

    pub fn name(&self, limit: Limit) -> &'static str {
        self.named().into_iter().find(|(_, it)| *it == Some(limit)).map_or("", |(name, _)| name)
    }
}

#[pyfunction]
pub fn judge(limits: Limits, snapshot: &str) -> PyResult<String> {
    let verdict = limits.budget().judge(&model::decode(snapshot)?).map_err(error::raise)?;
    let breach = |Breach { limit, measured, row, .. }: &Breach| {
        json!({
            "context": row.context, "irq": row.irq, "action": row.action, "name": row.name,
            "cpu": row.cpu, "limit": limits.name(*limit), "measured": measured,
        })
    };
    let verdict = json!({
        "passed": verdict.passed(),
        "breaches": verdict.breaches.iter().map(breach).collect::<Vec<_>>(),
        "unseen_calls": verdict.unseen_calls,
        "untimed": verdict.untimed,
        "gaps": verdict.gaps,
    });
    Ok(verdict.to_string())
}
