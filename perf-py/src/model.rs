//! Results cross to Python, and back, as JSON.

use perf_irq::{Figure, Snapshot, Warning};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::error;

/// The names of the figures that every row has, of those that need `latency`, and of devices'.
#[pyfunction]
pub fn figures() -> [Vec<&'static str>; 3] {
    [Figure::ALL, Figure::LATENCY, Figure::WORK]
        .map(|table| table.iter().map(|figure| figure.name).collect())
}

/// The snapshot, with every figure in its rows, and then its caveats.
pub fn encode(snapshot: &Snapshot) -> String {
    let mut model = json!(snapshot);
    for (index, row) in snapshot.rows.iter().enumerate() {
        for figure in Figure::ALL.iter().chain(Figure::LATENCY).chain(Figure::WORK) {
            model["rows"][index][figure.name] = figure.of(row).into();
        }
        model["rows"][index]["is_part"] = row.is_part().into();
        for event in (0..row.events.len()).filter(|event| snapshot.is_on_some_cpus(*event)) {
            let calls = row.events[event].value.and(row.where_counted(&[event]).calls);
            model["rows"][index]["events"][event]["calls"] = calls.into();
        }
    }
    json!([model, warnings(&snapshot.caveats())]).to_string()
}

pub fn decode(text: &str) -> PyResult<Snapshot> {
    let (snapshot, _caveats): (_, Value) = serde_json::from_str(text).map_err(error::usage)?;
    Ok(snapshot)
}

/// `key` tells a new warning from one that is repeated with other figures.
pub fn warnings(warnings: &[Warning]) -> Vec<Value> {
    let encode = |warning: &Warning| {
        let message = perf_irq::Setting::respell(&warning.message, error::keyword);
        let (code, key) = warning.key();
        json!({"code": code, "subject": warning.subject, "message": message, "key": key})
    };
    warnings.iter().map(encode).collect()
}
