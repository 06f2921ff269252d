//! Timers, TLB shootdowns and IPIs at rates that no tick, wake-up or I/O explains.

use super::culprits::{Culprit, top_callback, top_owner, top_sender};
use super::{Outcome, unless_partial};
use crate::diagnosis::evidence::{PerCpu, is_ipi, is_timer, sum};
use crate::diagnosis::facts::{Facts, name_of, percent, ratio, time_of};
use crate::diagnosis::finding::{Finding, FindingKind, Severity};
use crate::{Callback, Context, Row};

/// Timers on one CPU, each second. With the way in and out, a flood is some percent of it.
const TIMER_FLOOD: u64 = 10_000;
const MANY_TIMERS: u64 = 4000;
/// IPIs to one CPU, each second. Their sender waits too, in a VM for up to 100 us each.
const IPI_FLOOD: u64 = 4000;
const MANY_IPIS: u64 = 2000;
/// Parts of the names of the remote calls that wake tasks, finish I/O, or have a rule of their own.
const USEFUL: [&str; 6] = ["ttwu", "nohz_csd", "rps_trigger", "trigger_rx", "blk_mq", "flush_tlb"];
/// The timers with which the network paces packets and defers interrupts.
const PACING: [&str; 3] = ["qdisc_watchdog", "tcp_pace_kick", "napi_watchdog"];
const UNCOUNTED: &str = "the copy of /proc/interrupts lacks their rows";

pub(in crate::diagnosis) fn is_timers(row: &Row) -> bool {
    match (row.context, name_of(row)) {
        (Context::Vector, name) => matches!(name, "LOC" | "HVS"),
        (Context::Softirq, name) => matches!(name, "HRTIMER" | "TIMER"),
        (Context::Hardirq, name) => is_timer(name),
        _ => false,
    }
}

pub(in crate::diagnosis) fn is_ipis(row: &Row) -> bool {
    let name = name_of(row);
    matches!(row.context, Context::Vector | Context::Hardirq)
        && (matches!(name, "CAL" | "RES") || is_ipi(name))
}

/// Older kernels don't trace an IPI's sender, and then the closer look may know it.
fn sender(facts: &Facts, rows: &[&Row], cpu: u32) -> Option<Culprit> {
    top_sender(rows)
        .or_else(|| top_owner(facts, |row| is_ipis(row) && row.cpu == Some(cpu), |row| row.calls))
}

fn cost(facts: &Facts, rows: &[&Row]) -> String {
    match time_of(rows.iter().copied()) {
        0 => "Each stops what that CPU is running, for a microsecond or more.".into(),
        ns => format!(
            "{} of that CPU, and the way in and out of each interrupt on top.",
            percent(facts.share(ns))
        ),
    }
}

fn blame(finding: Finding, culprit: Option<&Culprit>, verb: &str, otherwise: &str) -> Finding {
    finding
        .about(None, culprit.map_or(otherwise, |it| &it.comm))
        .of_process(culprit.and_then(|it| it.pid))
        .shown_by(culprit.map(|it| format!("{it} {verb} {} of them.", percent(it.share))))
}

fn name(culprit: Option<&Culprit>) -> String {
    culprit.map_or("the process behind them".into(), Culprit::to_string)
}

pub(super) fn timers(facts: &Facts) -> Outcome {
    let interrupts = facts.vectors.timer.as_ref().ok_or(UNCOUNTED)?;
    facts.rate(0).ok_or_else(|| facts.lacks_rates())?;
    // One interrupt can run many timers.
    let is_expiry = |row: &Row| matches!(row.callback, Some(Callback::Hrtimer | Callback::Timer));
    let expiries: PerCpu =
        facts.rows_where(is_expiry).iter().filter_map(|row| row.cpu.zip(row.calls)).collect();
    let busiest = [interrupts, &expiries]
        .into_iter()
        .filter_map(PerCpu::busiest)
        .max_by_key(|(_, count)| *count);
    let found = busiest.and_then(|(cpu, count)| {
        let rows = facts.rows_where(|row| is_timers(row) && row.cpu == Some(cpu));
        let (time_ns, callback) = (time_of(rows.iter().copied()), top_callback(&rows));
        let is_fast = |rate| facts.is_busy(count, rate, 0);
        let is_flood = is_fast(TIMER_FLOOD) && (rows.is_empty() || facts.takes(time_ns, 0.01))
            || is_fast(MANY_TIMERS) && facts.takes(time_ns, 0.05);
        let is_pacing = callback.is_some_and(|(function, _)| PACING.contains(&function));
        let severity = Severity::of(is_flood && !is_pacing, is_fast(MANY_TIMERS))?;
        let culprit =
            top_owner(facts, |row| is_timers(row) && row.cpu == Some(cpu), |row| row.calls);
        let fix = match callback {
            _ if is_pacing => "These pace the network's packets, and go with its load.".into(),
            Some((function, _))
                if culprit.is_none()
                    && !["hrtimer_wakeup", "timerfd_tmrproc", "posix_timer_fn", "it_real_fn"]
                        .contains(&function) =>
            {
                format!("Have the code that {function} belongs to use a longer period.")
            }
            _ => format!(
                "Have {} sleep for longer, or wait for an event in place of polling.",
                name(culprit.as_ref())
            ),
        };
        let finding = Finding::new(
            FindingKind::TimerFlood,
            severity,
            format!("Timers expired on CPU {cpu} {}.", facts.often(count)),
        )
        .on_cpu(cpu)
        .cost(cost(facts, &rows))
        .shown_by(format!(
            "Its timer interrupted it {}; the tick accounts for 1,000 a second at most.",
            facts.often(interrupts.on(cpu))
        ))
        .shown_by(callback.map(|(function, share)| {
            format!("{} of the callbacks were {function}.", percent(share))
        }))
        .fix(fix)
        .more(format_args!("stat -C {cpu} --by owner,callback sleep 5"));
        Some(blame(
            finding,
            culprit.as_ref(),
            "armed",
            callback.map_or("timer", |(function, _)| function),
        ))
    });
    Ok(found.into_iter().collect())
}

pub(super) fn shootdowns(facts: &Facts) -> Outcome {
    let Some(counts) = &facts.vectors.tlb else {
        return Err(
            if facts.vectors.ipis.is_some() { "only x86 counts them" } else { UNCOUNTED }.into()
        );
    };
    let found = counts.busiest().and_then(|(cpu, count)| {
        let ticks = facts.vectors.timer.as_ref().map_or(u64::MAX, |timer| timer.on(cpu).max(10_000_000));
        let severity = Severity::of(facts.is_busy(count, IPI_FLOOD, u64::MAX), facts.is_busy(count, MANY_IPIS, ticks))?;
        let rows = facts.rows_where(|row| is_ipis(row) && name_of(row) != "RES" && row.cpu == Some(cpu));
        let culprit = sender(facts, &rows, cpu);
        let summary = format!("CPU {cpu} was told to flush its TLB {}.", facts.often(count));
        let finding = Finding::new(FindingKind::TlbShootdowns, severity, summary)
            .on_cpu(cpu)
            .cost(format!("{} The sender waits for each.", cost(facts, &rows)))
            .shown_by(format!("On all CPUs together it was {}.", facts.often(counts.total())))
            .fix(format!(
                "Have {} unmap, protect or give back memory less often, as by tuning its allocator, or run its threads on fewer CPUs.",
                name(culprit.as_ref())
            ))
            .more("stat --hardirq=CAL --by cause sleep 5");
        Some(blame(finding, culprit.as_ref(), "sent", "TLB"))
    });
    unless_partial(found.into_iter().collect(), facts.rate(0).is_some(), facts.lacks_rates())
}

pub(super) fn ipis(facts: &Facts) -> Outcome {
    let counts = facts.vectors.ipis.as_ref().ok_or(UNCOUNTED)?;
    facts.rate(0).ok_or_else(|| facts.lacks_rates())?;
    // A wake-up, a disk's completion and a steered packet can each take an IPI, and are work.
    let counters = &facts.counters;
    let steered = counters.softnet.values().map(|softnet| softnet.steered);
    let explained = sum(counters
        .switches
        .into_iter()
        .chain(counters.requests.values().copied())
        .chain(steered));
    let found = counts.busiest().and_then(|(cpu, count)| {
        let rows = facts.rows_where(|row| is_ipis(row) && row.cpu == Some(cpu));
        // Newer kernels say what each call ran, which is more exact.
        let calls = rows.iter().filter(|row| row.callback == Some(Callback::RemoteCall));
        let is_useful = |row: &Row| USEFUL.iter().any(|it| row.function.as_deref().is_none_or(|name| name.contains(it)));
        let others = calls.map(|row| if is_useful(row) { 0 } else { row.calls.unwrap_or(0) });
        let by_callbacks = others.reduce(u64::saturating_add);
        let beyond = by_callbacks.unwrap_or(count.min(counts.total().saturating_sub(explained)));
        let flood = if counters.switches.is_some() { IPI_FLOOD } else { 25 * IPI_FLOOD };
        let severity = Severity::of(facts.is_busy(beyond, flood, 0), facts.is_busy(beyond, flood / 2, 0))?;
        let (culprit, callback) = (sender(facts, &rows, cpu), top_callback(&rows));
        let summary = format!("Other CPUs interrupted CPU {cpu} {}.", facts.often(count));
        let finding = Finding::new(FindingKind::IpiFlood, severity, summary)
            .on_cpu(cpu)
            .cost(cost(facts, &rows))
            .shown_by(match counters.switches {
                Some(_) => format!("At least {} of them served no wake-up, disk or RPS.", percent(ratio(beyond, count).min(1.0))),
                None => "Without proc/stat, it is not known how many of them woke a task.".into(),
            })
            .shown_by(callback.map(|(function, share)| format!("{} of the remote calls ran {function}.", percent(share))))
            .fix(format!(
                "Have {} make fewer calls that reach other CPUs, such as membarrier() or reads of their counters and MSRs.",
                name(culprit.as_ref())
            ))
            .more(format_args!("stat -C {cpu} --by cause,callback sleep 5"));
        Some(blame(finding, culprit.as_ref(), "sent", callback.map_or("IPI", |(function, _)| function)))
    });
    Ok(found.into_iter().collect())
}
