use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use perf_ebpf::accounting::thread::LONG_CALL_NS;

use super::proof;
use crate::{Backend, Context, ContextId, Error, Row, Snapshot, Untimed, Warning, WarningKind};

/// Limits that each context must keep to; on each CPU, if the snapshot is split by CPU.
///
/// They judge raw time, since the machine really spent what the probe adds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budget {
    limits: Vec<Limit>,
}

/// One limit of a [`Budget`]. Reaching it is allowed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Limit {
    /// The longest call.
    Max(Duration),
    /// The 99th percentile of calls.
    P99(Duration),
    /// The share of one CPU, where 1 is all of it.
    CpuShare(f64),
    /// The number of calls.
    Calls(u64),
    /// The share of one CPU that all contexts take together.
    TotalCpuShare(f64),
    /// The number of calls of all contexts together.
    TotalCalls(u64),
}

/// A context that went over a limit.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Breach {
    /// The limit.
    pub limit: Limit,
    /// What was measured, without pauses of a virtual CPU: nanoseconds, a share or calls, as the limit is.
    pub measured: f64,
    /// The offender or, for a limit on the total, the sum of all contexts, named `(total)`.
    pub row: Row,
}

/// How a snapshot fared against a [`Budget`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Verdict {
    /// By limit, the worst first.
    pub breaches: Vec<Breach>,
    /// Calls that were dropped, and so could have gone over a limit unseen.
    pub unseen_calls: u64,
    /// The interrupts that ran and have no time, if a limit is on time.
    pub untimed: Vec<Untimed>,
    /// The warnings beside which one of the limits is not proven.
    pub gaps: Vec<Warning>,
}

impl Verdict {
    /// Whether all that the budget covers was measured, for all of the time, and kept to it.
    pub fn passed(&self) -> bool {
        self.breaches.is_empty()
            && self.unseen_calls == 0
            && self.untimed.is_empty()
            && self.gaps.is_empty()
    }
}

impl Budget {
    /// A budget with no limit yet. It needs one before it can judge.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the longest call.
    pub fn max(self, time: Duration) -> Self {
        self.limit(Limit::Max(time))
    }

    /// Adds any limit.
    pub fn limit(mut self, limit: Limit) -> Self {
        self.limits.push(limit);
        self
    }

    /// Whether any limit needs more than a count of calls.
    pub fn limits_time(&self) -> bool {
        self.limits.iter().any(|limit| !limit.is_on_calls())
    }

    /// Refuses a budget that no run could break, or none keep.
    pub(crate) fn limits(&self) -> Result<&[Limit], Error> {
        if self.limits.is_empty() {
            return Err(Error::usage("a budget needs a limit"));
        }
        for limit in &self.limits {
            if let Limit::CpuShare(share) | Limit::TotalCpuShare(share) = limit
                && !(0.0..f64::INFINITY).contains(share)
            {
                return Err(Error::usage(format!(
                    "a limit takes a share of one CPU, such as 0.02, not {share}"
                )));
            }
        }
        Ok(&self.limits)
    }

    /// [`Untimed`] interrupts count against a limit on calls, and leave a limit on time unproven.
    ///
    /// A limit on single calls is unproven for a context that is split into [parts](Row::is_part).
    ///
    /// Fails if the snapshot lacks a figure that a limit needs, as the native back end's do, or if the
    /// budget has no limit, or a share that is negative or not finite.
    pub fn judge(&self, snapshot: &Snapshot) -> Result<Verdict, Error> {
        let limits = self.limits()?;
        let mut rows = super::contexts(snapshot, true);
        if rows.is_empty() && !snapshot.rows.is_empty() {
            return Err(Error::usage("a budget judges interrupt contexts, and none was measured"));
        }
        if snapshot.backend == Backend::Proc && self.limits_time() {
            return Err(Error::usage("/proc has no times, so only a limit on calls can be judged"));
        }
        let mut untimed = Untimed::totals(snapshot.untimed.iter().flatten().cloned(), true);
        rows.retain(|row| row.calls.is_some() || !untimed.iter().any(|it| stands_for(it, row)));
        rows.retain(|row| row.calls != Some(0) || row.raw_time_ns > Some(0));
        untimed.retain(|entry| entry.calls > 0);
        let untimed_rows: Vec<_> = untimed.iter().map(as_row).collect();
        let divided: BTreeSet<_> =
            snapshot.rows.iter().filter(|row| row.is_part()).map(Row::id).collect();
        let (mut breaches, mut paused) = (Vec::new(), BTreeSet::new());
        let is_by_cpu = rows.iter().all(|row| row.cpu.is_some())
            && snapshot.rows.iter().any(|row| row.cpu.is_some());
        for &limit in limits {
            let first = breaches.len();
            // The clock's warning leaves the other limits unproven.
            if !limit.is_on_calls() && snapshot.lacks_a_clock() {
                continue;
            }
            let mut totals = BTreeMap::<_, (f64, f64, Vec<&Row>)>::new();
            for row in rows.iter().chain(untimed_rows.iter().filter(|_| limit.is_on_calls())) {
                if limit.is_per_call() && divided.contains(&row.id()) {
                    continue;
                }
                let measured = limit.measure(row, snapshot.elapsed_ns).ok_or_else(|| {
                    Error::machine(format_args!(
                        "the budget can't be judged: the calls and times of {:?} were not measured",
                        row.name.as_deref().unwrap_or("the handlers")
                    ))
                })?;
                let own = limit.without_pauses(measured, row, snapshot.elapsed_ns);
                if limit.is_on_total() {
                    let total = totals.entry(row.cpu.filter(|_| is_by_cpu)).or_default();
                    total.0 += measured;
                    total.1 += own;
                    total.2.push(row);
                } else if own > limit.allowed() {
                    breaches.push(Breach { limit, measured: own, row: row.clone() });
                } else if measured > limit.allowed() {
                    paused.insert(row.id());
                }
            }
            for (cpu, (measured, own, rows)) in totals {
                if own > limit.allowed() {
                    let sum = Row::total(rows).unwrap_or_default();
                    let row =
                        Row { name: Some("(total)".into()), irq: None, action: None, cpu, ..sum };
                    breaches.push(Breach { limit, measured: own, row });
                } else if measured > limit.allowed() {
                    paused
                        .extend(rows.iter().filter(|row| row.paused.is_some()).map(|row| row.id()));
                }
            }
            breaches[first..].sort_by(|a, b| b.measured.total_cmp(&a.measured));
        }
        let most_calls = rows.iter().filter_map(|row| row.calls).max().unwrap_or(0);
        let unseen_calls = proof::unseen_calls(snapshot.dropped, most_calls, limits);
        let mut warnings = snapshot.warnings.clone();
        warnings.extend(divided.iter().map(no_whole_calls));
        if snapshot.elapsed_ns == 0 {
            warnings.push(Warning::new(WarningKind::NothingMeasured, "no time was measured"));
        }
        untimed.retain(|_| self.limits_time());
        let mut gaps = proof::gaps(warnings, limits);
        gaps.extend(paused.iter().map(over_only_while_paused));
        Ok(Verdict { breaches, unseen_calls, untimed, gaps })
    }
}

fn over_only_while_paused(context: &ContextId) -> Warning {
    let message = format!(
        "{} went over it only by calls that may be pauses of the virtual CPU; run it again",
        context.to_string().escape_debug()
    );
    Warning::new(WarningKind::Paused, message).about(context)
}

fn no_whole_calls(context: &ContextId) -> Warning {
    let message = format!(
        "{} is split into parts, so no row has the time of a whole call; judge it without the split",
        context.to_string().escape_debug()
    );
    Warning::new(WarningKind::SplitIntoParts, message).about(context)
}

/// Whether `row` is the empty row of a context that was named, and is counted as `untimed`.
fn stands_for(untimed: &Untimed, row: &Row) -> bool {
    untimed.irq == row.irq && (row.irq.is_some() || row.name.as_ref() == Some(&untimed.name))
}

fn as_row(untimed: &Untimed) -> Row {
    Row {
        context: if untimed.irq.is_some() { Context::Hardirq } else { Context::Vector },
        irq: untimed.irq,
        name: Some(untimed.name.clone()),
        cpu: untimed.cpu,
        calls: Some(untimed.calls),
        ..Row::default()
    }
}

impl Limit {
    fn is_on_calls(self) -> bool {
        matches!(self, Self::Calls(_) | Self::TotalCalls(_))
    }

    pub(crate) fn is_on_total(self) -> bool {
        matches!(self, Self::TotalCpuShare(_) | Self::TotalCalls(_))
    }

    pub(crate) fn is_per_call(self) -> bool {
        matches!(self, Self::Max(_) | Self::P99(_))
    }

    pub(crate) fn allowed(self) -> f64 {
        match self {
            Self::Max(time) | Self::P99(time) => time.as_nanos() as f64,
            Self::CpuShare(share) | Self::TotalCpuShare(share) => share,
            Self::Calls(calls) | Self::TotalCalls(calls) => calls as f64,
        }
    }

    /// What is left of `measured` without the calls that may be pauses.
    fn without_pauses(self, measured: f64, row: &Row, elapsed_ns: u64) -> f64 {
        let Some(paused) = row.paused else { return measured };
        match self {
            // More than the longest call is a thread's that has not ended.
            Self::Max(_) if measured > row.raw_max_ns.unwrap_or(0) as f64 => measured,
            Self::Max(_) | Self::P99(_) => measured.min(paused.own_max_ns as f64),
            Self::CpuShare(_) | Self::TotalCpuShare(_) => {
                measured - paused.time_ns as f64 / elapsed_ns.max(1) as f64
            }
            Self::Calls(_) | Self::TotalCalls(_) => measured,
        }
    }

    fn measure(self, row: &Row, elapsed_ns: u64) -> Option<f64> {
        // A thread that never slept has time but no finished call, so all that time is one call.
        let unfinished = row.raw_time_ns.filter(|_| row.calls == Some(0));
        // Beside finished calls, a thread's other time is that of one which is still going on.
        let in_calls = row.time_histogram.as_ref().filter(|_| row.context == Context::Thread);
        let going_on =
            in_calls.zip(row.time_ns).map(|(calls, time)| time.saturating_sub(calls.sum));
        let going_on = going_on.filter(|time| *time >= LONG_CALL_NS);
        Some(match self {
            Self::Max(_) => unfinished.or(row.raw_max_ns.max(going_on))? as f64,
            Self::P99(_) => unfinished.or(row.raw_p99_ns)? as f64,
            Self::CpuShare(_) | Self::TotalCpuShare(_) => {
                row.raw_time_ns? as f64 / elapsed_ns.max(1) as f64
            }
            Self::Calls(_) | Self::TotalCalls(_) => row.calls?.max(1) as f64,
        })
    }
}
