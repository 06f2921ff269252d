//! Judges the waits against a budget.

use super::Summary;
use crate::analysis::{Breach, Budget, Limit, Verdict, proof};
use crate::{Context, Error, Row, Warning, WarningKind};

impl Summary {
    /// Judges all waits together, the unfinished ones included. `Max` and `P99` are on a wait's
    /// length, `CpuShare` is on their sum over the length of the run, and `Calls` is on their
    /// number. A run in which nothing waited proves nothing: it may have watched the wrong tasks.
    pub fn judge(&self, budget: &Budget) -> Result<Verdict, Error> {
        let (limits, waits) = (budget.limits()?, self.histogram.count());
        let breach = |&limit: &Limit| {
            let measured = match limit {
                Limit::Max(_) => self.max_ns? as f64,
                Limit::P99(_) => self.p99_ns? as f64,
                Limit::CpuShare(_) | Limit::TotalCpuShare(_) => {
                    self.histogram.sum as f64 / self.elapsed_ns.max(1) as f64
                }
                Limit::Calls(_) | Limit::TotalCalls(_) => waits as f64,
            };
            let row = Row { context: Context::Task, name: Some("waits".into()), ..Row::default() };
            (measured > limit.allowed()).then_some(Breach { limit, measured, row })
        };
        let mut warnings = self.warnings.clone();
        warnings.retain(|warning| !self.of_parts.contains(warning));
        if waits == 0 {
            warnings.push(Warning::new(WarningKind::NothingMeasured, "no wait was measured"));
        }
        let breaches = limits.iter().filter_map(breach).collect();
        Ok(Verdict { breaches, gaps: proof::gaps(warnings, limits), ..Verdict::default() })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Histogram;

    #[test]
    fn a_pass_takes_waits_and_all_of_them() {
        let judge = |summary: &Summary, ns| {
            let verdict = summary.judge(&Budget::new().max(Duration::from_nanos(ns))).unwrap();
            (verdict.passed(), verdict.breaches.len())
        };
        let mut summary = Summary::default();
        assert_eq!(judge(&summary, 5), (false, 0));
        (summary.histogram, summary.max_ns) = (Histogram::of(5), Some(5));
        assert_eq!([judge(&summary, 5), judge(&summary, 4)], [(true, 0), (false, 1)]);
        summary.warnings.push(Warning::new(WarningKind::Dropped, "some calls"));
        summary.of_parts = summary.warnings.clone();
        assert_eq!(judge(&summary, 5), (true, 0));
        summary.warnings.push(Warning::new(WarningKind::Dropped, "some waits"));
        assert_eq!(judge(&summary, 5), (false, 0));
    }
}
