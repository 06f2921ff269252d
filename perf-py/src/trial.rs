//! Trials of settings.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use perf_irq::trial::{self, Progress, TrialBuilder};
use pyo3::prelude::*;
use serde_json::json;

use crate::{error, model, session};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    settings: Vec<String>,
    commands: Option<(String, String)>,
    workload: Vec<OsString>,
    duration_ns: Option<u64>,
    score: Option<String>,
    figure: Option<String>,
    higher_is_better: bool,
    rounds: Option<usize>,
    warmup: Option<usize>,
    pause_ns: Option<u64>,
    margin: Option<f64>,
    session: session::Request,
}

impl Request {
    fn builder(&self) -> PyResult<TrialBuilder> {
        let mut it =
            trial::Trial::builder().session(self.session.builder()?).workload(&self.workload);
        it = self.settings.iter().fold(it, TrialBuilder::set);
        it = self.commands.iter().fold(it, |it, (apply, revert)| it.commands(apply, revert));
        it =
            self.duration_ns.map(Duration::from_nanos).into_iter().fold(it, TrialBuilder::duration);
        it = self.pause_ns.map(Duration::from_nanos).into_iter().fold(it, TrialBuilder::pause);
        it = self.score.iter().fold(it, TrialBuilder::score);
        it = self.rounds.into_iter().fold(it, TrialBuilder::rounds);
        it = self.warmup.into_iter().fold(it, TrialBuilder::warmup);
        it = self.margin.into_iter().fold(it, TrialBuilder::margin);
        if let Some(name) = &self.figure {
            it = it.figure(name.parse().map_err(error::raise::<perf_irq::Error>)?);
        }
        Ok(if self.higher_is_better { it.higher_is_better() } else { it })
    }
}

#[pyfunction]
pub fn plan_trial(py: Python<'_>, request: Request) -> PyResult<String> {
    let builder = request.builder()?;
    Ok(json!(py.detach(|| builder.plan()).map_err(error::raise)?).to_string())
}

/// An exception from a signal's handler, or from either callback, ends the trial. It is raised
/// once the machine has been put back.
#[pyfunction]
pub fn run_trial(
    py: Python<'_>,
    request: Request,
    caution: Py<PyAny>,
    progress: Py<PyAny>,
) -> PyResult<TrialReport> {
    let builder = request.builder()?;
    let trial = py.detach(|| trial::Trial::start(builder)).map_err(error::raise)?;
    for text in trial.plan().cautions() {
        caution.call1(py, (text,))?;
    }
    let mut raised = None;
    let goes_on = |Progress { round, rounds, time_left, .. }| {
        let arguments = (round, rounds, time_left.map(|left: Duration| left.as_secs_f64()));
        raised = Python::attach(|py| {
            py.check_signals().and_then(|()| progress.call1(py, arguments)).err()
        });
        raised.is_none()
    };
    let outcome = py.detach(|| trial.run_while(goes_on)).map_err(error::raise);
    match (outcome, raised) {
        (outcome, None) => outcome.map(TrialReport),
        // The cause says whether all was put back.
        (outcome, Some(raised)) => {
            raised.set_cause(py, outcome.err());
            Err(raised)
        }
    }
}

#[pyfunction]
pub fn undo_trial(py: Python<'_>) -> PyResult<String> {
    Ok(json!(py.detach(trial::undo).map_err(error::raise)?).to_string())
}

#[pyclass(frozen, module = "perf_irq._native")]
pub struct TrialReport(trial::TrialReport);

#[pymethods]
impl TrialReport {
    fn json(&self) -> String {
        json!([self.0, model::warnings(&self.0.warnings)]).to_string()
    }

    fn store(&self, py: Python<'_>, directory: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.store(directory)).map_err(error::raise)
    }
}
