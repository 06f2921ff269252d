//! Where interrupts can go on this machine, and the commands that try it.

use crate::diagnosis::evidence::Line;
use crate::diagnosis::facts::{Facts, cpu_names, is_net_rx, line_of, ranked, some_of};
use crate::diagnosis::finding::Advice;
use crate::format::escape::shell_word;
use crate::{CpuSet, Row};

/// A command moves no more lines than this, so that it stays readable.
const MOST_MOVES: usize = 8;
const IRQBALANCE: &str =
    "irqbalance is running, and would undo that within seconds: stop it, or ban the line in it.";

pub(super) fn with_trial(
    facts: &Facts,
    text: String,
    settings: impl IntoIterator<Item = String>,
) -> Advice {
    let settings: Vec<_> = settings.into_iter().map(|it| shell_word(&it).into_owned()).collect();
    let pid = facts.target.as_ref().and_then(|target| target.pids.first());
    let judged_by = pid.map(|pid| format!(" -p {pid} --duration 1s")).unwrap_or_default();
    Advice { text, trial: Some(format!("perf-irq try {}{judged_by} --", settings.join(" "))) }
}

/// The CPUs that could take more interrupts: those of `node` first, then the least loaded.
pub(super) fn spare_cpus(facts: &Facts, avoid: &CpuSet, node: Option<u32>) -> Vec<u32> {
    let mut cpus = facts.cpus.clone();
    cpus.retain(|cpu| {
        [avoid, &facts.audited, &facts.target_cpus].iter().all(|it| !it.contains(*cpu))
    });
    cpus.sort_by_key(|cpu| {
        let is_remote = node.is_some() && facts.settings.nodes.get(cpu).copied() != node;
        // Shares that differ by less than a twentieth are alike.
        let load = facts.shares.get(cpu).map_or(0, |share| (share * 20.0) as u64);
        (is_remote, load, facts.device_counts.on(*cpu))
    });
    cpus
}

/// Moves `lines`, the busiest first, each to a CPU outside `avoid`.
pub(super) fn move_lines(facts: &Facts, lines: &[&Line], avoid: &CpuSet) -> Advice {
    let movable: Vec<_> = lines.iter().filter(|line| !line.is_managed).collect();
    let Some(first) = movable.first() else {
        return Advice::plain(
            "The kernel manages this device's affinity, and refuses any other. A queue interrupts the \
             CPUs that submit to it, so run the I/O elsewhere.",
        );
    };
    let spare = spare_cpus(facts, avoid, first.node);
    if spare.is_empty() {
        return Advice::plain("There is no other CPU that could take it.");
    }
    let mut moves: Vec<_> =
        movable.iter().map(|line| line.irq).zip(spare.iter().copied().cycle()).collect();
    let listed = moves.len().min(MOST_MOVES);
    moves[..listed].sort_unstable();
    let lines = some_of(moves.iter().map(|(irq, _)| irq.to_string()), MOST_MOVES);
    let cpus = cpu_names(&moves.iter().map(|(_, cpu)| *cpu).collect());
    let text = match moves[..] {
        [(irq, cpu)] => {
            format!("Move line {irq} to CPU {cpu}, in /proc/irq/{irq}/smp_affinity_list.")
        }
        _ => format!("Move lines {lines} to {cpus}, in /proc/irq/LINE/smp_affinity_list."),
    };
    let settings = moves.iter().take(MOST_MOVES).map(|(irq, cpu)| format!("irq/{irq}/cpus={cpu}"));
    let advice = with_trial(facts, text, settings);
    if facts.settings.has_irqbalance { advice.then(IRQBALANCE) } else { advice }
}

/// Has RPS hand an interface's packets to CPUs outside `avoid`.
pub(super) fn steer(facts: &Facts, interface: &str, avoid: &CpuSet) -> Advice {
    let node = avoid.iter().next().and_then(|cpu| facts.settings.nodes.get(&cpu).copied());
    let cpus: CpuSet = spare_cpus(facts, avoid, node).into_iter().take(4).collect();
    if cpus.is_empty() {
        return Advice::plain(
            "There is no other CPU that could take the packets, so have fewer sent.",
        );
    }
    let text = format!(
        "Have RPS hand the packets of {interface} to {}. It spreads flows, and can't split a single one.",
        cpu_names(&cpus)
    );
    with_trial(facts, text, [format!("net/{interface}/rps={cpus}")])
}

/// How to take the costliest of `rows` off `cpus`.
pub(super) fn relieve(facts: &Facts, rows: &[&Row], cpus: &CpuSet) -> Advice {
    let time = |row: &Row| row.time_ns.unwrap_or(0);
    let device_line =
        |row: &Row| line_of(row).filter(|irq| facts.line(*irq).is_some_and(Line::is_devices));
    let by_line = ranked(rows.iter().map(|row| (device_line(row), time(row))));
    let packets = rows.iter().filter(|row| is_net_rx(row));
    let interface = ranked(packets.filter_map(|row| Some((row.device.as_ref()?, time(row)))));
    let interface = interface.first().map(|(device, _)| *device);
    let lines = facts.lines_of(&Vec::from_iter(by_line.iter().filter_map(|(irq, _)| *irq)));
    match (by_line.first(), interface) {
        (Some((Some(_), most)), _) => {
            let is_heavy = |line: &&Line| {
                by_line.iter().any(|(irq, ns)| *irq == Some(line.irq) && *ns >= most / 4)
            };
            let heavy: Vec<_> = lines.into_iter().filter(is_heavy).collect();
            match (&heavy[..], interface) {
                _ if !cpus.intersection(&facts.target_cpus).is_empty() => {
                    move_lines(facts, &heavy, cpus)
                }
                ([_, others @ ..], _) if !others.is_empty() => move_lines(facts, others, cpus),
                // Moving the only line would fill another CPU instead.
                (_, Some(device)) if device.netns.is_none() => steer(facts, &device.name, cpus),
                _ => move_lines(facts, &heavy, cpus),
            }
        }
        (_, Some(device)) if device.name == "lo" => Advice::plain(
            "This is loopback traffic, which runs on the CPU of its sender. Send fewer and larger packets, or move the sender.",
        ),
        (_, Some(device)) if device.netns.is_none() => steer(facts, &device.name, cpus),
        (_, Some(device)) => {
            let Advice { text, .. } = steer(facts, &device.name, cpus);
            Advice::plain(text).then(format_args!(
                "It is in the network namespace {}.",
                device.netns_name.clone().unwrap_or_else(|| device.netns.unwrap_or(0).to_string())
            ))
        }
        _ => Advice::plain("Find what sets this work off, and spread it or do less of it."),
    }
}

/// Raises a sysctl of `net.core` by `factor`, from its value here or else from `usual`.
pub(super) fn raise(facts: &Facts, name: &str, usual: u64, factor: u64) -> (String, String) {
    let now = facts.settings.sysctls.get(name);
    let wanted = now.unwrap_or(&usual).saturating_mul(factor).clamp(usual, i32::MAX as u64);
    let from = now.map(|now| format!(" from {now}")).unwrap_or_default();
    (format!("net.core.{name}{from} to {wanted}"), format!("sysctl/net.core.{name}={wanted}"))
}
