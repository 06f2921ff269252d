//! The sums and look-ups that several rules need, worked out once.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;

use super::evidence::{Device, Evidence, Line, PerCpu, sum};
use crate::format::number;
use crate::{Context, CpuSet, Row};

/// A shorter run counts as this long, so that a moment's burst is not taken for a share.
const LEAST_RUN_NS: f64 = 250e6;
/// /proc/stat samples at ticks, so a share takes this many hundredths of a second.
const LEAST_TICKS: u64 = 50;

pub(super) struct Facts<'a> {
    evidence: &'a Evidence,
    /// The rows that have times.
    pub rows: Vec<&'a Row>,
    /// The isolated CPUs, and those that the user asked about.
    pub audited: CpuSet,
    /// Where the target's threads ran.
    pub target_cpus: CpuSet,
    /// The interrupts of all devices.
    pub device_counts: PerCpu,
    /// The share of each CPU that interrupts took, where that is known.
    pub shares: BTreeMap<u32, f64>,
    /// Whether those are the probes', and not /proc/stat's.
    pub shares_are_probed: bool,
    /// The rows that have packets or requests.
    served: Vec<&'a Row>,
    lines_by_irq: HashMap<u32, &'a Line>,
    devices_by_irq: HashMap<u32, &'a Device>,
    rows_by_irq: HashMap<u32, Vec<&'a Row>>,
}

impl Deref for Facts<'_> {
    type Target = Evidence;

    fn deref(&self) -> &Evidence {
        self.evidence
    }
}

impl<'a> Facts<'a> {
    pub fn new(evidence: &'a Evidence) -> Self {
        let rows = evidence.probed.iter().flat_map(|probed| &probed.rows);
        let rows: Vec<_> = rows.filter(|row| row.time_ns.is_some()).collect();
        let mut rows_by_irq = HashMap::<u32, Vec<_>>::new();
        for row in &rows {
            line_of(row).inspect(|irq| rows_by_irq.entry(*irq).or_default().push(*row));
        }
        let isolated =
            evidence.settings.isolation.iter().flat_map(|it| Vec::from_iter(it.cpus().iter()));
        let audited: CpuSet = isolated.chain(evidence.settings.chosen.iter()).collect();
        let threads = evidence.target.iter().flat_map(|target| &target.threads);
        // A process has idle helpers beside the threads that matter.
        let has_realtime = threads.clone().any(|it| it.is_realtime);
        let any_ran = threads.clone().any(|it| it.has_run());
        let threads = threads
            .filter(|it| if has_realtime { it.is_realtime } else { it.has_run() || !any_ran });
        let of_devices = evidence.lines.iter().filter(|line| line.is_devices());
        let lines_of = |device: &'a Device| device.lines.iter().map(move |irq| (*irq, device));
        let mut facts = Self {
            evidence,
            audited: audited.intersection(&evidence.cpus.iter().copied().collect()),
            target_cpus: threads.map(|thread| thread.cpu).collect(),
            device_counts: of_devices.flat_map(|line| line.counts.iter()).collect(),
            served: rows.iter().copied().filter(|row| row.work.is_some()).collect(),
            shares: BTreeMap::new(),
            shares_are_probed: rows.iter().any(|row| row.cpu.is_some()),
            lines_by_irq: evidence.lines.iter().map(|line| (line.irq, line)).collect(),
            devices_by_irq: evidence.devices.iter().flat_map(lines_of).collect(),
            rows,
            rows_by_irq,
        };
        facts.shares = facts.cpu_shares();
        facts
    }

    fn cpu_shares(&self) -> BTreeMap<u32, f64> {
        if self.shares_are_probed {
            // Work items are ordinary tasks, and most have nothing to do with an interrupt.
            let times =
                time_by_cpu(self.rows.iter().copied().filter(|it| it.context != Context::Work));
            return self.cpus.iter().map(|cpu| (*cpu, self.share(times.on(*cpu)))).collect();
        }
        let times = self.counters.times.iter().filter(|(_, time)| time.total >= LEAST_TICKS);
        times.map(|(cpu, time)| (*cpu, ratio(time.interrupts, time.total))).collect()
    }

    pub fn line(&self, irq: u32) -> Option<&'a Line> {
        self.lines_by_irq.get(&irq).copied()
    }

    pub fn lines_of(&self, irqs: &[u32]) -> Vec<&'a Line> {
        irqs.iter().filter_map(|irq| self.line(*irq)).collect()
    }

    pub fn device_of(&self, irq: u32) -> Option<&'a Device> {
        self.devices_by_irq.get(&irq).copied()
    }

    /// The rows of a line's handlers and threads, and of all that they set off.
    pub fn rows_of(&self, irq: u32) -> &[&'a Row] {
        self.rows_by_irq.get(&irq).map_or(&[], Vec::as_slice)
    }

    /// The rows that are `wanted`.
    pub fn rows_where(&self, wanted: impl Fn(&Row) -> bool) -> Vec<&'a Row> {
        self.rows.iter().copied().filter(|row| wanted(row)).collect()
    }

    /// The packets and requests of a device, if it is a NIC or has disks.
    pub fn io_of(&self, device: &Device) -> Option<u64> {
        let of = |name| self.counters.packets.get(name).or(self.counters.requests.get(name));
        let counted = device.names.iter().filter_map(of).copied().reduce(u64::saturating_add);
        // The probes also see a device whose driver counts nothing, or that is in another namespace.
        let is_its = |row: &Row| {
            line_of(row).is_some_and(|irq| device.lines.contains(&irq))
                || row.device.as_ref().is_some_and(|it| device.names.contains(&it.name))
        };
        let served = self.served.iter().filter(|row| is_its(row)).filter_map(|row| row.work);
        counted.max(served.map(|work| work.count).reduce(u64::saturating_add))
    }

    /// How often a second, if the counts are of a known stretch of time.
    pub fn rate(&self, count: u64) -> Option<f64> {
        let ns = self.span.ns.filter(|ns| *ns > 0 && !self.span.since_boot)?;
        Some(count as f64 * 1e9 / ns as f64)
    }

    /// Whether it came `each_second`, and for long enough to tell. Without rates, it takes `in_all`.
    pub fn is_busy(&self, count: u64, each_second: u64, in_all: u64) -> bool {
        match self.rate(count) {
            Some(rate) => rate >= each_second as f64 && count >= each_second.min(1000),
            None => count >= in_all,
        }
    }

    /// The share of one CPU that this much of the probes' time is.
    pub fn share(&self, time_ns: u64) -> f64 {
        let elapsed_ns = self.probed.as_ref().map_or(0, |probed| probed.elapsed_ns);
        ratio(time_ns, elapsed_ns)
    }

    /// Whether this much of the probes' time is at least `share` of a CPU, and no chance.
    pub fn takes(&self, time_ns: u64, share: f64) -> bool {
        self.share(time_ns) >= share && time_ns as f64 >= LEAST_RUN_NS * share
    }

    /// `12,300 times a second`, or a count that says what it covers.
    pub fn often(&self, count: u64) -> String {
        match self.rate(count).filter(|rate| *rate >= 10.0) {
            Some(rate) => format!("{} times a second", rounded(rate)),
            None if count == 1 => format!("once {}", self.during()),
            None => format!("{} times {}", number::count(count), self.during()),
        }
    }

    /// `in 10.0s`, or `since boot`.
    pub fn during(&self) -> String {
        match (self.span.since_boot, self.span.ns) {
            (true, Some(ns)) => format!("since boot, {} ago", long_time(ns)),
            (true, None) => "since boot".into(),
            (false, Some(ns)) => format!("in {}", long_time(ns)),
            (false, None) => "between the two copies".into(),
        }
    }

    /// Why there are no rates.
    pub fn lacks_rates(&self) -> String {
        match self.span.since_boot {
            true => "needs rates, which an earlier copy gives (--before)".into(),
            false => {
                "needs the time between the copies (proc/uptime in both, or --duration)".into()
            }
        }
    }
}

/// The line that a row's time is owed to.
pub(super) fn line_of(row: &Row) -> Option<u32> {
    row.irq.or(row.cause.as_ref().and_then(|cause| cause.irq))
}

pub(super) fn is_net_rx(row: &Row) -> bool {
    row.context == Context::Napi || row.context == Context::Softirq && name_of(row) == "NET_RX"
}

pub(super) fn name_of(row: &Row) -> &str {
    row.name.as_deref().unwrap_or("?")
}

pub(super) fn time_of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> u64 {
    sum(rows.into_iter().filter_map(|row| row.time_ns))
}

pub(super) fn time_by_cpu<'a>(rows: impl IntoIterator<Item = &'a Row>) -> PerCpu {
    rows.into_iter().filter_map(|row| row.cpu.zip(row.time_ns)).collect()
}

/// Adds up the amounts of each key, and puts the greatest first.
pub fn ranked<K: Ord>(amounts: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = BTreeMap::<K, u64>::new();
    for (key, amount) in amounts {
        let total = sums.entry(key).or_default();
        *total = total.saturating_add(amount);
    }
    let mut all: Vec<_> = sums.into_iter().filter(|(_, total)| *total > 0).collect();
    all.sort_by_key(|(_, total)| std::cmp::Reverse(*total));
    all
}

pub(super) fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// `41%`, `2.5%` or `under 0.1%`.
pub(super) fn percent(share: f64) -> String {
    match share * 100.0 {
        ..0.095 => "under 0.1%".into(),
        small @ ..9.95 => format!("{small:.1}%"),
        large => format!("{large:.0}%"),
    }
}

/// Three digits: `12,300`.
pub(super) fn rounded(value: f64) -> String {
    let step = 10f64.powf((value.max(1.0).log10().floor() - 2.0).max(0.0));
    number::count(((value / step).round() * step) as u64)
}

/// `10.0s`, `13.5 hours` or `41.0 days`.
pub(super) fn long_time(ns: u64) -> String {
    match ns as f64 / 3600e9 {
        ..0.25 => number::time(ns),
        hours @ ..48.0 => format!("{hours:.1} hours"),
        hours => format!("{:.1} days", hours / 24.0),
    }
}

/// `1 queue` or `8 queues`.
pub(super) fn plural(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", number::count(count), if count == 1 { "" } else { "s" })
}

/// `CPU 3` or `CPUs 2-5`. A long list is only counted.
pub(super) fn cpu_names(cpus: &CpuSet) -> String {
    match cpus.to_string() {
        list if list.len() > 30 => plural(cpus.len(), "CPU"),
        list => format!("CPU{} {list}", if cpus.len() == 1 { "" } else { "s" }),
    }
}

/// `a, b, c and 4 more`.
pub(super) fn some_of(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = Vec::from_iter(items.by_ref().take(most)).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
