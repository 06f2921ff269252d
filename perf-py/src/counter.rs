//! One open event.

use std::os::fd::{AsFd, AsRawFd};

use perf_core::internal::sampling::LentDescriptor;
use pyo3::prelude::*;

use crate::closable::Closable;
use crate::error::{machine, raise};

#[pyclass(frozen, module = "perf_irq._native")]
pub struct Counter {
    pub open: Closable<perf_core::Counter>,
    pub id: u64,
    lent: Closable<Option<LentDescriptor>>,
}

impl Counter {
    pub fn new(counter: perf_core::Counter) -> PyResult<Self> {
        Ok(Self {
            id: counter.id().map_err(raise)?,
            open: Closable::new(counter),
            lent: Closable::new(None),
        })
    }
}

#[pymethods]
impl Counter {
    fn enable(&self, py: Python<'_>) -> PyResult<()> {
        self.open.with(py, |counter| counter.enable().map_err(raise))
    }

    fn disable(&self, py: Python<'_>) -> PyResult<()> {
        self.open.with(py, |counter| counter.disable().map_err(raise))
    }

    fn read(&self, py: Python<'_>) -> PyResult<Option<(u64, u64, u64)>> {
        let reading = self.open.with(py, |counter| counter.read().map_err(raise))?;
        Ok(reading.map(|reading| (reading.value, reading.enabled_ns, reading.running_ns)))
    }

    fn id(&self) -> u64 {
        self.id
    }

    fn fileno(&self, py: Python<'_>) -> PyResult<i32> {
        self.open.with(py, |counter| Ok(counter.as_fd().as_raw_fd()))
    }

    /// A copy of the descriptor, which the caller may close or leave to `close`.
    fn lend(&self, py: Python<'_>) -> PyResult<i32> {
        self.lent.with(py, |lent| {
            // A closed one must go first: its number may be the next copy's.
            let copy = match lent.take().filter(LentDescriptor::is_open) {
                Some(copy) => copy,
                None => self.open.with(py, |counter| {
                    LentDescriptor::new(counter, self.id).map_err(|cause| {
                        machine(format!("cannot copy a counter's descriptor: {cause}"))
                    })
                })?,
            };
            Ok(lent.insert(copy).as_raw_fd())
        })
    }

    fn close(&self, py: Python<'_>) {
        self.lent.close(py);
        self.open.close(py);
    }
}
