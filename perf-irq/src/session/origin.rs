//! When a span of a session began, and what the hypervisor has taken since.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::Snapshot;
use crate::namespace::Steal;

#[derive(Clone)]
pub(crate) struct Origin {
    id: u64,
    at: SystemTime,
    steal: Option<Steal>,
}

impl Origin {
    pub fn now() -> Self {
        Self { id: new_id(), at: SystemTime::now(), steal: Steal::read() }
    }

    /// Fills them in, for a snapshot that has just been taken, and returns where the next begins.
    pub fn stamp(&self, snapshot: &mut Snapshot) -> Self {
        // /proc/stat is slow on large machines, and those seldom have a hypervisor.
        let next = Self {
            id: new_id(),
            at: SystemTime::now(),
            steal: self.steal.as_ref().and_then(|_| Steal::read()),
        };
        let readings = next.steal.as_ref().zip(self.steal.as_ref());
        snapshot.steal_ns = readings.and_then(|(now, then)| now.since(then, &snapshot.cpus));
        snapshot.started_at = Some(self.at);
        snapshot.start_id = Some(self.id);
        next
    }
}

/// The time alone won't do: a coarse clock gives several sessions the same.
fn new_id() -> u64 {
    RandomState::new().hash_one((std::process::id(), SystemTime::now()))
}
