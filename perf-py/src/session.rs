//! Counting and tracing in interrupt contexts.

use std::time::Duration;

use perf_irq::internal::format::calls::{self, CallColumns};
use perf_irq::{Backend, Builder, Snapshot, Split};
use pyo3::prelude::*;

use crate::closable::Closable;
use crate::{error, model};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    hardirq: Vec<String>,
    irq_thread: Vec<String>,
    irq: Vec<String>,
    softirq: Vec<String>,
    napi: Vec<String>,
    workqueue: Vec<String>,
    outside_irq: bool,
    unbound: bool,
    events: Option<String>,
    cpus: Option<String>,
    pids: Vec<u32>,
    tids: Vec<u32>,
    cgroups: Vec<String>,
    by: Vec<String>,
    inside: Vec<String>,
    raw: bool,
    latency: bool,
    trace_ns: Option<u64>,
    around_ns: Option<u64>,
    backend: Option<String>,
}

impl Request {
    pub fn builder(&self) -> PyResult<Builder> {
        let mut builder = perf_irq::Session::builder().spelling(error::keyword);
        builder = self.hardirq.iter().fold(builder, |builder, list| builder.hardirq(list));
        builder = self.irq_thread.iter().fold(builder, |builder, list| builder.irq_thread(list));
        builder = self.irq.iter().fold(builder, |builder, list| builder.irq(list));
        builder = self.softirq.iter().fold(builder, |builder, list| builder.softirq(list));
        builder = self.napi.iter().fold(builder, Builder::napi);
        builder = self.workqueue.iter().fold(builder, Builder::workqueue);
        builder = self.inside.iter().fold(builder, Builder::inside);
        builder = self.pids.iter().copied().fold(builder, Builder::pid);
        builder = self.tids.iter().copied().fold(builder, Builder::tid);
        builder = self.cgroups.iter().fold(builder, |builder, cgroup| builder.cgroup(cgroup));
        if self.outside_irq {
            builder = builder.outside_irq();
        }
        if self.unbound {
            builder = builder.unbound();
        }
        if self.raw {
            builder = builder.raw();
        }
        if self.latency {
            builder = builder.latency();
        }
        if let Some(ns) = self.trace_ns {
            builder = builder.trace(Duration::from_nanos(ns));
        }
        if let Some(ns) = self.around_ns {
            builder = builder.around(Duration::from_nanos(ns));
        }
        if let Some(cpus) = &self.cpus {
            builder = builder.cpus(cpus);
        }
        for name in &self.by {
            builder = builder.split(name.parse().map_err(error::raise::<perf_core::Error>)?);
        }
        builder = match self.events.as_deref() {
            None => builder,
            Some("") => builder.no_events(),
            Some(events) => builder.events(events),
        };
        // The Python class has refused any other name.
        Ok(match self.backend.as_deref() {
            Some("ebpf") => builder.backend(Backend::Ebpf),
            Some("native") => builder.backend(Backend::Native),
            Some("proc") => builder.backend(Backend::Proc),
            _ => builder,
        })
    }
}

#[pyclass(frozen, module = "perf_irq._native")]
pub struct Session {
    session: Closable<perf_irq::Session>,
    by: Vec<Split>,
    latency: bool,
}

impl Session {
    fn take(
        &self,
        py: Python<'_>,
        read: fn(&mut perf_irq::Session) -> Result<Snapshot, perf_irq::Error>,
    ) -> PyResult<String> {
        self.session.with(py, |session| {
            let encode = |snapshot| model::encode(&snapshot, &self.by, self.latency);
            py.detach(|| read(session).map(encode).map_err(error::raise))
        })
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, request: Request) -> PyResult<Self> {
        let session = py.detach(|| request.builder()?.start().map_err(error::raise))?;
        let by = request.by.iter().filter_map(|name| name.parse().ok()).collect();
        Ok(Self { session: Closable::new(session), by, latency: request.latency })
    }

    fn snapshot(&self, py: Python<'_>) -> PyResult<String> {
        self.take(py, |session| session.snapshot())
    }

    fn interval(&self, py: Python<'_>) -> PyResult<String> {
        self.take(py, |session| session.interval())
    }

    fn invocations(&self, py: Python<'_>) -> PyResult<(String, u64)> {
        self.session.with(py, |session| {
            let (calls, lost) =
                py.detach(|| session.invocations_and_lost()).map_err(error::raise)?;
            let rows = serde_json::to_string(&calls::flat_rows(&calls, &CallColumns::of(session)));
            Ok((rows.map_err(error::machine)?, lost))
        })
    }

    fn incidents(&self, py: Python<'_>) -> PyResult<String> {
        self.session.with(py, |session| {
            let incidents = py.detach(|| session.incidents()).map_err(error::raise)?;
            serde_json::to_string(&incidents).map_err(error::machine)
        })
    }

    fn is_inherited(&self) -> bool {
        self.session.is_inherited()
    }

    fn close(&self, py: Python<'_>) {
        self.session.close(py);
    }
}
