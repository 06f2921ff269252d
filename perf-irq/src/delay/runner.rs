//! What `noise` and `late` share while they run: the probe with its moving window, the measuring
//! threads, and a thread that reads the window.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustix::thread::CapabilitySet;

use super::threads::Threads;
use crate::backend::ebpf::{Meter, Purpose, WINDOW_PERIOD, Watcher};
use crate::backend::{Engine, Request, Span, lock};
use crate::session::Origin;
use crate::thread::affinity::KeptOff;
use crate::{Error, Snapshot};

/// Finds delays, and looks up what caused them.
pub(super) trait Collector: Send + 'static {
    /// Takes the delays that have ended, calls [`Meter::maintain`], and then reads their times from the window.
    fn collect(&mut self, meter: &mut Meter);
}

/// Dropping it ends the threads, and takes everything out of the kernel.
pub(super) struct Runner<C> {
    pub threads: Threads,
    _watcher: Watcher,
    shared: Arc<Mutex<(Meter, C)>>,
    origin: Origin,
    _kept_off: Option<KeptOff>,
}

impl<C: Collector> Runner<C> {
    /// Attaches the programs. The measuring threads wait for [`Threads::go`].
    pub fn start(
        request: Request,
        kept_off: Option<KeptOff>,
        threads: Threads,
        collector: impl FnOnce(&Meter) -> Result<C, Error>,
    ) -> Result<Self, Error> {
        // No call reaches this threshold, so only the window is written.
        let request = Request { window: true, trace: Some(Duration::MAX), ..request };
        let meter = Meter::start(&request, Purpose::Report)?;
        let (collector, origin) = (collector(&meter)?, Origin::now());
        let shared = Arc::new(Mutex::new((meter, collector)));
        let theirs = Arc::clone(&shared);
        let watcher = Watcher::spawn(request.cpus, CapabilitySet::empty(), move || {
            let (meter, collector) = &mut *lock(&theirs);
            collector.collect(meter);
            WINDOW_PERIOD
        })?;
        Ok(Self { threads, _watcher: watcher, shared, origin, _kept_off: kept_off })
    }

    pub fn lock(&self) -> MutexGuard<'_, (Meter, C)> {
        lock(&self.shared)
    }

    /// The interrupts of the whole run, for its times and warnings.
    pub fn snapshot(&self, meter: &mut Meter) -> Result<Snapshot, Error> {
        let mut snapshot = meter.read(Span::Total)?;
        self.origin.stamp(&mut snapshot);
        Ok(snapshot)
    }
}
