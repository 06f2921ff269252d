//! Threads' names and processes' mappings, as they change.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::maps::{Map, Maps};
use crate::sampling::{Comm, Task};

#[derive(Clone, Debug, Default)]
pub(super) struct Process {
    /// Shared with the parent until either changes it.
    pub maps: Arc<Maps>,
    /// Equal versions mean equal mappings, which makes it a key for caching.
    pub version: u64,
}

/// A task is kept after it exits, since its last samples come later than its exit record.
#[derive(Debug, Default)]
pub(super) struct Tasks {
    names: FxHashMap<u32, Arc<str>>,
    processes: FxHashMap<u32, Process>,
    versions: u64,
}

impl Tasks {
    pub fn name(&self, tid: u32) -> Option<&Arc<str>> {
        self.names.get(&tid)
    }

    #[inline]
    pub fn process(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub fn new_version(&mut self) -> u64 {
        self.versions += 1;
        self.versions
    }

    /// Mappings outlive an exec, as in perf: samples inside execve still show its caller.
    pub fn rename(&mut self, comm: &Comm<'_>) {
        self.names.insert(comm.tid, String::from_utf8_lossy(comm.name).into());
    }

    pub fn fork(&mut self, task: &Task) {
        match self.names.get(&task.ptid).cloned() {
            Some(name) => self.names.insert(task.tid, name),
            None => self.names.remove(&task.tid),
        };
        if task.pid != task.ppid && task.pid == task.tid {
            let parent = self.process(task.ppid).filter(|_| !task.synthetic).cloned();
            self.processes.insert(task.pid, parent.unwrap_or_default());
        }
    }

    pub fn map(&mut self, pid: u32, map: Map) {
        let version = self.new_version();
        let process = self.processes.entry(pid).or_default();
        Arc::make_mut(&mut process.maps).insert(map);
        process.version = version;
    }
}
