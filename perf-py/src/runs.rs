//! Stored runs, and their comparison.

use std::path::PathBuf;

use perf_irq::runs::{self, Change, ComparedContext, Comparison};
use pyo3::prelude::*;
use serde_json::{Value, json};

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
        self.0.repeats().iter().map(|repeat| model::encode(&repeat.snapshot)).collect()
    }

    /// The splits, and whether there is latency.
    fn columns(&self) -> (Vec<&'static str>, bool) {
        let setup = self.0.setup();
        (setup.by.iter().map(|split| split.as_str()).collect(), setup.latency)
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(ToString::to_string).collect()
    }

    /// One flat row for each value of each context and part, and the warnings.
    fn compare(&self, py: Python<'_>, b: &Self) -> PyResult<String> {
        let comparison = py.detach(|| Comparison::new(&self.0, &b.0)).map_err(error::raise)?;
        let has_parts = comparison.contexts().iter().any(|context| !context.parts().is_empty());
        let with_parts = |context| std::iter::once(context).chain(ComparedContext::parts(context));
        let rows = comparison.contexts().iter().flat_map(with_parts).flat_map(|context| {
            let (id, [in_a, in_b]) = (context.id(), context.ids());
            context.changes().iter().map(move |change| {
                let mut row = json!({
                    "context": id.context, "name": id.name(),
                    "a_irq": in_a.and_then(|id| id.irq), "a_action": in_a.and_then(|id| id.action),
                    "b_irq": in_b.and_then(|id| id.irq), "b_action": in_b.and_then(|id| id.action),
                });
                add_measure(&mut row, change);
                if has_parts {
                    row["part"] = context.part().map(ToString::to_string).into();
                }
                row
            })
        });
        let total = comparison.total().iter().map(|change| {
            let mut row = json!({});
            add_measure(&mut row, change);
            row
        });
        let (rows, total) = (Vec::from_iter(rows), Vec::from_iter(total));
        Ok(json!([rows, total, model::warnings(comparison.warnings())]).to_string())
    }
}

fn add_measure(row: &mut Value, change: &Change) {
    row["measure"] = change.name().into();
    [row["a"], row["b"]] = change.means().map(Value::from);
    [row["a_spread"], row["b_spread"]] = change.standard_errors().map(Value::from);
    row["change"] = change.relative().into();
    row["significant"] = change.is_significant().into();
    row["verdict"] = change.significance().as_str().into();
}
