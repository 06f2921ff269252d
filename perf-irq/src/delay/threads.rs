//! The measuring threads of `noise` and `late`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};

use crate::thread::{affinity, priority};
use crate::{Error, ErrorKind, Setting, message};

/// Measuring threads, which wait until [`go`](Self::go), and end when this is dropped.
pub(super) struct Threads {
    threads: Vec<JoinHandle<()>>,
    signals: Arc<Signals>,
    pub tids: Vec<u32>,
    /// The process that has the threads.
    owner: u32,
}

#[derive(Default)]
struct Signals {
    go: OnceLock<()>,
    stop: AtomicBool,
}

impl Threads {
    pub fn new() -> Self {
        let (threads, signals, tids) = Default::default();
        Self { threads, signals, tids, owner: std::process::id() }
    }

    /// Adds a thread, bound to `cpu` if one is given. `work` must return soon after its flag is set.
    pub fn add(
        &mut self,
        name: &str,
        cpu: Option<u32>,
        priority: Option<u32>,
        work: impl FnOnce(&AtomicBool) + Send + 'static,
    ) -> Result<(), Error> {
        let ((ready, outcome), signals) = (mpsc::channel(), Arc::clone(&self.signals));
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let tid = pin_and_prioritise(cpu, priority)
                .map(|()| rustix::thread::gettid().as_raw_pid() as u32);
            let is_ready = tid.is_ok();
            if ready.send(tid).is_ok() && is_ready {
                signals.go.wait();
                work(&signals.stop);
            }
        });
        self.threads.push(thread.map_err(|error| {
            Error::machine(format!("can't start a thread: {error}; raise `ulimit -u`"))
                .with_source(error)
        })?);
        self.tids.push(outcome.recv().map_err(Error::machine)??);
        Ok(())
    }

    pub fn go(&self) {
        let _ = self.signals.go.set(());
    }

    /// False in a forked child.
    pub fn are_here(&self) -> bool {
        self.owner == std::process::id()
    }

    pub fn stop(&mut self) {
        // A forked child has no threads to join.
        if !self.are_here() {
            return std::mem::forget(std::mem::take(&mut self.threads));
        }
        self.signals.stop.store(true, Ordering::Relaxed);
        self.go();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
    }
}

fn pin_and_prioritise(cpu: Option<u32>, priority: Option<u32>) -> Result<(), Error> {
    if let Some(cpu) = cpu.filter(|cpu| !affinity::pin(*cpu)) {
        return Err(Error::usage(format!(
            "can't run on CPU {cpu}: it is offline, or outside this process's cpuset"
        )));
    }
    // Without a priority, the thread must not keep a real-time priority that it was started with.
    priority::set(priority.unwrap_or(0)).or_else(|error| match priority {
        None => Ok(()),
        Some(_) => {
            let message = message!(
                "can't take a real-time priority: {error}; run as root in a cgroup that allows it, or leave {} out",
                Setting::Priority
            );
            Err(Error::new(ErrorKind::Permission, message).with_source(error))
        }
    })
}

pub(super) fn check_priority(priority: Option<u32>) -> Result<(), Error> {
    match priority {
        None | Some(1..=99) => Ok(()),
        Some(_) => Err(Error::usage(message!("{} must be from 1 to 99", Setting::Priority))),
    }
}
