//! The one rule for a pass: all that a budget covers was measured, for all of the time asked.
//!
//! Every loss is decided here, and every kind of warning in perf-core's `unproven.rs`, where a
//! match on the kinds can be exhaustive.

use perf_core::internal::Unproven::{Everything, Lengths, Sums, Time};
use perf_core::internal::unproven_beside;

use super::Limit;
use crate::{Dropped, Warning};

/// The warnings that leave one of the limits unproven.
pub(crate) fn gaps(warnings: impl IntoIterator<Item = Warning>, limits: &[Limit]) -> Vec<Warning> {
    let is_gap = |warning: &Warning| {
        let unproven = unproven_beside(warning);
        limits.iter().any(|limit| match limit {
            Limit::Max(_) | Limit::P99(_) => matches!(unproven, Lengths | Time | Everything),
            Limit::CpuShare(_) | Limit::TotalCpuShare(_) => {
                matches!(unproven, Sums | Time | Everything)
            }
            Limit::Calls(_) | Limit::TotalCalls(_) => matches!(unproven, Sums | Everything),
        })
    };
    warnings.into_iter().filter(is_gap).collect()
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
            ("counts_only", "threads", [false; 3]),
            ("counts_only", "times", [true, false, false]),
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
