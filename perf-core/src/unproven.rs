//! Decides for each kind of warning whether a budget can pass beside it. docs/stat.md has the same
//! table, and perf-irq's `analysis/proof.rs` applies it.

use crate::{Warning, WarningKind};

/// The limits that can't pass beside a warning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unproven {
    /// No limit.
    Nothing,
    /// Those on the length of single calls.
    Lengths,
    /// Those on sums: the calls, and the share of a CPU.
    Sums,
    /// All but those on calls.
    Time,
    /// Every limit.
    Everything,
}

/// The match has no wildcard, so that a new kind does not compile until it is decided here.
pub fn unproven_beside(warning: &Warning) -> Unproven {
    use WarningKind as Kind;
    let subject = warning.subject.as_deref().unwrap_or_default();
    match warning.kind {
        // Some of the time, of the CPUs or of the calls is missing.
        Kind::NothingMeasured
        | Kind::CutShort
        | Kind::CpuNotMeasured
        | Kind::NotChecked
        | Kind::HandlersChanged
        | Kind::ThreadStillRunning
        | Kind::Dropped
        | Kind::SamplesLost
        | Kind::SamplingLimit
        | Kind::BadInput => Unproven::Everything,
        // The selector may name nothing at all, and would then keep to any limit.
        Kind::ThreadsHidden => Unproven::Everything,
        // Nobody knows what it says.
        Kind::Other => Unproven::Everything,
        // A shared line's count is too high, if anything. The other subjects are left out.
        Kind::BackendLimit if subject.parse::<u32>().is_ok() => Unproven::Nothing,
        Kind::BackendLimit => Unproven::Everything,
        Kind::CountsOnly if subject == "times" => Unproven::Time,
        Kind::CountsOnly => Unproven::Everything,

        // /proc has the calls, and nothing has their time.
        Kind::BlindSpot | Kind::Untimed => Unproven::Time,
        Kind::PoorClock if subject.ends_with("jiffies") => Unproven::Time,
        Kind::PoorClock => Unproven::Nothing,
        Kind::SplitIntoParts => Unproven::Lengths,
        // The shortest gaps are not seen.
        Kind::ThresholdRaised => Unproven::Sums,

        // What these keep from the probes is among the untimed interrupts, if it ran.
        Kind::NoTracepoint | Kind::StaysUntimed => Unproven::Nothing,
        // The budget does not cover what was not selected.
        Kind::ThreadLeftOut => Unproven::Nothing,
        // The raw figures are right, or too high.
        Kind::CheckedLate
        | Kind::OtherTracer
        | Kind::CountersRotated
        | Kind::ProbeCostUnknown
        | Kind::ProbeCostDiffers
        | Kind::FunctionProbeCost => Unproven::Nothing,
        // A pause only adds time. `Budget::judge` has a gap for a limit that it alone breaks.
        Kind::Paused => Unproven::Nothing,
        // A name, a split or an explanation is missing, and each context's sum is whole.
        Kind::SplitTableFull | Kind::NoSymbols | Kind::FunctionNotProbed | Kind::Incomplete => {
            Unproven::Nothing
        }
        // No limit is on an event.
        Kind::EventNotCounted
        | Kind::EventMissing
        | Kind::EventScope
        | Kind::EventNotSupported
        | Kind::GroupSplit
        | Kind::PmuInexact => Unproven::Nothing,
        // They are about two runs side by side, and leave each one's figures as they are.
        Kind::CoverageDiffers | Kind::CoverageUnknown => Unproven::Nothing,
        // They affect no figure.
        Kind::IsolatedCpuInterrupted | Kind::KernelLogOff | Kind::Hint => Unproven::Nothing,
    }
}
