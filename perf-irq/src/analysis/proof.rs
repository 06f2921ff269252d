//! The one rule for a pass: all that a budget covers was measured, for all of the time asked.
//!
//! Every warning and every loss is decided here. A new kind of warning blocks every pass until
//! it is decided too, and clippy points at it. docs/stat.md has the same table.

use super::Limit;
use crate::{Dropped, Warning, WarningKind};

/// The limits that can't pass beside a warning.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Doubt {
    Nothing,
    /// Those on the length of single calls.
    Lengths,
    /// Those on sums: the calls, and the share of a CPU.
    Sums,
    /// All but that on calls.
    Time,
    Everything,
}

impl Doubt {
    fn reaches(self, limit: Limit) -> bool {
        use Doubt::{Everything, Lengths, Sums, Time};
        let reaching: &[Self] = match limit {
            Limit::Max(_) | Limit::P99(_) => &[Lengths, Time, Everything],
            Limit::CpuShare(_) | Limit::TotalCpuShare(_) => &[Sums, Time, Everything],
            Limit::Calls(_) | Limit::TotalCalls(_) => &[Sums, Everything],
        };
        reaching.contains(&self)
    }
}

/// The warnings that leave one of the limits unproven.
pub(crate) fn gaps(warnings: impl IntoIterator<Item = Warning>, limits: &[Limit]) -> Vec<Warning> {
    let is_gap = |warning: &Warning| limits.iter().any(|limit| doubt(warning).reaches(*limit));
    warnings.into_iter().filter(is_gap).collect()
}

#[deny(clippy::wildcard_enum_match_arm)]
fn doubt(warning: &Warning) -> Doubt {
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
        | Kind::BadInput => Doubt::Everything,
        // The selector may name nothing at all, and would then keep to any limit.
        Kind::ThreadsHidden => Doubt::Everything,
        // Nobody knows what it says.
        Kind::Other => Doubt::Everything,
        // A shared line's count is too high, if anything. The other subjects are left out.
        Kind::BackendLimit if subject.parse::<u32>().is_ok() => Doubt::Nothing,
        Kind::BackendLimit => Doubt::Everything,

        // /proc has the calls, and nothing has their time.
        Kind::BlindSpot | Kind::Untimed => Doubt::Time,
        Kind::PoorClock if subject.ends_with("jiffies") => Doubt::Time,
        Kind::PoorClock => Doubt::Nothing,
        Kind::SplitIntoParts => Doubt::Lengths,
        // The shortest gaps are not seen.
        Kind::ThresholdRaised => Doubt::Sums,

        // What these keep from the probes is among the untimed interrupts, if it ran.
        Kind::NoTracepoint | Kind::StaysUntimed => Doubt::Nothing,
        // The budget does not cover what was not selected.
        Kind::ThreadLeftOut => Doubt::Nothing,
        // The raw figures are right, or too high.
        Kind::CheckedLate
        | Kind::OtherTracer
        | Kind::CountersRotated
        | Kind::ProbeCostUnknown
        | Kind::ProbeCostDiffers
        | Kind::FunctionProbeCost => Doubt::Nothing,
        // A pause only adds time. `Budget::judge` has a gap for a limit that it alone breaks.
        Kind::Paused => Doubt::Nothing,
        // A name, a split or an explanation is missing, and each context's sum is whole.
        Kind::SplitTableFull | Kind::NoSymbols | Kind::FunctionNotProbed | Kind::Incomplete => {
            Doubt::Nothing
        }
        // No limit is on an event.
        Kind::EventNotCounted
        | Kind::EventMissing
        | Kind::EventScope
        | Kind::EventNotSupported
        | Kind::GroupSplit
        | Kind::PmuInexact => Doubt::Nothing,
        // They are about two runs side by side, and leave each one's figures as they are.
        Kind::CoverageDiffers | Kind::CoverageUnknown => Doubt::Nothing,
        // They affect no figure.
        Kind::IsolatedCpuInterrupted | Kind::KernelLogOff | Kind::Hint => Doubt::Nothing,
        _ => Doubt::Everything,
    }
}

/// The dropped calls that could have broken a limit, when no context has more than `most_calls`.
pub(super) fn unseen_calls(dropped: Dropped, most_calls: u64, limits: &[Limit]) -> u64 {
    let Dropped {
        unpaired,
        skipped,
        table_full,
        interrupted,
        unseen,
        // These calls are in their rows, and lack only an event, a listing or a part's name.
        failed_reads: _,
        lost_records: _,
        missed_parts: _,
    } = dropped;
    // /proc counted these exactly, so they can't break a limit on calls with room for them all.
    let has_room = |limit: &Limit| match limit {
        Limit::Calls(calls) => most_calls.saturating_add(unseen) <= *calls,
        Limit::Max(_)
        | Limit::P99(_)
        | Limit::CpuShare(_)
        | Limit::TotalCpuShare(_)
        | Limit::TotalCalls(_) => false,
    };
    let unseen = if limits.iter().all(has_room) { 0 } else { unseen };
    [unpaired, skipped, table_full, interrupted, unseen].into_iter().fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use crate::Snapshot;
    use crate::analysis::{Budget, Limit};

    /// Whether limits on calls, on the share and on the longest call pass a second with `fields`.
    fn passes(mut fields: Value) -> [bool; 3] {
        fields["elapsed_ns"] = json!(1_000_000_000);
        let snapshot: Snapshot = serde_json::from_value(fields).unwrap();
        [Limit::Calls(0), Limit::CpuShare(1.0), Limit::Max(Duration::from_secs(1))]
            .map(|limit| Budget::new().limit(limit).judge(&snapshot).unwrap().passed())
    }

    #[test]
    fn a_pass_stands_only_beside_warnings_that_hide_nothing_from_it() {
        for (code, subject, expected) in [
            ("nothing_measured", "", [false; 3]),
            ("cut_short", "", [false; 3]),
            ("bad_input", "", [false; 3]),
            ("not_yet_invented", "", [false; 3]),
            ("backend_limit", "contexts", [false; 3]),
            ("backend_limit", "11", [true; 3]),
            ("blind_spot", "9", [true, false, false]),
            ("poor_clock", "refined-jiffies", [true, false, false]),
            ("poor_clock", "hpet", [true; 3]),
            ("threshold_raised", "", [false, false, true]),
            ("other_tracer", "bpftrace", [true; 3]),
        ] {
            let details = json!([{"code": code, "subject": subject, "message": "why"}]);
            let fields = json!({"warnings": ["why"], "warning_details": details});
            assert_eq!(passes(fields), expected, "{code} {subject}");
        }
    }

    #[test]
    fn a_pass_stands_only_beside_losses_of_a_detail() {
        for (counter, _) in crate::Dropped::default().iter() {
            let is_detail = ["failed_reads", "lost_records", "missed_parts"].contains(&counter);
            assert_eq!(passes(json!({"dropped": {counter: 1}})), [is_detail; 3], "{counter}");
        }
    }

    #[test]
    fn a_snapshot_of_no_time_proves_nothing() {
        let verdict = Budget::new().limit(Limit::Calls(0)).judge(&Snapshot::default()).unwrap();
        assert!(!verdict.passed());
    }

    #[test]
    fn a_budget_that_nothing_could_break_or_keep_is_refused() {
        let shares = [f64::NAN, f64::INFINITY, -0.01].map(Limit::CpuShare);
        for budget in shares.map(|it| Budget::new().limit(it)).into_iter().chain([Budget::new()]) {
            let of_snapshot = budget.judge(&Snapshot::default()).unwrap_err();
            let of_gaps = crate::noise::NoiseReport::default().breaches(&budget).unwrap_err();
            assert_eq!([of_snapshot.kind(), of_gaps.kind()], [crate::ErrorKind::Usage; 2]);
        }
    }
}
