//! A run whose moving window is read by its owner, as `noise` and `late` do.

use std::ops::Range;

use super::host::symbols;
use super::meter::{Meter, Purpose};
use crate::backend::{Request, Span};
use crate::model::activity::{Activity, Wait};
use crate::{Error, Histogram, Snapshot};

pub(crate) struct Observer(Meter);

impl Observer {
    pub fn start(request: Request) -> Result<Self, Error> {
        let request = Request { window: true, trace: Some(std::time::Duration::MAX), ..request };
        Ok(Self(Meter::start(&request, Purpose::Report)?))
    }

    /// Call it before reading a time that has just ended.
    pub fn maintain(&mut self) {
        self.0.maintain();
        self.0.look_for_losses();
    }

    /// Starts the counts of interrupts and of wake-ups afresh.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.0.reset()?;
        self.0.window().inspect(|(windows, decoder)| windows.forget_lateness(decoder.probe));
        Ok(())
    }

    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        self.0.read(Span::Total)
    }

    pub fn cpus(&self) -> Vec<u32> {
        self.0.probe.plan.cpus.iter().collect()
    }

    pub fn activity(&mut self, cpu: u32, span: &Range<u64>) -> Activity {
        let window = self.0.window();
        window
            .map(|(windows, mut decoder)| windows.activity(&mut decoder, cpu, span))
            .unwrap_or_default()
    }

    pub fn set_late_threshold(&mut self, threshold_ns: u64) {
        self.0.window().inspect(|(it, decoder)| it.set_late_threshold(decoder.probe, threshold_ns));
    }

    pub fn take_waits(&mut self) -> Vec<Wait> {
        self.0.window().map(|(it, decoder)| it.take_waits(decoder.probe)).unwrap_or_default()
    }

    /// How late all wake-ups were, and how many late ones were lost.
    pub fn lateness(&mut self) -> (Histogram, u64) {
        self.0.window().map(|(it, decoder)| it.lateness(decoder.probe)).unwrap_or_default()
    }
}

/// The kernel's functions in the order of their addresses, as `name` or `name [module]`. There are
/// none if the addresses are hidden.
pub(crate) fn kernel_functions() -> Vec<(u64, String)> {
    let known = symbols::functions().into_iter().filter(|(address, _)| *address != 0);
    let named = known.map(|(address, symbol)| match symbol.module {
        Some(module) => (address, format!("{} [{module}]", symbol.name)),
        None => (address, symbol.name),
    });
    let mut functions: Vec<_> = named.collect();
    functions.sort_by_key(|(address, _)| *address);
    functions
}
