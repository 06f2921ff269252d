//! The warnings of this crate and of `perf-irq`, which share one list of codes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Message, Spelling};

/// What a [`Warning`] is about. In JSON it is a stable code: the name in snake case.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// /proc counted calls of a context, and no probe saw any. The subject is its line or label.
    BlindSpot,
    /// Untimed interrupts and unseen calls are not known. The subject is `interval` if /proc was
    /// not read for this interval, and `victims` if it can't tell whom they hit.
    NotChecked,
    /// The untimed interrupts and unseen calls include those of earlier, unchecked intervals.
    CheckedLate,
    /// The kernel lacks a tracepoint. The subject is what goes unmeasured.
    NoTracepoint,
    /// A handler is measured without its thread. The subject is the selector.
    ThreadLeftOut,
    /// Kernel threads can't be seen, as in a container. The subject is the selector.
    ThreadsHidden,
    /// A thread's row lacks the time since it last left the CPU. The subject is the handler.
    ThreadStillRunning,
    /// A context's longest calls may be pauses of a virtual CPU. The subject is the context.
    Paused,
    /// Another tool traces the same interrupts, and adds to their cost. The subject is its name.
    OtherTracer,
    /// The probe's own cost could not be measured, and is still in the figures. The subject is the
    /// event or the mechanism, if it is only that one's.
    ProbeCostUnknown,
    /// Only one of two compared runs has the probe's cost taken off.
    ProbeCostDiffers,
    /// The two sides of a comparison cover different things. The subject is `cpus`, `tasks`,
    /// `contexts`, `duration`, `splits`, `backend`, `stacks`, `packets` or `host`.
    CoverageDiffers,
    /// One side of a comparison does not say what it covers. The subject is `A` or `B`.
    CoverageUnknown,
    /// Some calls are in rows without their victim or cause.
    SplitTableFull,
    /// CPUs are not measured in full. The subject is their list.
    CpuNotMeasured,
    /// An event had no counter on some CPUs, or for some of the time. The subject is the event.
    EventNotCounted,
    /// Some CPUs have no such event. The subject is the event.
    EventMissing,
    /// An event counts more or less than the rows suggest. The subject is the event.
    EventScope,
    /// A group did not fit the PMU, and its events count singly.
    GroupSplit,
    /// The kernel rotates the events, with a timer whose interrupts are in the rows.
    CountersRotated,
    /// The PMU miscounts a loop of known length.
    PmuInexact,
    /// The back end can't do all that was asked. The subject is what it leaves out.
    BackendLimit,
    /// The kernel has no BPF, so the calls come from /proc, and there are no times. The subject is
    /// `threads` if the selection holds threads, which /proc does not count, and otherwise `times`.
    CountsOnly,
    /// A line's handlers changed, and a count may be another's. The subject is the line.
    HandlersChanged,
    /// The run ended before measuring began.
    NothingMeasured,
    /// A note: the run ended before the time that was asked, so it can't prove a budget.
    CutShort,
    /// Only in a snapshot's `caveats`: a counter of lost calls. The subject is its name.
    Dropped,
    /// Only in a snapshot's `caveats`: an untimed interrupt. The subject names it.
    Untimed,
    /// A note: attaching and detaching send IPIs to isolated CPUs. The subject is their list.
    IsolatedCpuInterrupted,
    /// A note: the programs' own log is off, because writing it is not safe on this kernel.
    KernelLogOff,
    /// A note: why events are not supported. The subject is their list.
    EventNotSupported,
    /// Samples were lost or dropped, or may be in the wrong context.
    SamplesLost,
    /// Sampling is blind to something, or is coarser than was asked.
    SamplingLimit,
    /// Some addresses can't be turned into functions.
    NoSymbols,
    /// Part of a file is damaged or unreadable, and was skipped.
    BadInput,
    /// A note: the clock source is slow to read, or coarse. The subject is its name.
    PoorClock,
    /// A chosen function is inlined, or the kernel won't probe it. The subject is its name.
    FunctionNotProbed,
    /// A note: why an interrupt that has no tracepoints could not be timed. The subject names it.
    StaysUntimed,
    /// A note: how chosen functions are probed, and what that costs. The subject is the mechanism.
    FunctionProbeCost,
    /// A note: another option would tell more. The subject is the option.
    Hint,
    /// Only in a budget's verdict: a context's calls are divided into parts,
    /// so no row has the time of a whole one. The subject is the context.
    SplitIntoParts,
    /// Some gaps or wake-ups are not explained, or not listed, because records of them were lost.
    Incomplete,
    /// A note: a threshold was raised to what the clock can tell.
    ThresholdRaised,
    /// A warning from a file of an older or newer release.
    #[default]
    #[serde(other)]
    Other,
}

impl WarningKind {
    /// Whether it is only for information, and affects no figure.
    pub fn is_note(self) -> bool {
        matches!(
            self,
            Self::IsolatedCpuInterrupted
                | Self::KernelLogOff
                | Self::EventNotSupported
                | Self::PoorClock
                | Self::StaysUntimed
                | Self::FunctionProbeCost
                | Self::Hint
                | Self::CutShort
                | Self::ThresholdRaised
        )
    }

    /// Whether it reports a loss in one snapshot, and so is worth repeating for every interval.
    pub fn is_loss(self) -> bool {
        matches!(
            self,
            Self::Dropped | Self::Untimed | Self::NotChecked | Self::CheckedLate | Self::Paused
        )
    }
}

/// The code.
impl fmt::Display for WarningKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Something that a reader must know before trusting a result.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about.
    #[serde(rename = "code")]
    pub kind: WarningKind,
    /// The line, CPU, event or tool that it concerns. It may come from outside: escape it.
    pub subject: Option<String>,
    /// The sentence for a person. Its wording and its figures may change.
    pub message: String,
    /// The same sentence, if it names settings.
    #[serde(skip)]
    with_settings: Option<Message>,
}

impl Warning {
    /// A warning with no subject.
    pub fn new(kind: WarningKind, message: impl fmt::Display) -> Self {
        let with_settings = Some(Message::new(&message)).filter(|it| it.settings().count() > 0);
        Self { kind, subject: None, message: message.to_string(), with_settings }
    }

    /// Rewrites the sentences for good, with each setting written as `spelling` says.
    pub fn spell_all(warnings: &mut [Self], spelling: Option<Spelling>) {
        let Some(spelling) = spelling else { return };
        for it in warnings {
            (it.message, it.with_settings) = (Message::new(&*it).spelled(spelling), None);
        }
    }

    /// Gives it a subject.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { subject: Some(subject.to_string()), ..self }
    }

    /// What stays the same when a later snapshot repeats this warning with other figures.
    pub fn key(&self) -> (WarningKind, Option<String>) {
        match self.kind {
            WarningKind::Other | WarningKind::GroupSplit => (self.kind, Some(self.message.clone())),
            kind => (kind, self.subject.clone()),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.with_settings {
            // The public sentence may have been changed since.
            Some(message) if message.to_string() == self.message => message.fmt(f),
            _ => f.pad(&self.message),
        }
    }
}
