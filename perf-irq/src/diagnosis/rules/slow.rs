//! Long calls, and long stretches with interrupts off.
//!
//! A pause of a virtual CPU looks like either. It falls on whatever runs, though, and slow code is
//! slow in one place. So one long call counts only if it stands out from those of other contexts.

use std::collections::BTreeMap;

use super::advice::move_lines;
use super::{NEEDS_PROBES, Outcome};
use crate::diagnosis::evidence::{Delay, DelayKind, is_timer, sum};
use crate::diagnosis::facts::{Facts, cpu_names, line_of, name_of, percent, plural, time_of};
use crate::diagnosis::finding::{Advice, Finding, FindingKind, Severity};
use crate::format::escape::shell_word;
use crate::format::number::{count, time};
use crate::{Context, CpuSet, Row};

const MS: u64 = 1_000_000;
/// Steal time moves in steps of 10 ms, so it can't clear a shorter stretch of being a pause.
const SURELY_NO_PAUSE_NS: u64 = 10 * MS;

/// The length from which a call is long. Threads that poll and work items may run as long as they like.
fn limit_ns(row: &Row) -> Option<u64> {
    match (row.context, name_of(row)) {
        (Context::Hardirq | Context::Vector, _) => Some(MS / 2),
        // Under load these run up to a budget of their own, of two ticks or 3 ms.
        (Context::Softirq, "NET_RX" | "RCU") => Some(10 * MS),
        (Context::Softirq | Context::Thread, _) => Some(2 * MS),
        _ => None,
    }
}

/// The calls of one context or callback, without those that steal time accounts for.
struct Calls<'a> {
    rows: Vec<&'a Row>,
    limit_ns: u64,
    count: u64,
    long: u64,
    max_ns: u64,
}

fn long_calls(row: &Row, limit_ns: u64) -> u64 {
    let buckets = row.time_histogram.iter().flat_map(|histogram| &histogram.buckets);
    let long = sum(buckets.filter(|bucket| bucket.high >= limit_ns).map(|bucket| bucket.count));
    long.saturating_sub(row.paused.map_or(0, |paused| paused.calls))
}

impl<'a> Calls<'a> {
    fn of(rows: Vec<&'a Row>) -> Option<Self> {
        let limit_ns = limit_ns(rows.first()?)?;
        let own_max = |row: &&Row| row.paused.map(|paused| paused.own_max_ns).or(row.max_ns);
        Some(Self {
            limit_ns,
            count: sum(rows.iter().filter_map(|row| row.calls)),
            long: sum(rows.iter().map(|row| long_calls(row, limit_ns))),
            max_ns: rows.iter().filter_map(own_max).max()?,
            rows,
        })
    }

    /// Whether one in so many is long, and that is no chance.
    fn recurs(&self, one_in: u64) -> bool {
        self.long >= 3 && self.long.saturating_mul(one_in) >= self.count
    }

    /// `noise_ns` is how long unrelated calls got.
    fn severity(&self, noise_ns: u64, has_steal: bool) -> Option<Severity> {
        let is_outlier = self.max_ns >= 2 * self.limit_ns && self.max_ns / 4 >= noise_ns;
        let is_problem = self.recurs(if noise_ns >= self.limit_ns { 10 } else { 100 })
            || is_outlier
                && (!has_steal
                    || self.max_ns >= SURELY_NO_PAUSE_NS
                    || self.long.saturating_mul(10) >= self.count);
        let is_devices = self.rows[0].irq.is_some() && !is_timer(name_of(self.rows[0]));
        Severity::of(is_problem, is_devices && self.max_ns >= (2 * self.limit_ns).max(noise_ns))
    }
}

/// Whether a line's cost is mostly that of calls that are each too long.
pub(super) fn explains(facts: &Facts, rows: &[&Row]) -> bool {
    let is_slow =
        |row: &&Row| limit_ns(row).is_some_and(|limit| row.mean_ns() >= Some(limit as f64));
    !facts.rows.is_empty()
        && time_of(rows.iter().copied().filter(is_slow)) > time_of(rows.iter().copied()) / 2
}

fn longest_pause(facts: &Facts) -> u64 {
    let delays = facts.waits.iter().flat_map(|waits| &waits.delays);
    delays.filter(|delay| delay.kind == DelayKind::Pause).map(|delay| delay.ns).max().unwrap_or(0)
}

pub(super) fn handler(facts: &Facts) -> Outcome {
    let probed = facts.probed.as_ref().filter(|_| !facts.rows.is_empty()).ok_or(NEEDS_PROBES)?;
    let mut groups = BTreeMap::<_, Vec<&Row>>::new();
    for row in facts.rows.iter().filter(|row| row.callback.is_some() || !row.is_part()) {
        groups.entry((row.id(), row.callback.and(row.function.as_ref()))).or_default().push(row);
    }
    let all: Vec<_> = groups.into_values().filter_map(Calls::of).collect();
    let mut witnesses: Vec<_> =
        all.iter().filter(|it| !it.rows[0].is_part() && !it.recurs(10)).collect();
    witnesses.sort_by_key(|calls| std::cmp::Reverse(calls.max_ns));
    let pause_ns = longest_pause(facts);
    let judge = |calls: &Calls| {
        let others = witnesses.iter().filter(|other| other.rows[0].id() != calls.rows[0].id());
        // One other may be slow in its own right. Two are the machine.
        let noise_ns = others.map(|other| other.max_ns).nth(1).unwrap_or(0).max(pause_ns);
        calls.severity(noise_ns, probed.has_steal)
    };
    let slow: Vec<_> = all.iter().filter_map(|calls| Some((calls, judge(calls)?))).collect();
    let has_slow_callback = |(whole, severity): &(&Calls, Severity)| {
        let is_inside =
            |calls: &Calls| calls.rows[0].is_part() && calls.rows[0].id() == whole.rows[0].id();
        !whole.rows[0].is_part()
            && slow.iter().any(|(calls, its)| is_inside(calls) && its <= severity)
    };
    let named = slow.iter().filter(|it| !has_slow_callback(it));
    Ok(named.map(|(calls, severity)| describe(facts, calls, *severity)).collect())
}

fn describe(facts: &Facts, calls: &Calls, severity: Severity) -> Finding {
    let row = calls.rows[0];
    let (name, callback) = (name_of(row), row.part().filter(|_| row.callback.is_some()));
    let long_rows = calls.rows.iter().filter(|row| long_calls(row, calls.limit_ns) > 0);
    let cpus: CpuSet = long_rows.clone().filter_map(|row| row.cpu).collect();
    let line = long_rows.filter_map(|row| facts.line(line_of(row)?)).find(|line| line.is_devices());
    let who = match (&callback, row.context, row.irq) {
        (Some(_), ..) => {
            let module = row.module.as_ref().map(|it| format!(" [{it}]")).unwrap_or_default();
            format!("The callback {}{module}, in {name},", row.function.as_deref().unwrap_or("?"))
        }
        (_, Context::Thread, Some(irq)) => format!("The thread of {name} (line {irq})"),
        (_, _, Some(irq)) => format!("The handler {name} (line {irq})"),
        _ => name.to_owned(),
    };
    let place = if cpus.is_empty() { "a CPU".into() } else { cpu_names(&cpus) };
    let (cost, fix) = match row.context {
        Context::Thread => (
            "Tasks below its real-time priority wait that long.",
            "Give the tasks that can't wait a higher priority than this thread.",
        ),
        Context::Softirq => (
            "Every task there waits that long, real-time ones too.",
            "Its driver should do this work in a thread or a work item.",
        ),
        _ if row.irq.is_some() && callback.is_none() => (
            "Interrupts are off meanwhile, so every task, timer and device there waits that long.",
            "Its driver should do this work in a thread; booting with threadirqs forces that.",
        ),
        _ => (
            "Interrupts are off meanwhile, so every task, timer and device there waits that long.",
            "The code that owns it should do this work in a thread or a work item.",
        ),
    };
    let advice = line.map_or(Advice::plain(""), |line| move_lines(facts, &[line], &cpus));
    let option = match row.context {
        Context::Softirq => "softirq",
        Context::Thread => "irq-thread",
        _ => "hardirq",
    };
    let selector = row.irq.map_or_else(|| shell_word(name).into_owned(), |irq| irq.to_string());
    let total = Row::total(calls.rows.iter().copied());
    let median = total
        .and_then(|it| it.p50_ns)
        .map(|ns| format!("; the median is {}", time(ns)))
        .unwrap_or_default();
    let share = facts.share(time_of(calls.rows.iter().copied()));
    let summary = format!("{who} held {place} for up to {} at a time.", time(calls.max_ns));
    Finding::new(FindingKind::SlowHandler, severity, summary)
        .about(
            row.irq.or(line.map(|line| line.irq)),
            callback.and(row.function.as_deref()).unwrap_or(name),
        )
        .on_cpu(cpus.iter().next())
        .cost(cost)
        .shown_by(format!(
            "{} of {} took {} or more{median}.",
            count(calls.long),
            plural(calls.count, "call"),
            time(calls.limit_ns)
        ))
        .shown_by((share >= 0.01).then(|| format!("In all it took {} of a CPU.", percent(share))))
        .shown_by(
            (severity == Severity::Notice)
                .then(|| "So few may be pauses of the machine itself.".to_owned()),
        )
        .advise(advice.then(fix))
        .more(format_args!("trace --{option}={selector} --worst 5 --around 1ms sleep 10"))
        .weight(calls.max_ns)
}

/// The function that had interrupts off: the first that does more than switch them on.
fn holder(delay: &Delay) -> &str {
    let is_helper = |name: &str| {
        ["spin_unlock", "irq_restore", "irq_enable"].iter().any(|it| name.contains(it))
    };
    delay.stack.iter().find(|function| !is_helper(function)).unwrap_or(&delay.name)
}

pub(super) fn irqs_off(facts: &Facts) -> Outcome {
    let waits = facts.waits.as_ref().ok_or(facts.untimed.as_deref().unwrap_or(NEEDS_PROBES))?;
    let long =
        |kind| waits.delays.iter().filter(move |delay| delay.kind == kind && delay.ns >= MS / 2);
    let mut by_holder = BTreeMap::<&str, Vec<&Delay>>::new();
    long(DelayKind::IrqsOff)
        .for_each(|delay| by_holder.entry(holder(delay)).or_default().push(delay));
    let (pauses, pause_ns) = (long(DelayKind::Pause).count(), longest_pause(facts));
    let has_steal = facts.probed.as_ref().is_some_and(|probed| probed.has_steal);
    let found = by_holder.into_iter().filter_map(|(function, delays)| {
        let worst = *delays.iter().max_by_key(|delay| delay.ns)?;
        let recurs = delays.len() >= 3 && delays.len() > pauses && worst.ns >= MS;
        let is_outlier = worst.ns >= 2 * MS && worst.ns / 2 >= pause_ns;
        let is_problem = recurs && (!has_steal || delays.len() >= 10) || is_outlier && (!has_steal || worst.ns >= 2 * SURELY_NO_PAUSE_NS);
        let severity = Severity::of(is_problem, recurs || is_outlier)?;
        let summary = format!("{function} kept interrupts off on CPU {} for up to {}.", worst.cpu, time(worst.ns));
        let stack = Vec::from_iter(worst.stack.iter().take(5).map(String::as_str)).join(" < ");
        let whose = facts.target.as_ref().and_then(|it| it.pids.first());
        let whose = whose.map_or_else(|| format!("-C {}", worst.cpu), |pid| format!("-p {pid}"));
        let finding = Finding::new(FindingKind::IrqsOff, severity, summary)
            .about(None, function)
            .on_cpu(worst.cpu)
            .cost("No timer, device or task on that CPU is served meanwhile, whatever its priority.")
            .shown_by(format!("It held up {} by 500us or more, running in {}.", plural(delays.len(), "wake-up"), worst.name))
            .shown_by((!stack.is_empty()).then(|| format!("The stack: {stack}.")))
            .fix(format!("Update or unload the code that {function} belongs to, or keep {} off the CPUs that can't wait.", worst.name))
            .more(format_args!("late {whose} --worst 3 --duration 10s"));
        Some(finding.weight(worst.ns))
    });
    Ok(found.collect())
}
