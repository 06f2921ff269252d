//! `--budget`.

use perf_irq::analysis::{Breach, Budget, Limit, Verdict};
use perf_irq::runs::Measurement;
use perf_irq::{Snapshot, Untimed, noise};

use super::duration;
use super::measure::MeasureArgs;
use crate::exit;
use crate::output::{escape, number};

const MAX_NAMED: usize = 10;

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
pub struct BudgetArgs {
    /// Exit with 3 if a context goes over max=50us, p99=10us, cpu=2% or calls=0; judges raw time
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

    /// Refuses, before the run, a budget that could not be judged after it.
    pub fn check(&self, measure: &MeasureArgs) -> anyhow::Result<()> {
        match measure.counts_only() && self.limits().limits_time() {
            true => Err(exit::usage("--backend proc has no times; its only --budget is calls=N")),
            false => Ok(()),
        }
    }

    /// The same for a run that divides calls into parts, if `has_parts` is set.
    pub fn check_parts(&self, has_parts: bool) -> anyhow::Result<()> {
        let is_per_call = |limit: &Limit| matches!(limit, Limit::Max(_) | Limit::P99(_));
        match has_parts && self.budget.iter().any(is_per_call) {
            true => Err(exit::usage(
                "--budget max= and p99= judge whole calls, which --by callback, --by device and --inside divide; judge them in a run without those",
            )),
            false => Ok(()),
        }
    }

    /// As [`judge`](Self::judge), for the gaps of `noise`.
    pub fn judge_gaps(&self, report: &noise::Report) -> anyhow::Result<bool> {
        if !self.is_set() {
            return Ok(false);
        }
        announce(&report.judge(&self.limits())?, |Breach { limit, measured, row, .. }| {
            let cpu = row.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
            format!("gaps{cpu}: {}", excess(limit, *measured))
        })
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
        if !self.is_set() {
            return Ok(false);
        }
        announce(&self.limits().judge(snapshot)?, describe)
    }
}

fn announce(verdict: &Verdict, describe: fn(&Breach) -> String) -> anyhow::Result<bool> {
    for breaches in verdict.breaches.chunk_by(|a, b| a.limit == b.limit) {
        for breach in breaches.iter().take(MAX_NAMED) {
            exit::say("over budget", escape::terminal(&describe(breach)));
        }
        if breaches.len() > MAX_NAMED {
            exit::say("over budget", format_args!("and {} more", breaches.len() - MAX_NAMED));
        }
    }
    anyhow::ensure!(
        verdict.passed() || !verdict.breaches.is_empty(),
        "the budget is not proven: {}",
        why_unproven(verdict).join("; and ")
    );
    Ok(!verdict.breaches.is_empty())
}

/// Why a budget that nothing broke is still not proven.
fn why_unproven(verdict: &Verdict) -> Vec<String> {
    let mut reasons: Vec<_> = verdict.gaps.iter().map(ToString::to_string).collect();
    let untimed = Untimed::totals(verdict.untimed.iter().cloned(), false);
    if !untimed.is_empty() {
        let count =
            |it: &Untimed| format!("{} {}", number::count(it.calls), escape::terminal(&it.name));
        reasons.push(format!(
            "{} ran and can't be timed; limit them with calls=N, and name the contexts whose time is to be judged",
            untimed.iter().map(count).collect::<Vec<_>>().join(", ")
        ));
    }
    if verdict.unseen_calls > 0 {
        reasons.push(format!(
            "{} calls were dropped and could not be judged; run it again, with fewer events if that recurs",
            number::count(verdict.unseen_calls)
        ));
    }
    reasons
}

fn excess(limit: &Limit, measured: f64) -> String {
    let times = |allowed: &std::time::Duration| {
        (number::time(measured as u64), number::time(allowed.as_nanos() as u64))
    };
    let (name, (measured, allowed)) = match limit {
        Limit::Max(allowed) => ("max", times(allowed)),
        Limit::P99(allowed) => ("p99", times(allowed)),
        Limit::CpuShare(allowed) => ("cpu", (number::percent(measured), number::percent(*allowed))),
        Limit::Calls(allowed) => {
            ("calls", (number::count(measured as u64), number::count(*allowed)))
        }
        other => ("limit", (measured.to_string(), format!("{other:?}"))),
    };
    format!("{name} {measured}, above {allowed}")
}

fn describe(Breach { limit, measured, row, .. }: &Breach) -> String {
    let action = row.action.map(|action| format!(":{action}")).unwrap_or_default();
    let line = row.irq.map(|irq| format!(" {irq}{action}"));
    let cpu = row.cpu.map(|cpu| format!(" on CPU {cpu}"));
    format!(
        "{}{} {}{}: {}",
        row.context,
        line.unwrap_or_default(),
        row.name.as_deref().unwrap_or("?"),
        cpu.unwrap_or_default(),
        excess(limit, *measured)
    )
}

fn limit(text: &str) -> Result<Limit, String> {
    match text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
        Some(("max", time)) => duration::with_unit(time).map(Limit::Max),
        Some(("p99", time)) => duration::with_unit(time).map(Limit::P99),
        Some(("calls", calls)) => {
            calls.parse().map(Limit::Calls).map_err(|_| "write a whole number of calls".into())
        }
        Some(("cpu", share)) => (share.strip_suffix('%').and_then(|n| n.trim().parse().ok()))
            .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
            .map(|percent| Limit::CpuShare(percent / 100.0))
            .ok_or_else(|| "write a share of one CPU, such as cpu=2%".into()),
        _ => Err("write max=50us, p99=10us, cpu=2% or calls=0".into()),
    }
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
