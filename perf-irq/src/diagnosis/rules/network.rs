//! Packets that are dropped or left waiting on their way in.

use super::advice::{raise, with_trial};
use super::load::breakdown;
use super::{Outcome, lacks};
use crate::diagnosis::evidence::{Intake, PerCpu, Socket, Softnet, sum};
use crate::diagnosis::facts::{
    Facts, cpu_names, is_net_rx, percent, plural, ranked, ratio, some_of,
};
use crate::diagnosis::finding::{Advice, Finding, FindingKind, Severity};
use crate::format::escape::shell_word;
use crate::format::number::count;

const SOFTNET: &str = "proc/net/softnet_stat";

/// A burst can overflow any buffer, so a few drops are only a notice.
fn severity(facts: &Facts, Intake { taken, dropped }: Intake) -> Option<Severity> {
    let share = ratio(dropped, taken.saturating_add(dropped));
    match facts.span.since_boot {
        true => Severity::of(dropped >= 1000 && share >= 0.01, dropped >= 1000 && share >= 0.0001),
        false => Severity::of(
            dropped >= 100 && (share >= 0.001 || facts.is_busy(dropped, 100, u64::MAX)),
            dropped >= 10,
        ),
    }
}

fn lost(Intake { taken, dropped }: Intake) -> String {
    format!("{} of the packets were lost.", percent(ratio(dropped, taken.saturating_add(dropped))))
}

fn column(facts: &Facts, of: fn(&Softnet) -> u64) -> PerCpu {
    facts.counters.softnet.iter().map(|(cpu, softnet)| (*cpu, of(softnet))).collect()
}

fn load(facts: &Facts, cpu: Option<u32>) -> Option<String> {
    let rows = facts
        .rows_where(|row| is_net_rx(row) && (cpu.is_none() || row.cpu.is_none() || row.cpu == cpu));
    breakdown(facts, &rows)
}

pub(super) fn backlog_drops(facts: &Facts) -> Outcome {
    if facts.counters.softnet.is_empty() {
        return Err(lacks(SOFTNET));
    }
    let drops = column(facts, |it| it.dropped);
    let intake = Intake { taken: column(facts, |it| it.processed).total(), dropped: drops.total() };
    let found = drops.busiest().zip(severity(facts, intake)).map(|((cpu, _), severity)| {
        let summary = format!("The backlog of {} was full, and dropped {} {}.", cpu_names(&drops.cpus()), plural(intake.dropped, "packet"), facts.during());
        let (change, setting) = raise(facts, "netdev_max_backlog", 1000, 4);
        let fix = format!("For bursts, raise {change}. If that CPU is full, spread the packets over more with RPS.");
        Finding::new(FindingKind::BacklogDrops, severity, summary)
            .about(None, "backlog")
            .on_cpu(cpu)
            .cost(lost(intake))
            .shown_by(format!("/proc/net/softnet_stat has {} dropped and {} processed.", count(intake.dropped), count(intake.taken)))
            .shown_by(load(facts, Some(cpu)))
            .advise(with_trial(facts, fix, [setting]))
            .more("stat --softirq=NET_RX --by device,cpu sleep 5")
    });
    Ok(found.into_iter().collect())
}

pub(super) fn receive_drops(facts: &Facts) -> Outcome {
    let counters = &facts.counters;
    if counters.nics.is_empty() && counters.udp.is_empty() {
        return Err(lacks("proc/net/dev or proc/net/snmp"));
    }
    let of_nics = counters.nics.iter().filter_map(|(name, intake)| {
        let summary = format!("{name} had no room in its ring for {} {}.", plural(intake.dropped, "packet"), facts.during());
        let finding = Finding::new(FindingKind::ReceiveDrops, severity(facts, *intake)?, summary)
            .about(None, name)
            .cost(lost(*intake))
            .shown_by(format!("It counts {} missed and {} received.", count(intake.dropped), count(intake.taken)))
            .shown_by(load(facts, None))
            .fix(format!(
                "For bursts, make the ring larger: `ethtool -g {0}` shows the most, and `ethtool -G {0} rx N` sets it and \
                 resets the link. If its CPUs are full, give it more queues.",
                shell_word(name)
            ))
            .more("stat --softirq=NET_RX --by device,cpu sleep 5");
        Some(finding.weight(intake.dropped))
    });
    Ok(of_nics.chain(of_sockets(facts)).collect())
}

fn of_sockets(facts: &Facts) -> Option<Finding> {
    let (udp, traced) = (&facts.counters.udp, &facts.traced.drops);
    let counted = sum(udp.values().map(|it| it.dropped));
    // The tracepoint also sees namespaces that have come and gone, and other protocols.
    let dropped = counted.max(sum(traced.values().copied()));
    let processed = column(facts, |it| it.processed).total().saturating_sub(dropped);
    let intake = Intake {
        taken: if dropped / 2 > counted { processed } else { sum(udp.values().map(|it| it.taken)) },
        dropped,
    };
    let severity = severity(facts, intake)?;
    let socket = facts
        .settings
        .fullest_socket
        .as_ref()
        .filter(|it| it.drops == 0 || it.drops >= dropped / 10);
    let reader = socket.and_then(|it| Some(format!("{}/{}", it.comm.as_ref()?, it.pid?)));
    let whose = match (socket, &reader) {
        (Some(Socket { drops: 0, .. }), Some(reader)) => {
            format!("Sockets, such as one of {reader},")
        }
        (Some(socket), Some(reader)) => {
            format!("The UDP socket of {reader}, on port {},", socket.port)
        }
        (Some(socket), None) => format!("The UDP socket on port {}", socket.port),
        _ => "Sockets".into(),
    };
    let summary = format!(
        "{whose} had no room for {} {}.",
        plural(socket.map(|it| it.drops).filter(|drops| *drops > 0).unwrap_or(dropped), "packet"),
        facts.during()
    );
    let (change, setting) = raise(facts, "rmem_default", 212_992, 8);
    let fix = format!(
        "{} does not keep up: have it read sooner, or on a CPU with fewer interrupts. For bursts, set SO_RCVBUF, or raise {change} and open the socket again.",
        reader.as_deref().unwrap_or("The reader")
    );
    // Only new sockets get the default, so a trial on a running process would show nothing.
    let advice =
        if facts.target.is_some() { Advice::plain(fix) } else { with_trial(facts, fix, [setting]) };
    let reasons = ranked(traced.iter().map(|(reason, count)| (reason, *count)));
    let reasons =
        some_of(reasons.iter().map(|(reason, times)| format!("{} as {reason}", count(*times))), 3);
    let (pid, name) = (socket.and_then(|it| it.pid), socket.and_then(|it| it.comm.as_deref()));
    let finding = Finding::new(FindingKind::ReceiveDrops, severity, summary)
        .about(None, name.unwrap_or("socket"))
        .of_process(pid)
        .cost(format!("{} The kernel had done all its work on them.", lost(intake)))
        .shown_by((counted > 0).then(|| format!("UDP counts {} RcvbufErrors.", count(counted))))
        .shown_by((!reasons.is_empty()).then(|| format!("The kernel dropped {reasons}.")))
        .shown_by(load(facts, None))
        .advise(advice)
        .weight(dropped);
    Some(match pid.filter(|_| socket.is_some_and(|it| it.drops > 0)) {
        Some(pid) => finding.more(format_args!("late -p {pid} --worst 3 --duration 10s")),
        None => finding.more("stat --softirq=NET_RX --by owner sleep 5"),
    })
}

pub(super) fn time_squeeze(facts: &Facts) -> Outcome {
    let by_cpu = column(facts, |it| it.squeezed);
    let counted = (!facts.counters.softnet.is_empty()).then(|| by_cpu.total());
    let squeezes = facts
        .probed
        .as_ref()
        .and_then(|it| it.time_squeeze)
        .or(counted)
        .ok_or_else(|| lacks(SOFTNET))?;
    // A virtual CPU that is held up makes NET_RX run out of time now and then.
    let severity = match facts.rate(squeezes) {
        Some(rate) => Severity::of(squeezes >= 100 && rate >= 50.0, squeezes >= 10 && rate >= 0.1),
        None => Severity::of(
            false,
            squeezes >= 1000 && ratio(squeezes, column(facts, |it| it.processed).total()) >= 0.0001,
        ),
    };
    let found = severity.map(|severity| {
        let polls = facts.rows_where(is_net_rx).into_iter().filter_map(|row| Some((row.device.as_ref()?, row.work?.budget_exhausted?)));
        let culprit = ranked(polls).into_iter().next();
        let ((packets, first), (time, second)) = (raise(facts, "netdev_budget", 300, 2), raise(facts, "netdev_budget_usecs", 8000, 2));
        let fix = format!("Spread the load over more CPUs, or raise the sysctls {packets} and {time}. Tasks there then wait longer.");
        let cpu = by_cpu.busiest().map(|(cpu, _)| cpu);
        let summary = format!("NET_RX stopped with packets still waiting, {}.", facts.often(squeezes));
        Finding::new(FindingKind::TimeSqueeze, severity, summary)
            .about(None, culprit.map_or("NET_RX", |(device, _)| &device.name))
            .on_cpu(cpu)
            .cost("They wait for the next round, often in ksoftirqd, while the device's ring fills.")
            .shown_by(format!("time_squeeze counts {}{}.", count(squeezes), cpu.map(|cpu| format!(", most on CPU {cpu}")).unwrap_or_default()))
            .shown_by(culprit.map(|(device, polls)| format!("{device} used up its budget most, in {}.", plural(polls, "poll"))))
            .shown_by(load(facts, cpu))
            .advise(with_trial(facts, fix, [first, second]))
            .more("stat --softirq=NET_RX --by device,cpu sleep 5")
    });
    Ok(found.into_iter().collect())
}
