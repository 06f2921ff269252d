use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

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
    /// One handler of non-maskable interrupts, named by its function, or the context of a
    /// recorded tracepoint.
    Nmi,
    /// The threads that poll one network device, or the backlog, in place of NET_RX.
    Napi,
    /// The work items that run one function.
    Work,
}

impl Context {
    const ALL: &[Self] = &[
        Self::Hardirq,
        Self::Vector,
        Self::Softirq,
        Self::Thread,
        Self::Outside,
        Self::Unbound,
        Self::Task,
        Self::Idle,
        Self::Nmi,
        Self::Napi,
        Self::Work,
    ];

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
            Self::Nmi => "nmi",
            Self::Napi => "napi",
            Self::Work => "work",
        }
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Context {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|kind| kind.as_str() == name).ok_or_else(|| {
            let known = Self::ALL.iter().map(|kind| kind.as_str()).collect::<Vec<_>>().join(", ");
            Error::usage(format!("{name:?} is no kind of context; the kinds are {known}"))
        })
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
    /// The `cpu`, `pid` and `comm` of the task that is the cause, or that sent an IPI, where the
    /// kernel has the tracepoints to tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<Sender>,
    /// The callback that was running in that context, when rows are also split by callback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

/// The sender of an IPI, or the task that set work off.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sender {
    /// The CPU that it did so on.
    pub cpu: u32,
    /// The process that was running there; 0 is the idle task.
    pub pid: Option<u32>,
    /// That process's name.
    pub comm: Option<String>,
}

/// `bash/4711`, or `idle`.
impl fmt::Display for Victim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_process(f, self.pid, self.comm.as_deref())
    }
}

/// `24 nvme0q1`, `LOC`, `LOC hrtimer_wakeup` or `task`, without the sender.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.irq, self.name.as_deref()) {
            (Some(irq), name) => write!(f, "{irq} {}", name.unwrap_or("?")),
            (None, name) => f.write_str(name.unwrap_or(self.context.as_str())),
        }?;
        self.function.as_ref().map_or(Ok(()), |function| write!(f, " {function}"))
    }
}

/// `bash/4711 CPU3`.
impl fmt::Display for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_process(f, self.pid, self.comm.as_deref())?;
        write!(f, " CPU{}", self.cpu)
    }
}

fn write_process(f: &mut fmt::Formatter<'_>, pid: Option<u32>, comm: Option<&str>) -> fmt::Result {
    match (pid, comm.unwrap_or("?")) {
        (Some(0), _) => f.write_str("idle"),
        (Some(pid), comm) => write!(f, "{comm}/{pid}"),
        (None, comm) => f.write_str(comm),
    }
}
