//! Threads' names and processes' mappings, as they change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::AddressSpace;
use crate::sampling::{Comm, Task};

/// A task's last samples come after its exit record, so it is kept for this many more exits.
const EXITED_NAMES: usize = 16_384;
const EXITED_PROCESSES: usize = 1024;

#[derive(Clone, Debug)]
struct Process<T> {
    maps: AddressSpace<T>,
    /// Samples inside execve still show its caller.
    before_exec: AddressSpace<T>,
    version: u64,
    threads: FxHashSet<u32>,
}

impl<T> Process<T> {
    fn new(pid: u32) -> Self {
        let (maps, before_exec) = Default::default();
        Self { maps, before_exec, version: 0, threads: FxHashSet::from_iter([pid]) }
    }
}

/// The ids that exited last, unless they have been used again.
#[derive(Clone, Debug, Default)]
struct Exited {
    queue: VecDeque<(u32, u64)>,
    latest: FxHashMap<u32, u64>,
    exits: u64,
}

impl Exited {
    /// Returns the id that is now to be forgotten, if any.
    fn add(&mut self, id: u32, kept: usize) -> Option<u32> {
        self.exits += 1;
        self.latest.insert(id, self.exits);
        self.queue.push_back((id, self.exits));
        let (oldest, exit) = (self.queue.len() > kept).then(|| self.queue.pop_front())??;
        (self.latest.get(&oldest) == Some(&exit)).then(|| self.revive(oldest)).map(|()| oldest)
    }

    fn revive(&mut self, id: u32) {
        self.latest.remove(&id);
    }
}

/// The names and mappings of all tasks, from records in time order. `T` describes a mapping.
#[derive(Clone, Debug)]
pub struct Tasks<T> {
    names: FxHashMap<u32, Arc<str>>,
    processes: FxHashMap<u32, Process<T>>,
    exited_threads: Exited,
    exited_processes: Exited,
    versions: u64,
}

impl<T> Default for Tasks<T> {
    fn default() -> Self {
        let (names, processes, exited_threads, exited_processes) = Default::default();
        Self { names, processes, exited_threads, exited_processes, versions: 0 }
    }
}

impl<T: Clone> Tasks<T> {
    pub fn name(&self, tid: u32) -> Option<&str> {
        self.names.get(&tid).map(|name| &**name)
    }

    pub fn mapping(&self, pid: u32, address: u64) -> Option<(Range<u64>, &T)> {
        let process = self.processes.get(&pid)?;
        process.maps.at(address).or_else(|| process.before_exec.at(address))
    }

    /// Equal versions mean equal mappings, which makes it a key for caching.
    #[inline]
    pub(super) fn version(&self, pid: u32) -> u64 {
        self.processes.get(&pid).map_or(0, |process| process.version)
    }

    pub(super) fn new_version(&mut self) -> u64 {
        self.versions += 1;
        self.versions
    }

    fn process(&mut self, pid: u32) -> &mut Process<T> {
        self.processes.entry(pid).or_insert_with(|| Process::new(pid))
    }

    fn note_alive(&mut self, pid: u32, tid: u32) {
        self.exited_threads.revive(tid);
        self.exited_processes.revive(pid);
        self.process(pid).threads.insert(tid);
    }

    pub fn rename(&mut self, comm: &Comm<'_>) {
        self.names.insert(comm.tid, String::from_utf8_lossy(comm.name).into());
        if comm.exec {
            let version = self.new_version();
            let process = self.process(comm.pid);
            (process.before_exec, process.version) = (std::mem::take(&mut process.maps), version);
            process.threads.clear();
        }
        self.note_alive(comm.pid, comm.tid);
    }

    pub fn fork(&mut self, task: &Task) {
        match self.names.get(&task.ptid).cloned() {
            Some(name) => self.names.insert(task.tid, name),
            None => self.names.remove(&task.tid),
        };
        if task.pid != task.ppid && task.pid == task.tid {
            let mut child = Process::new(task.pid);
            if let Some(parent) = self.processes.get(&task.ppid).filter(|_| !task.synthetic) {
                (child.maps, child.before_exec) = (parent.maps.clone(), parent.before_exec.clone());
                child.version = parent.version;
            }
            self.processes.insert(task.pid, child);
        }
        self.note_alive(task.pid, task.tid);
    }

    pub fn exit(&mut self, task: &Task) {
        if let Some(tid) = self.exited_threads.add(task.tid, EXITED_NAMES) {
            self.names.remove(&tid);
        }
        if let Some(process) = self.processes.get_mut(&task.pid)
            && process.threads.remove(&task.tid)
            && process.threads.is_empty()
            && let Some(pid) = self.exited_processes.add(task.pid, EXITED_PROCESSES)
        {
            self.processes.remove(&pid);
        }
    }

    pub fn map(&mut self, pid: u32, range: Range<u64>, mapping: T) {
        let version = self.new_version();
        let process = self.process(pid);
        process.maps.cover(range, mapping);
        process.version = version;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(pid: u32, tid: u32, parent: u32) -> Task {
        Task { pid, tid, ppid: parent, ptid: parent, ..Task::default() }
    }

    fn daemon() -> Tasks<&'static str> {
        let mut tasks = Tasks::default();
        tasks.rename(&Comm { pid: 1, tid: 1, name: b"daemon", exec: true });
        tasks.map(1, 0..10, "daemon");
        tasks
    }

    fn churn(tasks: &mut Tasks<&str>) {
        for pid in 100..100 + 2 * EXITED_NAMES as u32 {
            tasks.fork(&task(pid, pid, 1));
            tasks.exit(&task(pid, pid, 1));
        }
    }

    fn mapped(tasks: &Tasks<&'static str>, pid: u32) -> Option<&'static str> {
        tasks.mapping(pid, 5).map(|(_, name)| *name)
    }

    #[test]
    fn an_exited_process_is_kept_for_a_while_only() {
        let mut tasks = daemon();
        tasks.fork(&task(2, 2, 1));
        tasks.map(2, 4..6, "own");
        tasks.exit(&task(2, 2, 1));
        assert_eq!((tasks.name(2), mapped(&tasks, 2)), (Some("daemon"), Some("own")));
        churn(&mut tasks);
        assert_eq!((tasks.name(2), mapped(&tasks, 2)), (None, None));
        assert_eq!(mapped(&tasks, 1), Some("daemon"));
        assert_eq!(tasks.names.len(), 1 + EXITED_NAMES);
        assert_eq!(tasks.processes.len(), 1 + EXITED_PROCESSES);
    }

    #[test]
    fn a_reused_id_and_a_thread_that_outlives_its_leader_are_kept() {
        let mut tasks = daemon();
        for (pid, tid, parent) in [(2, 2, 1), (3, 3, 1), (3, 4, 3)] {
            tasks.fork(&task(pid, tid, parent));
        }
        tasks.exit(&task(2, 2, 1));
        tasks.exit(&task(3, 3, 1));
        tasks.fork(&task(2, 2, 1));
        churn(&mut tasks);
        for (pid, tid) in [(2, 2), (3, 4)] {
            assert_eq!((tasks.name(tid), mapped(&tasks, pid)), (Some("daemon"), Some("daemon")));
        }
    }

    #[test]
    fn mappings_outlive_one_exec() {
        let mut tasks = daemon();
        for expected in [Some("daemon"), None] {
            tasks.rename(&Comm { pid: 1, tid: 1, name: b"next", exec: true });
            assert_eq!(mapped(&tasks, 1), expected);
        }
    }
}
