//! A budget's verdict as text and as JSON.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{escape, number};
use crate::analysis::{Breach, Limit, Verdict};
use crate::{Context, Untimed, Warning};

/// How many offenders are named for each limit.
const MAX_NAMED: usize = 10;

/// What `--budget` says on stderr: a line for each offender, or why the budget is not proven.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.passed() {
            f.write_str("within budget")
        } else if self.breaches.is_empty() {
            write!(f, "the budget is not proven: {}", why_unproven(self).join("; and "))
        } else {
            write!(f, "over budget: {}", offenders(self).join("\nover budget: "))
        }
    }
}

/// The context, what was measured and the limit: `softirq NET_RX: max 81.0us, above 50.0us`.
impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = &self.row;
        if row.context == Context::Task {
            // Only the gaps of `noise` and the waits of `late` are judged as a task's.
            f.write_str(row.name.as_deref().unwrap_or("gaps"))?;
        } else if self.limit.is_on_total() {
            f.write_str("total")?;
        } else {
            write!(f, "{}", row.context)?;
            if let Some(irq) = row.irq {
                let action = row.action.map(|action| format!(":{action}"));
                write!(f, " {irq}{}", action.unwrap_or_default())?;
            }
            write!(f, " {}", escape::terminal(row.name.as_deref().unwrap_or("?")))?;
        }
        if let Some(cpu) = row.cpu {
            write!(f, " on CPU {cpu}")?;
        }
        write!(f, ": {}", excess(&self.limit, self.measured))
    }
}

/// An object with `passed`, `breaches`, `unseen_calls`, `untimed` and `gaps`.
impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Document<'a> {
            passed: bool,
            breaches: &'a [Breach],
            unseen_calls: u64,
            untimed: &'a [Untimed],
            gaps: &'a [Warning],
        }
        let Self { breaches, unseen_calls, untimed, gaps } = self;
        Document { passed: self.passed(), breaches, unseen_calls: *unseen_calls, untimed, gaps }
            .serialize(serializer)
    }
}

/// An object with the context's keys, the name of the `limit` and what was `measured`.
impl Serialize for Breach {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { limit, measured, row } = self;
        let object = serde_json::json!({
            "context": row.context, "irq": row.irq, "action": row.action, "name": row.name,
            "cpu": row.cpu, "limit": limit_name(*limit), "measured": measured,
        });
        object.serialize(serializer)
    }
}

/// A limit's name in JSON and in Python.
pub fn limit_name(limit: Limit) -> &'static str {
    match limit {
        Limit::Max(_) => "max_ns",
        Limit::P99(_) => "p99_ns",
        Limit::CpuShare(_) => "cpu_share",
        Limit::Calls(_) => "calls",
        Limit::TotalCpuShare(_) => "total_cpu_share",
        Limit::TotalCalls(_) => "total_calls",
    }
}

/// A line for each of the worst offenders against each limit.
pub fn offenders(verdict: &Verdict) -> Vec<String> {
    let mut lines = Vec::new();
    for breaches in verdict.breaches.chunk_by(|a, b| a.limit == b.limit) {
        lines.extend(breaches.iter().take(MAX_NAMED).map(ToString::to_string));
        if breaches.len() > MAX_NAMED {
            lines.push(format!("and {} more", breaches.len() - MAX_NAMED));
        }
    }
    lines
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
        Limit::CpuShare(allowed) | Limit::TotalCpuShare(allowed) => {
            ("cpu", (number::percent(measured), number::percent(*allowed)))
        }
        Limit::Calls(allowed) | Limit::TotalCalls(allowed) => {
            ("calls", (number::count(measured as u64), number::count(*allowed)))
        }
    };
    format!("{name} {measured}, above {allowed}")
}
