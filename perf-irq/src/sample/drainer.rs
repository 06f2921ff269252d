//! A thread that empties the rings, so that no sample waits for the caller.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{EventfdFlags, epoll, eventfd};

use super::stream::{Stream, failed};
use crate::Error;
use crate::backend::lock;
use crate::thread::{affinity, signal};

/// The longest that samples stay in the rings, and so the most that a killed recorder loses.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(100);
const STOP: u64 = 1;

/// A stream, and the place where its records go.
pub(super) trait Drain: Send + 'static {
    fn stream(&self) -> &Stream;
    /// Takes what is in the rings now.
    fn drain(&mut self);
}

pub(super) struct Drainer<T> {
    shared: Arc<Mutex<T>>,
    stop: OwnedFd,
    thread: Option<JoinHandle<()>>,
}

impl<T: Drain> Drainer<T> {
    /// The thread starts before `open` runs, so that it does not inherit the caller's events.
    pub fn start(open: impl FnOnce() -> Result<T, Error>) -> Result<Self, Error> {
        let os_error = |errno: rustix::io::Errno| failed(errno.into());
        let ready = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(os_error)?;
        let stop = event_descriptor()?;
        epoll::add(&ready, &stop, epoll::EventData::new_u64(STOP), epoll::EventFlags::IN)
            .map_err(os_error)?;
        let (sender, receiver) = mpsc::channel::<(Arc<Mutex<T>>, crate::CpuSet)>();
        let work = move || {
            signal::block_all();
            if let Ok((shared, callers_cpus)) = receiver.recv() {
                let _kept_off = affinity::keep_off(&affinity::allowed().difference(&callers_cpus));
                drain_until_stopped(&shared, ready.as_fd());
            }
        };
        let thread = std::thread::Builder::new().name("perf-irq-drain".into()).spawn(work);
        let thread = thread.map_err(|error| {
            Error::machine(format!("cannot start a thread to read the samples: {error}"))
                .with_source(error)
        })?;
        let shared = match open() {
            Ok(opened) => Arc::new(Mutex::new(opened)),
            Err(error) => {
                drop(sender);
                let _ = thread.join();
                return Err(error);
            }
        };
        let _ = sender.send((shared.clone(), affinity::allowed()));
        Ok(Self { shared, stop, thread: Some(thread) })
    }
}

impl<T> Drainer<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.shared)
    }

    /// Ends the thread.
    pub fn stop(&mut self) {
        notify(&self.stop);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl<T> Drop for Drainer<T> {
    fn drop(&mut self) {
        self.stop();
    }
}

fn drain_until_stopped(shared: &Mutex<impl Drain>, ready: BorrowedFd<'_>) {
    let (mut events, mut watched) = (Vec::with_capacity(64), None);
    loop {
        let source = lock(shared);
        let stream = source.stream();
        if watched.replace(stream.times_opened()) != Some(stream.times_opened()) {
            // By edge, since the descriptor of a task that has exited stays readable.
            let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
            for descriptor in stream.descriptors() {
                // One that is there already fails. So may others, which then wait for the timeout.
                let _ = epoll::add(ready, descriptor, epoll::EventData::new_u64(0), flags);
            }
        }
        drop(source);
        events.clear();
        let timeout = LONGEST_WAIT.try_into().unwrap_or_default();
        let _ = epoll::wait(ready, rustix::buffer::spare_capacity(&mut events), Some(&timeout));
        if events.iter().any(|event: &epoll::Event| { event.data }.u64() == STOP) {
            return;
        }
        lock(shared).drain();
    }
}

/// It is readable from a [`notify`] until it is read.
pub(super) fn event_descriptor() -> Result<OwnedFd, Error> {
    eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(|errno| failed(errno.into()))
}

pub(super) fn notify(event: impl AsFd) {
    // It fails only if the count is at its maximum, and then it is readable already.
    let _ = rustix::io::write(event, &1u64.to_ne_bytes());
}
