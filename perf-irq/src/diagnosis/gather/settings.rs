//! How the machine is set up: its clock, its nodes, its isolated CPUs.

use super::{Depth, Files};
use crate::diagnosis::evidence::{Isolation, Settings};
use crate::{CpuSet, Provenance};

const CLOCKS: &str = "sys/devices/system/clocksource/clocksource0";
const SYSCTLS: [&str; 4] =
    ["netdev_budget", "netdev_budget_usecs", "netdev_max_backlog", "rmem_default"];

pub(super) fn read(files: &Files, depth: Depth) -> Settings {
    let clock = files.text(format!("{CLOCKS}/current_clocksource"));
    let clocks = files.text(format!("{CLOCKS}/available_clocksource")).unwrap_or_default();
    let node = |name: &String| {
        let number: u32 = name.strip_prefix("node")?.parse().ok()?;
        let cpus: CpuSet = files.value(format!("sys/devices/system/node/{name}/cpulist"))?;
        Some(Vec::from_iter(cpus.iter().map(|cpu| (cpu, number))))
    };
    let sysctl =
        |name: &&str| Some((name.to_string(), files.value(format!("proc/sys/net/core/{name}"))?));
    Settings {
        other_clocks: clocks
            .split_whitespace()
            .filter(|it| Some(*it) != clock.as_deref())
            .map(String::from)
            .collect(),
        clock,
        has_irqbalance: has_irqbalance(files, depth),
        nodes: files.names("sys/devices/system/node").iter().filter_map(node).flatten().collect(),
        sysctls: SYSCTLS.iter().filter_map(sysctl).collect(),
        command_line: files.text("proc/cmdline"),
        isolation: isolation(files),
        ..Settings::default()
    }
}

fn has_irqbalance(files: &Files, depth: Depth) -> bool {
    const NAME: &str = "irqbalance";
    if depth == Depth::Quick {
        return files.names("run/irqbalance").iter().any(|name| name.ends_with(".sock"));
    }
    // A sosreport has the output of ps.
    let listing = files.text("ps").filter(|_| !files.is_host()).unwrap_or_default();
    listing.split_whitespace().any(|word| word.rsplit('/').next() == Some(NAME))
        || crate::namespace::is_irqbalance_running(&files.path(""))
}

/// `None` if neither the kernel's lists nor its command line are there.
pub(in crate::diagnosis) fn isolation(files: &Files) -> Option<Isolation> {
    let command_line = files.text("proc/cmdline");
    let flagged = |option: &str| {
        let words = command_line.as_ref()?.split_whitespace().take_while(|word| *word != "--");
        let value = words.filter_map(|word| word.strip_prefix(option)).last().unwrap_or_default();
        let items = value.split(',').filter(|item| item.starts_with(|c: char| c.is_ascii_digit()));
        Vec::from_iter(items).join(",").parse::<CpuSet>().ok()
    };
    // The kernel writes `(null)` for a list that was never given.
    let listed = |name: &str| {
        Some(files.text(format!("sys/devices/system/cpu/{name}"))?.parse().unwrap_or_default())
    };
    let booted: CpuSet = listed("isolated").or_else(|| flagged("isolcpus="))?;
    let by_cpusets: CpuSet = files.value("sys/fs/cgroup/cpuset.cpus.isolated").unwrap_or_default();
    let nohz_full =
        listed("nohz_full").or_else(|| flagged("nohz_full=").filter(|_| !files.is_host()));
    let mask = |file| files.text(file).and_then(|text| mask(&text)).unwrap_or_default();
    Some(Isolation {
        domain: booted.iter().chain(by_cpusets.iter()).collect(),
        nohz_full: nohz_full.unwrap_or_default(),
        workqueues: mask("sys/devices/virtual/workqueue/cpumask"),
        new_lines: mask("proc/irq/default_smp_affinity"),
    })
}

/// A mask such as `ff,00000001`.
fn mask(text: &str) -> Option<CpuSet> {
    const MOST_DIGITS: usize = 1 << 14;
    let digits = text.chars().rev().filter(|c| *c != ',').take(MOST_DIGITS).map(|c| c.to_digit(16));
    let digits: Vec<_> = digits.collect::<Option<_>>()?;
    Some(
        (0..4 * digits.len() as u32)
            .filter(|cpu| digits[*cpu as usize / 4] >> (cpu % 4) & 1 != 0)
            .collect(),
    )
}

/// The machine that a copy is of.
pub(super) fn origin(files: &Files) -> Provenance {
    let version =
        files.text("proc/version").and_then(|it| Some(it.split_whitespace().nth(2)?.to_owned()));
    Provenance {
        host: files.text("proc/sys/kernel/hostname").or_else(|| files.text("hostname")),
        kernel: files.text("proc/sys/kernel/osrelease").or(version),
        ..Provenance::here()
    }
}
