//! What every back end does once it has started.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Error, Incident, Invocation, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Span {
    /// Since the start, or the last reset.
    Total,
    /// Since the last read of this kind, or else as `Total`.
    Interval,
}

/// A back end that is counting. Dropping it stops it.
pub(crate) trait Engine: Send + 'static {
    fn read(&mut self, span: Span) -> Result<Snapshot, Error>;

    /// Forgets all that was counted so far.
    fn reset(&mut self) -> Result<(), Error>;

    fn invocations(&mut self) -> Vec<Invocation> {
        Vec::new()
    }

    /// The traced calls that found their ring full, since the start.
    fn lost_calls(&self) -> u64 {
        0
    }

    fn incidents(&mut self) -> Vec<Incident> {
        Vec::new()
    }

    /// Whether, by the last read, hotplug had left a CPU without counters.
    fn misses_a_cpu(&self) -> bool {
        false
    }

    fn set_slower_than(&mut self, _threshold: Duration) {}

    /// Called while the rights that starting took are still held, just before they are given up.
    fn drop_privileges(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// Locks the state that a back end shares with its watcher thread, even if that has panicked.
pub(crate) fn lock<T: ?Sized>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
