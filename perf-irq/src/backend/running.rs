//! A back end that has started, with the thread that looks after it, if it needs one.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use perf_core::CpuSet;
use rustix::thread::CapabilitySet;

use super::ebpf::Watcher;
use super::engine::{Engine, lock};
use crate::Error;

pub(crate) struct Running {
    watcher: Option<Watcher>,
    engine: Arc<Mutex<dyn Engine>>,
}

impl Running {
    pub fn new(engine: impl Engine) -> Self {
        Self { watcher: None, engine: Arc::new(Mutex::new(engine)) }
    }

    /// Runs `task` on the engine between reads, as [`Watcher::spawn`] does.
    pub fn watched<E: Engine>(
        engine: E,
        avoid: Option<CpuSet>,
        needs: CapabilitySet,
        task: fn(&mut E) -> Duration,
    ) -> Result<Self, Error> {
        let engine = Arc::new(Mutex::new(engine));
        let shared = Arc::clone(&engine);
        let watcher = Watcher::spawn(avoid, needs, move || task(&mut lock(&shared)))?;
        Ok(Self { watcher: Some(watcher), engine })
    }

    pub fn lock(&self) -> MutexGuard<'_, dyn Engine> {
        lock(&self.engine)
    }

    /// Leaves the back end's own threads only the rights that they still need.
    pub fn drop_privileges(&mut self) -> Result<(), Error> {
        self.lock().drop_privileges()?;
        self.watcher.as_mut().map_or(Ok(()), Watcher::drop_privileges)
    }
}
