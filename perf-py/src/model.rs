//! Results cross to Python, and back, as JSON.

use perf_irq::internal::format::flat;
use perf_irq::runs::Measurement;
use perf_irq::{Snapshot, Split, Warning};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::error;

/// The snapshot in its stored form, which [`decode`] reads, and what Python shows of it.
pub fn encode(snapshot: &Snapshot, by: &[Split], latency: bool) -> String {
    let (rows, event_columns) = flat::rows(snapshot, by, latency);
    let mut model = json!(Measurement::from(snapshot.clone()));
    model["rows"] = json!(rows);
    model["event_columns"] = json!(event_columns);
    model["event_keys"] = json!(snapshot.event_keys());
    model["caveats"] = json!(warnings(&snapshot.caveats()));
    model.to_string()
}

pub fn decode(text: &str) -> PyResult<Snapshot> {
    Ok(serde_json::from_str::<Measurement>(text).map_err(error::usage)?.snapshot)
}

/// `key` tells a new warning from one that is repeated with other figures.
pub fn warnings(warnings: &[Warning]) -> Vec<Value> {
    let encode = |warning: &Warning| {
        let message = perf_irq::Message::new(warning).spelled(error::keyword);
        let (code, key) = warning.key();
        json!({"code": code, "subject": warning.subject, "message": message, "key": key})
    };
    warnings.iter().map(encode).collect()
}
