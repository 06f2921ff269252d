//! Trouble that is not an interrupt, and is often taken for one.

use super::{Outcome, lacks};
use crate::diagnosis::evidence::sum;
use crate::diagnosis::facts::{Facts, long_time, percent, plural, ratio};
use crate::diagnosis::finding::{Finding, FindingKind, Severity};
use crate::format::number::count;

/// Whether the quota of `cgroup` holds for `member`.
fn governs(cgroup: &str, member: &str) -> bool {
    std::path::Path::new(member).starts_with(cgroup)
}

pub(super) fn throttled(facts: &Facts) -> Outcome {
    let quotas = facts.counters.quotas.as_ref().ok_or_else(|| lacks("sys/fs/cgroup"))?;
    let found = quotas.iter().filter_map(|(cgroup, quota)| {
        let is_targets = facts.target.as_ref().map(|target| target.cgroups.iter().any(|it| governs(cgroup, it)));
        let share = ratio(quota.throttled, quota.periods);
        // Holding a batch job to its quota is what a quota is for.
        let is_problem = is_targets == Some(true) && quota.throttled >= 2 && share >= 0.01;
        let severity = Severity::of(is_problem, is_targets.is_none() && quota.throttled >= 3 && share >= 0.1)?;
        let summary = format!("The cgroup {cgroup} ran out of its CPU quota in {} of its periods. That is no interrupt.", percent(share));
        let finding = Finding::new(FindingKind::Throttled, severity, summary)
            .about(None, cgroup)
            .cost("All of its tasks then stand still until the next period, however idle the machine is.")
            .shown_by(format!(
                "Its cpu.stat has {} of {} throttled {}, for {} in all.",
                count(quota.throttled),
                plural(quota.periods, "period"),
                facts.during(),
                long_time(quota.throttled_ns)
            ))
            .fix("Raise or remove its limit (cpu.max, or cpu.cfs_quota_us in cgroup v1), or have it run fewer threads.");
        Some(finding.weight(quota.throttled_ns))
    });
    Ok(found.collect())
}

pub(super) fn steal(facts: &Facts) -> Outcome {
    let times = &facts.counters.times;
    let (stolen, total) =
        (sum(times.values().map(|it| it.steal)), sum(times.values().map(|it| it.total)));
    if stolen == 0 && facts.vectors.is_hyper_v {
        return Err("Hyper-V reports none, so a VM that has used up its CPU credits looks busy in softirqs instead".into());
    }
    let (cpu, worst) =
        times.iter().max_by_key(|(_, time)| time.steal).ok_or_else(|| lacks("proc/stat"))?;
    let (share, worst_share) = (ratio(stolen, total), ratio(worst.steal, worst.total));
    let severity = Severity::of(
        (share >= 0.1 || worst_share >= 0.25) && stolen >= 100,
        worst_share >= 0.05 && stolen >= 30,
    );
    let found = severity.map(|severity| {
        let summary = format!("The hypervisor took {} of the CPUs' time {}. That is no interrupt.", percent(share), facts.during());
        Finding::new(FindingKind::Steal, severity, summary)
            .about(None, "hypervisor")
            .on_cpu(*cpu)
            .cost("Everything on a virtual CPU stands still meanwhile, and handlers seem slow.")
            .shown_by(format!("By /proc/stat, CPU {cpu} lost the most, {}.", percent(worst_share)))
            .fix("Nothing in this machine can help. Give it dedicated CPUs, a less crowded host, or a type that has no CPU credits.")
            .more(format_args!("late -C {cpu} --worst 3 --duration 10s"))
    });
    Ok(found.into_iter().collect())
}

pub(super) fn poor_clock(facts: &Facts) -> Outcome {
    let clock =
        facts.settings.clock.as_deref().ok_or_else(|| lacks("sys/devices/system/clocksource"))?;
    let (severity, cost) = match clock {
        "jiffies" | "refined-jiffies" => (
            Severity::Problem,
            "It moves only at each tick, so no timer or timestamp is finer than that.",
        ),
        "hpet" | "acpi_pm" | "pit" => (
            Severity::Notice,
            "Each reading of the time takes a microsecond or more, in every timer and for every timestamp.",
        ),
        _ => return Ok(Vec::new()),
    };
    let others = &facts.settings.other_clocks;
    let better = ["tsc", "kvm-clock", "arch_sys_counter"]
        .into_iter()
        .find(|it| others.iter().any(|other| other == it));
    let finding = Finding::new(FindingKind::PoorClock, severity, format!("The clock source is {clock}. That is no interrupt, but makes each timer's dearer."))
        .about(None, clock)
        .cost(cost)
        .shown_by(format!("The kernel offers {}.", if others.is_empty() { "no other".into() } else { others.join(", ") }))
        .fix(match better {
            Some(better) => format!("Write {better} to /sys/devices/system/clocksource/clocksource0/current_clocksource, and take any clocksource= off the kernel's command line."),
            None => "The kernel has no better one, or found it unstable. Update the firmware, or give a VM a paravirtual clock.".into(),
        });
    Ok(vec![Finding { more: Some("dmesg | grep -i -e clocksource -e tsc".into()), ..finding }])
}
