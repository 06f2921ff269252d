use std::fmt;

use serde::{Deserialize, Serialize};

/// The kind of code that a row measures.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Context {
    /// One action of one line, in hard-interrupt context.
    #[default]
    Hardirq,
    /// A system vector, such as the local timer or an IPI.
    Vector,
    /// A softirq, wherever it runs.
    Softirq,
    /// The threaded handler of one action.
    Thread,
    /// What is left when every interrupt context is taken away.
    Outside,
    /// Everything, as `perf stat` counts it.
    Unbound,
    /// Ordinary task context. It appears only as a [`Cause`].
    Task,
    /// The idle task, where the kernel does not say on whose behalf. It appears only as a [`Cause`].
    Idle,
}

impl Context {
    /// The name used in JSON, CSV and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Hardirq => "hardirq",
            Self::Vector => "vector",
            Self::Softirq => "softirq",
            Self::Thread => "thread",
            Self::Outside => "outside",
            Self::Unbound => "unbound",
            Self::Task => "task",
            Self::Idle => "idle",
        }
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The process or cgroup that an interrupt took the CPU from.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Victim {
    /// The process id; 0 is the idle task. `None` outside our pid namespace, or when unknown.
    pub pid: Option<u32>,
    /// The process's name; `idle` for the idle task.
    pub comm: Option<String>,
    /// The cgroup's path, when rows are split by cgroup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
}

/// The context that set a row's work off. A handler and its thread name the handler.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// The kind of context.
    pub context: Context,
    /// Its line, if it has one.
    pub irq: Option<u32>,
    /// Its index on that line.
    #[serde(default)]
    pub action: Option<u32>,
    /// The action, vector label or softirq.
    pub name: Option<String>,
    /// Who sent an IPI, where the kernel has the tracepoints to tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<Sender>,
}

/// The sender of an IPI.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sender {
    /// The CPU that sent it.
    pub cpu: u32,
    /// The process that was running there; 0 is the idle task.
    pub pid: Option<u32>,
    /// That process's name.
    pub comm: Option<String>,
}
