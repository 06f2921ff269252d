use perf_irq::{Context, Row, Session, Split};
use perf_irq_tests::{Result, Test, load, skip, tests};

use crate::{calls, net_rx, start, total};

pub fn tests() -> Vec<Test> {
    tests![
        every_option_at_once_passes_the_verifier_and_counts,
        a_cgroup_is_named_and_can_be_watched,
        each_call_has_a_latency_and_an_event_value
    ]
}

fn is_ours(row: &Row) -> bool {
    row.name.as_deref() == Some("NET_RX")
        && row.victim.as_ref().and_then(|victim| victim.pid) == Some(std::process::id())
}

fn every_option_at_once_passes_the_verifier_and_counts() -> Result {
    let builder = Session::builder()
        .events(["cs"; 32].join(","))
        .event_histogram("cs")
        .latency()
        .pid(std::process::id());
    let builder = [Split::Cpu, Split::Victim, Split::Cgroup, Split::Cause]
        .into_iter()
        .fold(builder, perf_irq::Builder::split);
    let mut session = start(builder.trace(std::time::Duration::from_millis(1)))?;
    load::loopback(1000)?;
    let snapshot = session.snapshot()?;
    let from_task = |row: &Row| {
        is_ours(row) && row.cause.as_ref().is_some_and(|cause| cause.context == Context::Task)
    };
    assert!(calls(&snapshot, from_task) >= 980, "{snapshot:#?}");
    Ok(())
}

fn a_cgroup_is_named_and_can_be_watched() -> Result {
    let cgroups = std::fs::read_to_string("/proc/self/cgroup")?;
    let is_mounted = std::fs::read_to_string("/proc/self/mounts")?.contains(" cgroup2 ");
    let Some(ours) =
        cgroups.lines().find_map(|line| line.strip_prefix("0::")).filter(|_| is_mounted)
    else {
        return skip("cgroup2 is not mounted");
    };
    let mut session = start(net_rx().split(Split::Victim).split(Split::Cgroup).cgroup(ours))?;
    load::loopback(1000)?;
    let row = total(&session.snapshot()?, is_ours)?;
    assert!(row.calls >= Some(990));
    assert_eq!(row.victim.unwrap().cgroup.as_deref(), Some(ours));
    Ok(())
}

fn each_call_has_a_latency_and_an_event_value() -> Result {
    let event = "net:netif_receive_skb";
    let mut session =
        start(net_rx().split(Split::Victim).latency().events(event).event_histogram(event))?;
    load::loopback(1000)?;
    let row = total(&session.snapshot()?, is_ours)?;
    let (latency, packets) = (row.latency.unwrap(), row.event_histogram.unwrap());
    assert!(latency.count() >= 980 && latency.quantile(0.5) > Some(0));
    assert_eq!(
        (Some(packets.count()), Some(packets.sum), packets.quantile(0.5)),
        (row.calls, row.events[0].value, Some(1))
    );
    Ok(())
}
