//! Sampling in interrupt contexts, into a profile or a file.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use perf_irq::profile::Profile;
use perf_irq::sample;
use pyo3::prelude::*;
use serde_json::json;

use crate::closable::Closable;
use crate::profile::{self, View};
use crate::session::Request;
use crate::{error, model};

/// How long a recording goes on after Ctrl-C.
const BETWEEN_SIGNALS: Duration = Duration::from_millis(100);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    frequency: Option<u64>,
    period: Option<u64>,
    buffer_pages: Option<usize>,
    stacks: bool,
    jitter: bool,
    all_cgroups: bool,
    packets: bool,
}

impl From<Options> for sample::Options {
    fn from(
        Options { frequency, period, buffer_pages, stacks, jitter, all_cgroups, packets }: Options,
    ) -> Self {
        let options = frequency.into_iter().fold(Self::default(), Self::frequency);
        let options = period.into_iter().fold(options, Self::period);
        let options = buffer_pages.into_iter().fold(options, Self::buffer_pages);
        let options = if jitter { options.jitter() } else { options };
        let options = if all_cgroups { options.all_cgroups() } else { options };
        let options = if packets { options.packets() } else { options };
        if stacks { options.stacks() } else { options }
    }
}

fn duration(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| {
        error::usage(format!("{seconds} is no length of time; give seconds from 0 up"))
    })
}

#[pyclass(frozen, module = "perf_irq._native")]
pub struct Sampler(Closable<sample::Sampler>);

#[pymethods]
impl Sampler {
    #[new]
    fn new(py: Python<'_>, request: Request, options: Options) -> PyResult<Self> {
        let builder = request.builder()?;
        let sampler = py.detach(|| sample::Sampler::start(builder, &options.into()));
        // A forked child lacks the rings' mappings, and must not stop the parent's events.
        Ok(Self(Closable::with_child_drop(sampler.map_err(error::raise)?, std::mem::forget)))
    }

    fn profile(&self, py: Python<'_>, seconds: f64, request: profile::Request) -> PyResult<String> {
        let (duration, view) = (duration(seconds)?, View::new(request)?);
        self.0.with(py, |sampler| {
            py.detach(|| view.encode(Profile::sample(sampler, duration, &view.options())))
        })
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}

#[pyclass(frozen, module = "perf_irq._native")]
pub struct Recorder(Closable<sample::Recorder>);

#[pymethods]
impl Recorder {
    #[new]
    fn new(py: Python<'_>, request: Request, options: Options, path: PathBuf) -> PyResult<Self> {
        let builder = request.builder()?;
        let recorder = py.detach(|| sample::Recorder::start(builder, &options.into(), path));
        Ok(Self(Closable::with_child_drop(recorder.map_err(error::raise)?, std::mem::forget)))
    }

    fn record_for(&self, py: Python<'_>, seconds: f64) -> PyResult<()> {
        let (duration, started) = (duration(seconds)?, Instant::now());
        loop {
            let left = duration.saturating_sub(started.elapsed());
            self.0.with(py, |recorder| {
                py.detach(|| recorder.record_for(left.min(BETWEEN_SIGNALS))).map_err(error::raise)
            })?;
            py.check_signals()?;
            if left <= BETWEEN_SIGNALS {
                return Ok(());
            }
        }
    }

    /// Returns the number of samples and the warnings; `None` in a forked child.
    fn finish(&self, py: Python<'_>) -> PyResult<Option<String>> {
        if self.0.is_inherited() {
            return Ok(None);
        }
        let recorder = self.0.take(py)?;
        let at_start = recorder.warnings().to_vec();
        let recorded = py.detach(|| recorder.finish()).map_err(error::raise)?;
        let warnings = model::warnings(&[at_start, recorded.warnings].concat());
        Ok(Some(json!([recorded.samples, warnings]).to_string()))
    }
}
