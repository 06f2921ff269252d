//! What took a stretch of a task's time.

use std::fmt;

use serde::Serialize;

use crate::backend::ebpf::is_ours;
use crate::model::activity::Call;
use crate::{Context, Task};

/// The kind of a [`Source`]. `noise` has only the first three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SourceKind {
    /// A handler, a vector or a softirq.
    Interrupt,
    /// Another task had the CPU. Threaded handlers are among these.
    Task,
    /// Nothing that can be seen. The name, if any, says what is known.
    #[default]
    Unexplained,
    /// A task or a softirq had interrupts off while the timer's was due.
    IrqsOff,
    /// The CPU was idle. The name is that of its idle state, if it has one.
    Idle,
    /// The hypervisor ran something else.
    Steal,
    /// The kernel may delay an ordinary task's timer, by 50 us unless the task says otherwise.
    TimerSlack,
    /// The scheduler held the task back. The name is the path of the cgroup that had used up its
    /// quota (`CPU quota` if that is gone), `real-time limit` or `deadline budget`.
    Throttled,
}

/// The name in JSON.
impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What took some of a task's time. Its texts come from outside: escape them for display.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Source {
    /// Its kind. JSON calls it `source`.
    #[serde(rename = "source")]
    pub kind: SourceKind,
    /// An interrupt's kind of context.
    pub context: Option<Context>,
    /// A handler's line.
    pub irq: Option<u32>,
    /// Its index on that line.
    pub action: Option<u32>,
    /// The handler, vector, softirq or task.
    pub name: Option<String>,
    /// The callback within an interrupt.
    pub function: Option<String>,
    /// A task's process.
    pub pid: Option<u32>,
    /// A task's real-time priority.
    pub priority: Option<u32>,
    /// Whether the task is one of the threads that this measurement works with. JSON has it only if so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ours: bool,
}

impl Source {
    /// The name of an unexplained source for which records were lost.
    pub(super) const INCOMPLETE: &str = "incomplete";
    /// The same for time in which a limit that can't be read may have held the task.
    pub(crate) const PERHAPS_THROTTLED: &'static str = "perhaps throttled";

    pub(super) fn new(kind: SourceKind, name: Option<&str>) -> Self {
        Self { kind, name: name.map(Into::into), ..Self::default() }
    }

    pub(super) fn unexplained(name: &str) -> Self {
        Self::new(SourceKind::Unexplained, Some(name))
    }

    pub(super) fn interrupt(call: &Call) -> Self {
        let id = &call.context;
        Self {
            context: Some(id.context),
            irq: id.irq,
            action: id.action,
            function: call.part.as_ref().and_then(|part| part.function.clone()),
            ..Self::new(SourceKind::Interrupt, id.name())
        }
    }

    pub(super) fn task(task: &Task) -> Self {
        if task.is_idle() {
            return Self::new(SourceKind::Idle, None);
        }
        Self {
            pid: task.pid,
            priority: task.priority,
            ours: is_ours(task.pid, &task.comm),
            ..Self::new(SourceKind::Task, Some(&task.comm))
        }
    }
}

/// `hardirq 11 wifi`, `vector LOC hrtimer_wakeup`, `task bash/4711` or `unexplained`.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.context) {
            (SourceKind::Interrupt, Some(context)) => write!(f, "{context}")?,
            (kind, _) => f.write_str(&kind.to_string().replace('_', " "))?,
        }
        self.irq.map_or(Ok(()), |irq| write!(f, " {irq}"))?;
        match (self.kind, &self.name) {
            (SourceKind::Throttled, Some(path)) if path.starts_with('/') => {
                write!(f, " (CPU quota of {path})")?
            }
            (SourceKind::Unexplained | SourceKind::Idle | SourceKind::Throttled, Some(name)) => {
                write!(f, " ({name})")?
            }
            (SourceKind::IrqsOff, Some(name)) => write!(f, " in {name}")?,
            (_, Some(name)) => write!(f, " {name}")?,
            (_, None) => {}
        }
        self.pid.map_or(Ok(()), |pid| write!(f, "/{pid}"))?;
        if self.ours {
            f.write_str(" (ours)")?;
        }
        self.function.as_ref().map_or(Ok(()), |function| write!(f, " {function}"))
    }
}

/// One source's part of a gap or of a late wake-up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// What took it.
    #[serde(flatten)]
    pub source: Source,
    /// How long it was, the probe's cost included.
    pub ns: u64,
    /// For [`SourceKind::IrqsOff`]: the kernel stack that switched interrupts on again, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<String>,
}

impl Share {
    pub(super) fn new(source: Source, ns: u64) -> Self {
        Self { source, ns, stack: Vec::new() }
    }

    /// Adds it to a list that has each source once, in the order of their first shares.
    pub(super) fn add_to(self, shares: &mut Vec<Self>) {
        match shares.iter_mut().find(|known| known.source == self.source) {
            Some(known) => known.ns += self.ns,
            None if self.ns > 0 => shares.push(self),
            None => {}
        }
    }
}
