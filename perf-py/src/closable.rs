//! Objects that hold descriptors, and belong to the process that made them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

use crate::error::usage;

/// How many forks lie between the import and this process. Asking for the pid instead would be a
/// system call, which the events being read might count.
static FORKS: AtomicU32 = AtomicU32::new(0);

#[pyfunction]
pub fn note_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

/// Something that `close()` releases without waiting for the collector. A forked child shares its
/// state in the kernel with the parent, so there it can only be closed.
///
/// A thread that holds the lock may need the interpreter, so release the GIL while waiting for it.
pub struct Closable<T> {
    open: Mutex<Option<T>>,
    forks: u32,
    drop_in_child: fn(T),
}

impl<T> Closable<T> {
    pub fn new(open: T) -> Self {
        Self::with_child_drop(open, drop)
    }

    pub fn with_child_drop(open: T, drop_in_child: fn(T)) -> Self {
        Self { open: Mutex::new(Some(open)), forks: FORKS.load(Ordering::Relaxed), drop_in_child }
    }

    pub fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Ordering::Relaxed)
    }

    /// A thread that held the lock at the fork is gone, and has left the value half changed.
    fn close_in_child(&self) {
        if let Some(open) = self.open.try_lock().ok().and_then(|mut open| open.take()) {
            (self.drop_in_child)(open);
        }
    }
}

impl<T: Send> Closable<T> {
    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Option<T>> {
        pyo3::sync::MutexExt::lock_py_attached(&self.open, py)
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with<R>(&self, py: Python<'_>, work: impl FnOnce(&mut T) -> PyResult<R>) -> PyResult<R> {
        if self.is_inherited() {
            return Err(usage(
                "it was opened before fork() and belongs to the parent; open another in this process",
            ));
        }
        work(self.lock(py).as_mut().ok_or_else(|| usage("it has been closed"))?)
    }

    pub fn close(&self, py: Python<'_>) {
        if self.is_inherited() {
            return self.close_in_child();
        }
        let open = self.lock(py).take();
        py.detach(|| drop(open));
    }

    /// Closes it, and leaves the ending to the caller.
    pub fn take(&self, py: Python<'_>) -> PyResult<T> {
        self.with(py, |_| Ok(()))?;
        self.lock(py).take().ok_or_else(|| usage("it has been closed"))
    }
}

impl<T> Drop for Closable<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            self.close_in_child();
            std::mem::forget(self.open.get_mut().unwrap_or_else(PoisonError::into_inner).take());
        }
    }
}
