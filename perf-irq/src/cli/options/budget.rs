//! `--budget`.

use perf_irq::analysis::{Budget, Limit, Verdict};
use perf_irq::internal::format::verdict::offenders;
use perf_irq::runs::Measurement;
use perf_irq::{Snapshot, late, noise};

use super::duration;
use super::measure::MeasureArgs;
use crate::exit;

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
pub struct BudgetArgs {
    /// Exit with 3 if a context goes over max=50us, p99=10us, cpu=2% or calls=0, or all together over total-cpu=5% or total-calls=0; judges raw time
    #[arg(long, value_name = "LIMIT", value_delimiter = ',', value_parser = limit)]
    #[arg(help_heading = "Questions")]
    budget: Vec<Limit>,
}

impl BudgetArgs {
    pub fn is_set(&self) -> bool {
        !self.budget.is_empty()
    }

    fn limits(&self) -> Budget {
        self.budget.iter().copied().fold(Budget::new(), Budget::limit)
    }

    pub fn limits_time(&self) -> bool {
        self.limits().limits_time()
    }

    /// Refuses, before the run, a budget that could not be judged after it.
    pub fn check(&self, measure: &MeasureArgs) -> anyhow::Result<()> {
        if measure.counts_only() && self.limits_time() {
            return Err(exit::usage("--backend proc has no times; its only --budget is calls=N"));
        }
        Ok(())
    }

    /// Refuses a limit on single calls in a run that divides them into parts.
    pub fn check_parts(&self, has_parts: bool) -> anyhow::Result<()> {
        let is_per_call = |limit: &Limit| matches!(limit, Limit::Max(_) | Limit::P99(_));
        if has_parts && self.budget.iter().any(is_per_call) {
            return Err(exit::usage(
                "--budget max= and p99= judge whole calls, which --by callback, --by device and --inside divide; judge them in a run without those",
            ));
        }
        Ok(())
    }

    /// As [`judge`](Self::judge), for the gaps of `noise`.
    pub fn judge_gaps(&self, report: &noise::NoiseReport) -> anyhow::Result<bool> {
        Ok(self.is_set() && announce(&report.judge(&self.limits())?)?)
    }

    /// The same for the waits of `late`.
    pub fn judge_waits(&self, summary: &late::Summary) -> anyhow::Result<bool> {
        Ok(self.is_set() && announce(&summary.judge(&self.limits())?)?)
    }

    /// The strictest `max=`.
    pub fn max(&self) -> Option<std::time::Duration> {
        let max = |limit: &Limit| if let Limit::Max(time) = limit { Some(*time) } else { None };
        self.budget.iter().filter_map(max).min()
    }

    /// Each repeat is judged by itself, and the first that goes over is named.
    pub fn judge_each(&self, runs: &[Measurement]) -> anyhow::Result<bool> {
        for (number, run) in (1..).zip(runs) {
            if self.judge(&run.snapshot)? {
                if runs.len() > 1 {
                    exit::say("over budget", format_args!("in run {number} of {}", runs.len()));
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Names the offenders on stderr, and returns whether there were any. A budget that was neither
    /// broken nor proven is an error, so that a script never takes it for a pass.
    pub fn judge(&self, snapshot: &Snapshot) -> anyhow::Result<bool> {
        Ok(self.is_set() && announce(&self.limits().judge(snapshot)?)?)
    }
}

fn announce(verdict: &Verdict) -> anyhow::Result<bool> {
    for offender in offenders(verdict) {
        exit::say("over budget", offender);
    }
    let is_over = !verdict.breaches.is_empty();
    anyhow::ensure!(is_over || verdict.passed(), "{verdict}");
    Ok(is_over)
}

fn limit(text: &str) -> Result<Limit, String> {
    match text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
        Some(("max", time)) => duration::with_unit(time).map(Limit::Max),
        Some(("p99", time)) => duration::with_unit(time).map(Limit::P99),
        Some(("calls", calls)) => count(calls).map(Limit::Calls),
        Some(("total-calls", calls)) => count(calls).map(Limit::TotalCalls),
        Some(("cpu", percent)) => share(percent).map(Limit::CpuShare),
        Some(("total-cpu", percent)) => share(percent).map(Limit::TotalCpuShare),
        _ => {
            Err("write max=50us, p99=10us, cpu=2% or calls=0; or total-cpu=5% or total-calls=0"
                .into())
        }
    }
}

fn count(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "write a whole number of calls".into())
}

fn share(text: &str) -> Result<f64, String> {
    (text.strip_suffix('%').and_then(|number| number.trim().parse().ok()))
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .map(|percent| percent / 100.0)
        .ok_or_else(|| "write a share of one CPU, such as cpu=2%".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropped_calls_leave_a_budget_unproven() {
        let (args, mut snapshot) =
            (BudgetArgs { budget: vec![Limit::Calls(0)] }, Snapshot::default());
        snapshot.elapsed_ns = 1;
        assert!(!args.judge(&snapshot).unwrap());
        snapshot.dropped.unpaired = 2;
        assert!(args.judge(&snapshot).unwrap_err().to_string().contains("not proven: 2 calls"));
    }
}
