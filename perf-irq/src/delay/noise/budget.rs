//! Judges the gaps against a budget.

use super::{CpuGaps, NoiseReport};
use crate::analysis::{Breach, Budget, Limit, Verdict, proof};
use crate::{Context, Error, Row, Warning, WarningKind};

impl NoiseReport {
    /// Judges the gaps: each CPU's with [`NoiseBuilder::per_cpu`](super::NoiseBuilder::per_cpu), and else all
    /// together. `Max` and `P99` are on a gap's length, `CpuShare` is on the share of the time that
    /// was lost, and `Calls` is on the number of gaps. A breach's row has only the CPU.
    pub fn judge(&self, budget: &Budget) -> Result<Verdict, Error> {
        let limits = budget.limits()?;
        let Self { measured_ns, gaps, lost_ns, max_ns, p99_ns, .. } = *self;
        let all = CpuGaps { cpu: 0, measured_ns, gaps, lost_ns, max_ns, p99_ns };
        let mut judged: Vec<_> = self.per_cpu.iter().map(|it| (Some(it.cpu), it)).collect();
        if judged.is_empty() {
            judged.push((None, &all));
        }
        let mut breaches = Vec::new();
        for &limit in limits {
            let first = breaches.len();
            for &(cpu, gaps) in &judged {
                let measured = measure(limit, gaps);
                if measured > limit.allowed() {
                    let row = Row { context: Context::Task, cpu, ..Row::default() };
                    breaches.push(Breach { limit, measured, row });
                }
            }
            breaches[first..].sort_by(|a, b| b.measured.total_cmp(&a.measured));
        }

        let mut warnings = self.warnings.clone();
        warnings.retain(|warning| !self.of_probes.contains(warning));
        if judged.iter().any(|(_, gaps)| gaps.measured_ns == 0) {
            warnings.push(Warning::new(WarningKind::NothingMeasured, "no time was measured"));
        }
        let is_too_fine = |it: &Limit| it.is_per_call() && it.allowed() < self.threshold_ns as f64;
        if limits.iter().any(is_too_fine) {
            let message = "a limit is below the threshold, so gaps that break it are not seen";
            warnings.push(Warning::new(WarningKind::NothingMeasured, message));
        }
        Ok(Verdict { breaches, gaps: proof::gaps(warnings, limits), ..Verdict::default() })
    }

    /// The limits that [`judge`](Self::judge) finds broken, each with the worst that was measured.
    /// It fails if there is none, and the budget is not proven.
    pub fn breaches(&self, budget: &Budget) -> Result<Vec<(Limit, f64)>, Error> {
        let mut verdict = self.judge(budget)?;
        if verdict.breaches.is_empty() && !verdict.passed() {
            let reasons: Vec<_> = verdict.gaps.iter().map(ToString::to_string).collect();
            let why = reasons.join("; and ");
            return Err(Error::machine(format!("the budget is not proven: {why}")));
        }
        verdict.breaches.dedup_by_key(|breach| breach.limit);
        Ok(verdict.breaches.iter().map(|breach| (breach.limit, breach.measured)).collect())
    }
}

fn measure(limit: Limit, gaps: &CpuGaps) -> f64 {
    match limit {
        Limit::Max(_) => gaps.max_ns.unwrap_or(0) as f64,
        Limit::P99(_) => gaps.p99_ns.unwrap_or(0) as f64,
        Limit::CpuShare(_) | Limit::TotalCpuShare(_) => {
            gaps.lost_ns as f64 / gaps.measured_ns.max(1) as f64
        }
        Limit::Calls(_) | Limit::TotalCalls(_) => gaps.gaps as f64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_cpu_does_not_make_up_for_a_noisy_one() {
        let on = |cpu, lost_ns| CpuGaps { cpu, measured_ns: 100, lost_ns, ..CpuGaps::default() };
        let together = NoiseReport { measured_ns: 200, lost_ns: 50, ..NoiseReport::default() };
        let apart = NoiseReport { per_cpu: vec![on(2, 0), on(3, 50)], ..together.clone() };
        let budget = Budget::new().limit(Limit::CpuShare(0.3));
        assert!(together.judge(&budget).unwrap().passed());
        let [breach] = &apart.judge(&budget).unwrap().breaches[..] else { panic!() };
        assert_eq!((breach.row.cpu, breach.measured), (Some(3), 0.5));
    }
}
