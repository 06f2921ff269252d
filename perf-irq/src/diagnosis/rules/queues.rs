//! How a device's queues lie over the CPUs.

use super::advice::{move_lines, spare_cpus, steer};
use super::{NEEDS_LINES, Outcome, lacks, unless_partial};
use crate::CpuSet;
use crate::diagnosis::evidence::{Device, Line, PerCpu};
use crate::diagnosis::facts::{Facts, cpu_names, percent, plural, ranked, ratio};
use crate::diagnosis::finding::{Advice, Finding, FindingKind, Severity};
use crate::format::escape::shell_word;
use crate::namespace::QueueName;

const NEARLY_ALL: f64 = 0.9;
/// From this share of a CPU, a lopsided device does harm.
const COSTLY: f64 = 0.3;

/// A device's traffic.
struct Traffic<'a> {
    device: &'a Device,
    /// The busiest first.
    queues: Vec<&'a Line>,
    counts: PerCpu,
    total: u64,
    /// The CPU that took the most, and how many.
    cpu: u32,
    taken: u64,
}

impl Traffic<'_> {
    /// The share of the busiest queue, with its other half where receiving and sending have a line each.
    fn top_share(&self) -> f64 {
        let number = |line: &Line| line.name().matches(char::is_numeric).collect::<String>();
        let is_paired = self.queues.len() > self.device.queue_count;
        let key = |line: &Line| if is_paired { number(line) } else { line.irq.to_string() };
        let queues = ranked(self.queues.iter().map(|line| (key(line), line.counts.total())));
        ratio(queues.first().map_or(0, |(_, count)| *count), self.total)
    }

    fn is_costly(&self, facts: &Facts) -> Option<bool> {
        facts.shares.get(&self.cpu).filter(|_| !facts.span.since_boot).map(|share| *share >= COSTLY)
    }

    fn finding(
        &self,
        facts: &Facts,
        kind: FindingKind,
        severity: Severity,
        summary: String,
    ) -> Finding {
        let share = facts.shares.get(&self.cpu).filter(|_| !facts.span.since_boot);
        Finding::new(kind, severity, summary)
            .about(Some(self.queues[0].irq), &self.device.label)
            .on_cpu(self.cpu)
            .shown_by(format!("Its queues fired {}.", facts.often(self.total)))
            .shown_by(
                share.map(|it| format!("Interrupts took {} of CPU {}.", percent(*it), self.cpu)),
            )
            .more(format_args!(
                "stat {} --softirq=all -A sleep 5",
                shell_word(&format!("--irq={}", self.device.label))
            ))
            .weight(self.total)
    }
}

fn busy_devices<'a>(facts: &'a Facts) -> impl Iterator<Item = Traffic<'a>> {
    facts.devices.iter().filter_map(|device| {
        let mut queues = facts.lines_of(&device.queues);
        queues.retain(|line| line.is_devices());
        queues.sort_by_key(|line| std::cmp::Reverse(line.counts.total()));
        let counts: PerCpu = queues.iter().flat_map(|line| line.counts.iter()).collect();
        let ((cpu, taken), total) = (counts.busiest()?, counts.total());
        facts.is_busy(total, 1000, 100_000).then_some(Traffic {
            device,
            queues,
            counts,
            total,
            cpu,
            taken,
        })
    })
}

pub(super) fn one_cpu(facts: &Facts) -> Outcome {
    let found = busy_devices(facts).filter_map(|it| {
        let share = ratio(it.taken, it.total);
        if it.device.queue_count < 2 || share < NEARLY_ALL || it.top_share() >= NEARLY_ALL {
            return None;
        }
        let here = CpuSet::from_iter([it.cpu]);
        let has_moved = facts.span.since_boot
            && it.queues.iter().any(|line| !line.cpus.is_empty() && !line.cpus.contains(it.cpu));
        if has_moved || spare_cpus(facts, &here, None).is_empty() {
            return None;
        }
        // Without a cost, it matters if the device, or that CPU, has much of the machine's interrupts.
        let all = facts.device_counts.total();
        let cpus_share = ratio(facts.device_counts.on(it.cpu), all);
        let stands_out = ratio(it.total, all) >= 0.25 || cpus_share >= NEARLY_ALL;
        if facts.span.since_boot && !stands_out && ratio(it.total, all) < 0.01 {
            return None;
        }
        let neighbours = facts
            .lines
            .iter()
            .filter(|line| line.is_devices() && line.counts.on(it.cpu) > it.taken);
        let neighbour = neighbours.max_by_key(|line| line.counts.on(it.cpu));
        let is_problem =
            it.is_costly(facts).unwrap_or(stands_out && facts.is_busy(it.total, 1000, 1_000_000));
        let summary = format!(
            "CPU {} took {} of the interrupts of {}, which has {}.",
            it.cpu,
            percent(share),
            it.device.label,
            plural(it.device.queue_count, "queue")
        );
        let mut advice = move_lines(facts, &it.queues[1..], &here);
        if advice.trial.is_some() && !facts.settings.has_irqbalance {
            advice = advice
                .then("irqbalance, or the driver's own affinity script, does that for all queues.");
        }
        let finding = it
            .finding(
                facts,
                FindingKind::OneCpuForAllQueues,
                Severity::problem_if(is_problem),
                summary,
            )
            .cost("The device can do no more than that one CPU can, however idle the others are.")
            .shown_by(format!(
                "CPU {} has {} of all devices' interrupts.",
                it.cpu,
                percent(cpus_share)
            ))
            .shown_by(
                neighbour.map(|line| {
                    format!("Line {} ({}) sends it more still.", line.irq, line.name())
                }),
            );
        Some(finding.advise(advice))
    });
    unless_partial(found.collect(), !facts.lines.is_empty(), NEEDS_LINES)
}

pub(super) fn one_queue(facts: &Facts) -> Outcome {
    let found = busy_devices(facts).filter_map(|it| {
        let (top, share) = (it.queues[0], it.top_share());
        // A disk's queue is that of the CPU that submits, so one reader rightly keeps one busy.
        let is_disk = top.is_managed || it.device.names.iter().any(|name| facts.counters.requests.contains_key(name));
        let is_numbered = top.handlers.iter().all(|name| QueueName::of(name).is_some());
        let is_enough = facts.is_busy(it.total, 1000, 1_000_000) && facts.cpus.len() > 1;
        if it.device.queue_count < 2 || share < NEARLY_ALL || is_disk || !is_numbered || !is_enough {
            return None;
        }
        let is_problem = facts.shares.get(&it.cpu).is_some_and(|share| *share >= 0.5 && !facts.span.since_boot);
        let summary = format!(
            "One of the {} of {} had {} of its interrupts: {}, on CPU {}.",
            plural(it.device.queue_count, "queue"),
            it.device.label,
            percent(share),
            top.name(),
            it.cpu
        );
        let interface = it.device.names.iter().find(|name| facts.counters.packets.contains_key(*name));
        let rps = interface.map_or(Advice::plain("Or spread them with RPS."), |name| steer(facts, name, &CpuSet::from_iter([it.cpu])));
        let name = shell_word(interface.or(it.device.names.first()).map_or("DEVICE", String::as_str));
        let finding = it
            .finding(facts, FindingKind::OneBusyQueue, Severity::problem_if(is_problem), summary)
            .cost("The NIC can take no more than one CPU can. With a single flow, that is to be expected.")
            .advise(rps.after(format_args!(
                "If there are many flows, RSS does not tell them apart, as in a tunnel: see `ethtool -x {name}` and `ethtool -n {name} rx-flow-hash udp4`."
            )));
        Some(finding)
    });
    unless_partial(found.collect(), !facts.lines.is_empty(), NEEDS_LINES)
}

pub(super) fn remote_node(facts: &Facts) -> Outcome {
    let nodes = &facts.settings.nodes;
    let first = nodes.values().next().ok_or_else(|| lacks("sys/devices/system/node"))?;
    if nodes.values().any(|node| node != first)
        && facts.lines.iter().all(|line| line.node.is_none())
    {
        return Err("no line says which node it is on".into());
    }
    let found = busy_devices(facts).filter_map(|it| {
        let node = it.queues[0].node.filter(|_| !it.queues[0].is_managed)?;
        let remote: CpuSet =
            nodes.iter().filter(|(_, its)| **its != node).map(|(cpu, _)| *cpu).collect();
        let far = it.counts.within(&remote);
        let is_far = |line: &&Line| {
            line.cpus.difference(&remote).is_empty() && line.counts.within(&remote).total() > 0
        };
        let lines: Vec<_> = it.queues.iter().copied().filter(is_far).collect();
        let share = ratio(far.total(), it.total);
        if share < NEARLY_ALL || lines.is_empty() || spare_cpus(facts, &remote, None).is_empty() {
            return None;
        }
        let summary = format!(
            "{} is on NUMA node {node}, but {} of its interrupts went to {}, on another.",
            it.device.label,
            percent(share),
            cpu_names(&far.cpus())
        );
        let severity = Severity::problem_if(it.is_costly(facts) == Some(true));
        let finding = it
            .finding(facts, FindingKind::RemoteNode, severity, summary)
            .cost("Its registers, rings and data all cross the link between the nodes.")
            .advise(
                move_lines(facts, &lines, &remote).then("Move the tasks that use it there too."),
            );
        Some(finding)
    });
    Ok(found.collect())
}
