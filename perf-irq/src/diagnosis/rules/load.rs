//! CPUs that interrupts fill, and softirqs that are left to ksoftirqd.

use std::collections::BTreeMap;

use super::advice::{move_lines, relieve};
use super::culprits::{layer_advice, layers_in_words, top_owner};
use super::{NEEDS_PROBES, Outcome, unless_partial};
use crate::diagnosis::evidence::{DelayKind, Line, PerCpu, sum};
use crate::diagnosis::facts::{
    Facts, cpu_names, is_net_rx, line_of, name_of, percent, plural, ranked, ratio, some_of,
    time_by_cpu, time_of,
};
use crate::diagnosis::finding::{Advice, Finding, FindingKind, Severity};
use crate::format::escape::shell_word;
use crate::format::number::time;
use crate::{Context, CpuSet, Row};

/// Traffic within one machine, which does no harm, gets to about half.
const FULL: f64 = 0.7;
const HEAVY: f64 = 0.3;

pub(super) fn saturated(facts: &Facts) -> Outcome {
    let shared = beside_the_target(facts);
    let is_told = |it: &Finding| {
        shared.iter().any(|told| told.subject.cpu == it.subject.cpu && told.severity <= it.severity)
    };
    let fullest = fullest(facts).filter(|it| !is_told(it));
    unless_partial(
        shared.into_iter().chain(fullest).collect(),
        !facts.shares.is_empty(),
        "needs proc/stat, or probes",
    )
}

/// `NET_RX for eth0`, or `wifi`.
fn source(row: &Row) -> String {
    match (&row.device, row.callback.and(row.function.as_ref())) {
        (Some(device), _) => format!("{} for {}", name_of(row), device.name),
        (_, Some(function)) => format!("{function} in {}", name_of(row)),
        _ => name_of(row).into(),
    }
}

fn is_mostly_packets(rows: &[&Row]) -> bool {
    time_of(rows.iter().copied().filter(|row| is_net_rx(row))) > time_of(rows.iter().copied()) / 2
}

/// What takes the time of `rows`, for whom, and in which layer.
pub(super) fn breakdown(facts: &Facts, rows: &[&Row]) -> Option<String> {
    let mut sources = ranked(rows.iter().map(|row| (source(row), row.time_ns.unwrap_or(0))));
    let most = sources.first()?.1;
    let is_divided = |name: &str| rows.iter().any(|row| row.is_part() && name_of(row) == name);
    sources.retain(|(_, ns)| *ns >= most / 10);
    let parts = sources.iter().take(3).map(|(name, ns)| {
        format!(
            "{}{name} took {}",
            if is_divided(name) { "the rest of " } else { "" },
            percent(facts.share(*ns))
        )
    });
    let is_among = |other: &Row| {
        rows.iter()
            .any(|row| (row.cpu, row.context, &row.name) == (other.cpu, other.context, &other.name))
    };
    let owner = top_owner(facts, is_among, |row| row.time_ns);
    let sentences = [
        Some(format!("Of a CPU, {}.", some_of(parts, 3))),
        owner.map(|it| format!("{} of that work was for {it}.", percent(it.share))),
        layers_in_words(facts).filter(|_| is_mostly_packets(rows)),
    ];
    Some(Vec::from_iter(sentences.into_iter().flatten()).join(" "))
}

fn fullest(facts: &Facts) -> Option<Finding> {
    let (&cpu, &share) = facts.shares.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let rows = facts.rows_where(|row| row.cpu == Some(cpu) && row.context != Context::Work);
    let takes = |least| {
        if facts.shares_are_probed {
            facts.takes(time_of(rows.iter().copied()), least)
        } else {
            share >= least
        }
    };
    let severity = Severity::of(takes(FULL), takes(HEAVY))?;
    let least = if severity == Severity::Problem { FULL } else { HEAVY };
    let alike: CpuSet = facts
        .shares
        .iter()
        .filter(|(other, it)| **other != cpu && **it >= least)
        .map(|(cpu, _)| *cpu)
        .collect();
    let here = CpuSet::from_iter([cpu]);
    let mut lines: Vec<_> =
        facts.lines.iter().filter(|line| line.is_devices() && line.counts.on(cpu) > 0).collect();
    lines.sort_by_key(|line| std::cmp::Reverse(line.counts.on(cpu)));
    let by_count = lines
        .first()
        .copied()
        .filter(|line| rows.is_empty() && facts.is_busy(line.counts.on(cpu), 1000, 1_000_000));
    let costliest =
        ranked(rows.iter().map(|row| ((line_of(row), name_of(row)), row.time_ns.unwrap_or(0))));
    let (irq, name) = match (costliest.first(), by_count) {
        (Some(((irq, name), _)), _) => (*irq, (*name).to_owned()),
        (_, Some(line)) => (Some(line.irq), line.name()),
        _ => (None, format!("CPU {cpu}")),
    };
    let advice = match by_count {
        Some(line) => move_lines(facts, &[line], &here),
        None if rows.is_empty() => Advice::plain(
            "No line explains it. Run `perf-irq diagnose` as root on that machine, to see what takes the time.",
        ),
        None if is_mostly_packets(&rows) => relieve(facts, &rows, &here).then(layer_advice(facts)),
        None => relieve(facts, &rows, &here),
    };
    let when = if facts.span.since_boot { ", on average since boot" } else { "" };
    let finding = Finding::new(FindingKind::CpuSaturated, severity, format!("Interrupts took {} of CPU {cpu}{when}.", percent(share)))
        .about(irq, name)
        .on_cpu(cpu)
        .cost(format!("Its tasks get what is left, {}. Once it is full, packets and requests wait or are lost.", percent((1.0 - share).max(0.0))))
        .shown_by(breakdown(facts, &rows))
        .shown_by(by_count.map(|line| format!("Its busiest line, {} ({}), fired {}.", line.irq, line.name(), facts.often(line.counts.on(cpu)))))
        .shown_by((!facts.shares_are_probed).then(|| "The share is that of /proc/stat, which a VM that has used up its CPU credits shows too.".to_owned()))
        .shown_by((!alike.is_empty()).then(|| format!("Over {} as well: {}.", percent(least), cpu_names(&alike))))
        .advise(advice)
        .more(format_args!("stat -C {cpu} --by device sleep 5"));
    Some(finding)
}

/// A device's interrupts on the CPU of the task that was asked about, which far less than a full CPU delays.
fn beside_the_target(facts: &Facts) -> Vec<Finding> {
    let cpus = &facts.target_cpus;
    let mut found = Vec::new();
    for device in facts.devices.iter().filter(|_| !cpus.is_empty()) {
        let mut lines = facts.lines_of(&device.lines);
        lines.retain(|line| line.is_devices() && line.counts.within(cpus).total() > 0);
        lines.sort_by_key(|line| std::cmp::Reverse(line.counts.within(cpus).total()));
        let rows = lines.iter().flat_map(|line| facts.rows_of(line.irq)).copied();
        let rows: Vec<_> =
            rows.filter(|row| row.cpu.is_some_and(|cpu| cpus.contains(cpu))).collect();
        found.extend(lines.first().and_then(|_| intruder(facts, &device.label, &lines, &rows)));
    }
    // Packets that RPS or a local sender brings have no line.
    let packets = facts.rows_where(|row| {
        is_net_rx(row) && line_of(row).is_none() && row.cpu.is_some_and(|cpu| cpus.contains(cpu))
    });
    found.extend(intruder(facts, "NET_RX", &[], &packets));
    found
}

fn intruder(facts: &Facts, name: &str, lines: &[&Line], rows: &[&Row]) -> Option<Finding> {
    let (target, cpus) = (facts.target.as_ref()?, &facts.target_cpus);
    let counts = PerCpu::from_iter(lines.iter().flat_map(|line| line.counts.iter())).within(cpus);
    let times = time_by_cpu(rows.iter().copied());
    let (cpu, _) = times.busiest().or(counts.busiest())?;
    let (count, time_ns) = (counts.on(cpu), times.on(cpu));
    let delays = facts.waits.iter().flat_map(|waits| &waits.delays).filter(|delay| {
        let is_its = match delay.irq {
            Some(irq) => lines.iter().any(|line| line.irq == irq),
            None => {
                rows.iter().any(|row| row.context == Context::Softirq && name_of(row) == delay.name)
            }
        };
        delay.kind == DelayKind::Interrupt && delay.ns >= 100_000 && is_its
    });
    let (delayed, longest_ns) = (delays.clone().count(), delays.map(|delay| delay.ns).max());
    let is_felt = facts.takes(time_ns, 0.01) || facts.is_busy(count, 1000, u64::MAX);
    let is_realtime = target.threads.iter().any(|thread| thread.is_realtime);
    // A task's own packets run on its CPU wherever it goes, so without a line only its waits count.
    let is_problem = !lines.is_empty() && (facts.takes(time_ns, 0.1) || is_felt && is_realtime)
        || is_felt && delayed >= 10;
    let severity = Severity::of(is_problem, is_felt && !lines.is_empty())?;
    let advice =
        if lines.is_empty() { relieve(facts, rows, cpus) } else { move_lines(facts, lines, cpus) };
    let roams = target
        .threads
        .iter()
        .filter(|it| it.cpu == cpu)
        .all(|it| it.allowed.len() >= facts.cpus.len());
    let pin =
        if roams && advice.trial.is_some() { "Pin the task too, or it may follow." } else { "" };
    let from = lines.first().map(|line| format!(" (line {})", line.irq)).unwrap_or_default();
    let summary = format!("{name}{from} interrupts CPU {cpu}, where {} runs.", target.name);
    let pid = target.pids.first().copied();
    let finding = Finding::new(FindingKind::CpuSaturated, severity, summary)
        .about(lines.first().map(|line| line.irq), name)
        .on_cpu(cpu)
        .of_process(pid)
        .cost(match time_ns {
            0 => "The task waits for each interrupt, whatever its priority.".into(),
            ns => format!(
                "It took {} of that CPU, and the task waits for it whatever its priority.",
                percent(facts.share(ns))
            ),
        })
        .shown_by((count > 0).then(|| format!("It fired there {}.", facts.often(count))))
        .shown_by(longest_ns.map(|ns| {
            format!(
                "It held up at least {} of the task, by up to {}.",
                plural(delayed, "wake-up"),
                time(ns)
            )
        }))
        .shown_by(breakdown(facts, rows))
        .advise(advice.then(pin))
        .weight(time_ns.max(count));
    Some(match pid {
        Some(pid) => finding.more(format_args!("late -p {pid} --worst 3 --duration 10s")),
        None => finding,
    })
}

pub(super) fn spill(facts: &Facts) -> Outcome {
    if facts.rows.is_empty() {
        return Err(NEEDS_PROBES.into());
    }
    let mut softirqs = BTreeMap::<&str, Vec<&Row>>::new();
    for row in facts.rows_where(|row| row.context == Context::Softirq) {
        softirqs.entry(name_of(row)).or_default().push(row);
    }
    let found = softirqs.into_iter().filter_map(|(name, mut rows)| {
        let spilled_on =
            PerCpu::from_iter(rows.iter().filter_map(|row| row.cpu.zip(row.ksoftirqd_calls)));
        let cpu = spilled_on.busiest().map(|(cpu, _)| cpu);
        rows.retain(|row| row.cpu == cpu);
        let runs = || rows.iter().filter(|row| !row.is_part());
        let spilled = sum(runs().filter_map(|row| row.ksoftirqd_calls));
        let (share, time_ns) = (
            ratio(spilled, sum(runs().filter_map(|row| row.calls))),
            time_of(rows.iter().copied()),
        );
        // Some kernels run every softirq in ksoftirqd, which matters only once it costs something.
        let is_notice = spilled >= 100 && share >= 0.2 && facts.takes(time_ns, 0.05);
        let severity =
            Severity::of(is_notice && share >= 0.5 && facts.takes(time_ns, HEAVY), is_notice)?;
        let place = cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
        let summary = format!("{} of {name} runs{place} were left to ksoftirqd.", percent(share));
        let finding = Finding::new(FindingKind::KsoftirqdSpill, severity, summary)
            .about(None, name)
            .on_cpu(cpu)
            .cost("There they wait their turn with ordinary tasks, which can take milliseconds.")
            .shown_by(breakdown(facts, &rows))
            .advise(relieve(facts, &rows, &cpu.into_iter().collect()))
            .more(format_args!("stat --softirq={} --latency -A sleep 5", shell_word(name)));
        Some(finding.weight(time_ns))
    });
    Ok(found.collect())
}
