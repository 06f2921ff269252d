use std::time::Duration;

use perf_irq::{CountState, Session};
use perf_irq_tests::{Cmd, Interrupts, Result, Rows, Test, load, need, perf_irq, tests};

use crate::{calls, net_rx, start, total};

pub fn tests() -> Vec<Test> {
    tests![
        calls_lie_between_two_readings_of_proc,
        intervals_add_up_to_the_snapshot,
        reset_forgets_what_was_counted,
        thirty_two_events_are_each_exact,
        clocks_are_corrected_and_occurrences_are_not,
        traced_calls_are_those_of_the_row,
        a_second_tracer_is_warned_of,
        what_happens_only_in_softirqs_is_never_outside,
        a_run_that_ends_in_its_delay_has_no_figures,
        a_process_in_a_deeper_pid_namespace_is_refused,
    ]
}

fn calls_lie_between_two_readings_of_proc() -> Result {
    let disk = load::Disk::find()?;
    let outer_start = Interrupts::read()?;
    let mut session = start(Session::builder().hardirq(format!("{},LOC", disk.irq())).no_events())?;
    let inner_start = Interrupts::read()?;
    disk.read(500)?;
    let inner_end = Interrupts::read()?;
    let snapshot = session.snapshot()?;
    let outer_end = Interrupts::read()?;
    for (label, name) in [(disk.irq(), disk.handler()), ("LOC", "LOC")] {
        // /proc counts an interrupt as it begins, and we as it ends.
        let under_way = snapshot.cpus.len() as u64;
        let bounds = inner_end.since(&inner_start, label)?.saturating_sub(under_way)
            ..=outer_end.since(&outer_start, label)? + under_way;
        let seen = calls(&snapshot, |row| row.name.as_deref() == Some(name));
        let with_unseen = seen + snapshot.dropped.unseen;
        assert!(
            with_unseen >= *bounds.start() && seen <= *bounds.end(),
            "{name}: {seen} calls and {with_unseen} with the unseen, /proc says {bounds:?}"
        );
    }
    assert_eq!(snapshot.dropped.total(), snapshot.dropped.unseen);
    Ok(())
}

/// The session hears only of this process's own datagrams, so its numbers are exact.
fn own_net_rx() -> perf_irq::Builder {
    net_rx().pid(std::process::id())
}

fn intervals_add_up_to_the_snapshot() -> Result {
    let mut session = start(own_net_rx().raw())?;
    let mut intervals = Vec::new();
    for datagrams in [300, 100, 200] {
        load::loopback(datagrams)?;
        intervals.push(total(&session.interval()?, |_| true)?);
    }
    let (whole, last) =
        (total(&session.snapshot()?, |_| true)?, total(&session.interval()?, |_| true)?);
    let sum = perf_irq::Row::total(&intervals).unwrap();
    assert!(sum.calls >= Some(590) && intervals[1].calls < intervals[0].calls);
    assert!(
        sum.calls <= whole.calls && whole.calls <= Some(sum.calls.unwrap() + last.calls.unwrap())
    );
    if last.calls == Some(0) {
        assert_eq!(
            (sum.time_ns, sum.max_ns, &sum.time_histogram),
            (whole.time_ns, whole.max_ns, &whole.time_histogram)
        );
    }
    assert!(
        whole.p50_ns <= whole.p99_ns
            && whole.p99_ns <= whole.max_ns
            && whole.max_ns <= whole.time_ns
    );
    Ok(())
}

fn reset_forgets_what_was_counted() -> Result {
    let mut session = start(own_net_rx())?;
    load::loopback(5000)?;
    session.reset()?;
    load::loopback(100)?;
    assert!((95..1000).contains(&calls(&session.snapshot()?, |_| true)));
    Ok(())
}

fn thirty_two_events_are_each_exact() -> Result {
    // Each packet passes the first tracepoint once, and no system call is made inside a softirq.
    let events = ["net:netif_receive_skb", "raw_syscalls:sys_enter"].repeat(16).join(",");
    let mut session = start(own_net_rx().events(events))?;
    load::loopback(2000)?;
    let row = total(&session.snapshot()?, |_| true)?;
    assert_eq!(row.events.len(), 32);
    for pair in row.events.chunks(2) {
        assert_eq!(
            (pair[0].state, pair[0].value, pair[1].value),
            (CountState::Counted, row.events[0].value, Some(0))
        );
    }
    assert!(row.events[0].value >= Some(1990));
    Ok(())
}

fn clocks_are_corrected_and_occurrences_are_not() -> Result {
    let mut session = start(own_net_rx().events("cpu-clock,net:netif_receive_skb"))?;
    load::loopback(2000)?;
    let snapshot = session.snapshot()?;
    let (row, probe) = (total(&snapshot, |_| true)?, snapshot.probe.unwrap());
    let (calls, clock, packets) = (row.calls.unwrap(), &row.events[0], &row.events[1]);
    assert!(
        probe.time_ns > 0
            && row.raw_time_ns.unwrap() - row.time_ns.unwrap() >= calls * probe.time_ns
    );
    assert!(clock.raw.unwrap() - clock.value.unwrap() >= calls * probe.events[0].unwrap());
    assert_eq!((probe.events[1], packets.value), (None, packets.raw));
    Ok(())
}

fn traced_calls_are_those_of_the_row() -> Result {
    let mut session = start(own_net_rx().events("net:netif_receive_skb").trace(Duration::ZERO))?;
    load::loopback(1000)?;
    let early = session.invocations()?;
    let row = total(&session.snapshot()?, |_| true)?;
    let late = session.invocations()?;
    assert!(
        (early.len()..=early.len() + late.len()).contains(&(row.calls.unwrap() as usize))
            && early.len() >= 990
    );
    assert!(early.iter().all(|call| call.victim.pid == Some(std::process::id())
        && call.raw_time_ns <= call.end_ns - call.start_ns));
    assert_eq!(early.iter().chain(&late).map(|call| call.raw_time_ns).max(), row.raw_max_ns);
    assert!(early.iter().filter_map(|call| call.events[0]).sum::<u64>() >= 990);

    session.set_slower_than(Duration::from_secs(10));
    session.invocations()?;
    load::loopback(100)?;
    assert_eq!(session.invocations()?, []);
    Ok(())
}

fn a_second_tracer_is_warned_of() -> Result {
    let (mut first, _second) = (start(net_rx())?, start(net_rx())?);
    assert!(
        first
            .snapshot()?
            .warnings
            .iter()
            .any(|warning| warning.message.contains("another BPF tool"))
    );
    Ok(())
}

fn what_happens_only_in_softirqs_is_never_outside() -> Result {
    let mut session = start(Session::builder().outside_irq().events("net:netif_receive_skb"))?;
    let sender = std::thread::spawn(|| load::loopback(100_000));
    while !sender.is_finished() {
        // One softirq can be under way on each CPU while both counts are read.
        let interval = session.interval()?;
        assert!(
            interval.rows[0].events[0].value.unwrap() <= interval.cpus.len() as u64,
            "{:?}",
            interval.rows
        );
        std::thread::sleep(Duration::from_millis(20));
    }
    sender.join().unwrap()
}

fn a_run_that_ends_in_its_delay_has_no_figures() -> Result {
    need::bpf()?;
    for intervals in ["", "-I 100"] {
        let run = perf_irq(&format!(
            "stat -D 60000 {intervals} --softirq=TIMER -e cs --format json true"
        ))
        .run()?;
        let report = run.ok()?.json()?;
        let row = report.row("softirq", "TIMER")?;
        assert!(row["calls"].is_null() && row["events"]["cs"]["value"].is_null(), "{report}");
        assert!(report["warnings"].to_string().contains("nothing was measured"));
    }
    Ok(())
}

fn a_process_in_a_deeper_pid_namespace_is_refused() -> Result {
    need::root()?;
    // The shell is process 1, the inner unshare 2, and its child 3.
    let script =
        r#"unshare -pf sleep 30 & until [ -e /proc/3 ]; do :; done; exec "$0" stat -n -p 3 true"#;
    let run = Cmd::new(need::tool("unshare")?)
        .words("-pf --mount-proc sh -c")
        .arg(script)
        .arg(perf_irq_tests::binary())
        .run()?;
    run.exits(1)?.stderr_has("pid namespace below ours").map(drop)
}
