//! What a rule reports.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::format::escape;

macro_rules! kinds {
    ($($variant:ident $code:literal $about:literal,)*) => {
        /// What a [`Finding`] is about. It displays as its code. Causes sort before their effects.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum FindingKind {
            $(#[doc = $about] $variant,)*
        }

        impl FindingKind {
            /// Every kind, in order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in JSON and in metrics, such as `slow_handler`.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$variant => $code,)*
                }
            }
        }
    };
}

kinds! {
    LineDisabled "line_disabled" "The kernel has switched a line off.",
    Unclaimed "unclaimed" "A line fires, and none of its handlers claims the interrupt.",
    CrowdedLine "crowded_line" "Many handlers share a busy line.",
    Storm "storm" "A line costs much, with no I/O to match.",
    SlowHandler "slow_handler" "Single calls of a context or a callback are long.",
    IrqsOff "irqs_off" "Kernel code keeps interrupts off for long.",
    IsolatedCpuDisturbed "isolated_cpu_disturbed" "A CPU that should be left alone is not.",
    OneCpuForAllQueues "one_cpu_for_all_queues" "All queues of a device interrupt one CPU.",
    BacklogDrops "backlog_drops" "A CPU's backlog of packets overflowed.",
    ReceiveDrops "receive_drops" "A NIC or a socket had no room for packets.",
    OneBusyQueue "one_busy_queue" "One of a NIC's queues has nearly all of its traffic.",
    TimerFlood "timer_flood" "Timers expire at a very high rate.",
    TlbShootdowns "tlb_shootdowns" "Changes of memory maps keep interrupting other CPUs.",
    IpiFlood "ipi_flood" "CPUs interrupt each other more than their wake-ups and I/O explain.",
    CpuSaturated "cpu_saturated" "Interrupts take much of a CPU, or of the one that a chosen task needs.",
    KsoftirqdSpill "ksoftirqd_spill" "A softirq has so much work that ksoftirqd runs it.",
    TimeSqueeze "time_squeeze" "NET_RX ran out of its budget, with packets still waiting.",
    RemoteNode "remote_node" "A device interrupts the CPUs of another NUMA node.",
    Throttled "throttled" "A cgroup ran out of its CPU quota.",
    Steal "steal" "The hypervisor ran something else.",
    PoorClock "poor_clock" "The clock source is slow or coarse.",
}

impl FindingKind {
    /// Whether interrupts are the trouble, and not a quota, the hypervisor or the clock.
    pub fn is_about_interrupts(self) -> bool {
        !matches!(self, Self::Throttled | Self::Steal | Self::PoorClock)
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.code())
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.code())
    }
}

/// How much a [`Finding`] matters. The worse sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It does harm now.
    Problem,
    /// It is worth knowing, and a healthy machine may have it.
    Notice,
}

impl Severity {
    /// The worst whose condition holds.
    pub(super) fn of(is_problem: bool, is_notice: bool) -> Option<Self> {
        (is_problem || is_notice).then_some(Self::problem_if(is_problem))
    }

    pub(super) fn problem_if(is_problem: bool) -> Self {
        if is_problem { Self::Problem } else { Self::Notice }
    }
}

/// Its name in JSON.
impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a [`Finding`] concerns. What does not apply is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Subject {
    /// The line; of a device with several, the busiest.
    pub irq: Option<u32>,
    /// The handler, device, softirq, function, task or cgroup.
    pub name: Option<String>,
    /// The CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u32>,
    /// The process that causes it or suffers from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
}

/// Something that the evidence shows. Its wording may change, and the names in it come from
/// outside: escape them for display. It displays as its summary and its fix, escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about. JSON calls it `code`.
    #[serde(rename = "code")]
    pub kind: FindingKind,
    /// How much it matters.
    pub severity: Severity,
    /// What it concerns.
    pub subject: Subject,
    /// What is wrong, in a sentence.
    pub summary: String,
    /// What that costs.
    pub cost: String,
    /// The figures that show it.
    pub evidence: Vec<String>,
    /// What to change.
    pub fix: String,
    /// The command that tests that change, up to a workload, which one with `--duration` can do without.
    /// JSON calls it `try`.
    #[serde(rename = "try")]
    pub trial: Option<String>,
    /// The command that shows more.
    pub more: Option<String>,
    /// Orders the findings of one kind: the greater is the worse.
    #[serde(skip)]
    pub(super) weight: u64,
}

impl Finding {
    /// What it is about.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    pub(super) fn new(kind: FindingKind, severity: Severity, summary: String) -> Self {
        let (subject, cost, evidence, fix) = Default::default();
        let (trial, more, weight) = (None, None, 0);
        Self { kind, severity, subject, summary, cost, evidence, fix, trial, more, weight }
    }

    pub(super) fn about(mut self, irq: Option<u32>, name: impl Into<String>) -> Self {
        (self.subject.irq, self.subject.name) = (irq, Some(name.into()));
        self
    }

    pub(super) fn on_cpu(mut self, cpu: impl Into<Option<u32>>) -> Self {
        self.subject.cpu = cpu.into();
        self
    }

    pub(super) fn of_process(mut self, pid: Option<u32>) -> Self {
        self.subject.pid = pid;
        self
    }

    pub(super) fn cost(self, cost: impl Into<String>) -> Self {
        Self { cost: cost.into(), ..self }
    }

    /// Adds a sentence of evidence, if there is one.
    pub(super) fn shown_by(mut self, sentence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(sentence.into());
        self
    }

    pub(super) fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub(super) fn advise(self, advice: Advice) -> Self {
        Self { fix: advice.text, trial: advice.trial, ..self }
    }

    /// `arguments` follow `perf-irq`.
    pub(super) fn more(self, arguments: impl fmt::Display) -> Self {
        Self { more: Some(format!("perf-irq {arguments}")), ..self }
    }

    pub(super) fn weight(self, weight: u64) -> Self {
        Self { weight, ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", escape::terminal(&self.summary), escape::terminal(&self.fix))
    }
}

/// What to change, and the command that tests it.
pub(super) struct Advice {
    pub text: String,
    pub trial: Option<String>,
}

impl Advice {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), trial: None }
    }

    /// Puts a sentence first.
    pub fn after(self, first: impl fmt::Display) -> Self {
        Self { text: format!("{first} {}", self.text).trim().into(), ..self }
    }

    /// Puts a sentence last.
    pub fn then(self, last: impl fmt::Display) -> Self {
        Self { text: format!("{} {last}", self.text).trim().into(), ..self }
    }
}
