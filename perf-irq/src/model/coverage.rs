//! What a measurement was asked to cover. Stored runs and recordings hold it as JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Coverage {
    /// One for each selector, as in `softirq=NET_RX`, or else `unbound` or `outside-irq`. It is
    /// empty for all interrupt contexts.
    pub contexts: BTreeSet<String>,
    /// `None` is all of them.
    pub cpus: Option<String>,
    pub tasks: Vec<CoveredTask>,
    pub cgroups: BTreeSet<String>,
    /// Only a workload and its children are counted.
    pub workload_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CoveredTask {
    pub id: u32,
    pub is_thread: bool,
    pub comm: Option<String>,
}

impl Coverage {
    /// Adds a comma list of selectors of one kind.
    pub fn select(&mut self, kind: &str, list: &str) {
        self.contexts.extend(list.split(',').map(|it| format!("{kind}={}", it.trim())));
    }

    pub fn add_cgroup(&mut self, name: &str) {
        let name = name.strip_prefix("/sys/fs/cgroup").unwrap_or(name);
        self.cgroups.insert(format!("/{}", name.trim_matches('/')));
    }

    /// Whether it is of interrupt contexts, and not of plain counts or what lies outside them.
    pub fn is_of_interrupts(&self) -> bool {
        !self.contexts.contains("unbound") && !self.contexts.contains("outside-irq")
    }

    /// A program that was started again has another id, and is the same to its user.
    pub fn has_same_tasks(&self, other: &Self) -> bool {
        let is_in = |task: &CoveredTask, others: &[CoveredTask]| {
            let mut alike = others.iter().filter(|it| it.is_thread == task.is_thread);
            alike.any(|it| it.id == task.id || (it.comm.is_some() && it.comm == task.comm))
        };
        (self.workload_only, &self.cgroups, self.tasks.len())
            == (other.workload_only, &other.cgroups, other.tasks.len())
            && self.tasks.iter().all(|task| is_in(task, &other.tasks))
            && other.tasks.iter().all(|task| is_in(task, &self.tasks))
    }

    pub fn describe_contexts(&self) -> String {
        if self.contexts.is_empty() {
            return "all interrupt contexts".into();
        }
        Vec::from_iter(self.contexts.iter().cloned()).join(" ")
    }

    pub fn describe_cpus(&self) -> String {
        self.cpus.as_ref().map_or("all CPUs".into(), |cpus| format!("CPU {cpus}"))
    }

    pub fn describe_tasks(&self) -> String {
        let tasks = self.tasks.iter().map(|task| {
            let kind = if task.is_thread { "thread" } else { "process" };
            let comm = task.comm.as_ref().map(|comm| format!(" ({comm})")).unwrap_or_default();
            format!("{kind} {}{comm}", task.id)
        });
        let cgroups = self.cgroups.iter().map(|name| format!("cgroup {name}"));
        match Vec::from_iter(tasks.chain(cgroups)).join(" and ") {
            _ if self.workload_only => "its workload".into(),
            none if none.is_empty() => "all tasks".into(),
            some => some,
        }
    }
}
