//! Every table can fill, and none does so in silence.

use std::time::Duration;

use perf_irq::testing::with_table_rows;
use perf_irq::{ErrorKind, Session, Split};
use perf_irq_tests::{Result, Test, load, need, tests};

use crate::{calls, net_rx, start};

pub fn tests() -> Vec<Test> {
    tests![
        report_19_a_full_table_is_counted_and_is_no_zero,
        calls_that_find_no_split_row_are_kept_whole,
        victims_beyond_the_table_keep_their_calls,
        a_full_trace_buffer_is_counted,
        too_many_events_are_refused_at_once,
        report_19_no_line_of_a_large_machine_is_left_out,
    ]
}

fn report_19_a_full_table_is_counted_and_is_no_zero() -> Result {
    let disk = load::Disk::find()?;
    let mut session =
        start(with_table_rows(Session::builder().hardirq(disk.irq()).no_events(), 0))?;
    disk.read(200)?;
    let snapshot = session.snapshot()?;
    assert!(snapshot.dropped.table_full >= 100, "{:?}", snapshot.dropped);
    assert_eq!((snapshot.rows[0].calls, snapshot.rows[0].time_ns), (None, None));
    Ok(())
}

fn calls_that_find_no_split_row_are_kept_whole() -> Result {
    let mut session = start(with_table_rows(net_rx().split(Split::Victim), 0))?;
    load::loopback(1000)?;
    let snapshot = session.snapshot()?;
    assert!(
        calls(&snapshot, |row| row.victim.as_ref().is_some_and(|victim| victim.pid.is_none()))
            >= 1000
    );
    assert!(snapshot.warnings.iter().any(|warning| warning.message.contains("no victim")));
    Ok(())
}

/// A process under a new name is a new victim, and far cheaper than a new process.
fn victims_beyond_the_table_keep_their_calls() -> Result {
    const VICTIMS: u64 = 300;
    let own_name = std::fs::read_to_string("/proc/self/comm")?;
    let mut session =
        start(with_table_rows(net_rx().pid(std::process::id()).split(Split::Victim), 16))?;
    let sent = (0..VICTIMS).try_for_each(|victim| {
        std::fs::write("/proc/self/comm", format!("v{victim}"))?;
        load::loopback(1 + victim % 3)?;
        Result::Ok(session.interval().map(drop)?)
    });
    std::fs::write("/proc/self/comm", own_name.trim_end())?;
    sent?;
    let snapshot = session.snapshot()?;
    let calls_of = |comm: Option<String>| {
        calls(&snapshot, |row| row.victim.as_ref().is_some_and(|victim| victim.comm == comm))
    };
    assert_eq!((calls_of(None), snapshot.dropped.table_full), (0, 0));
    // The kernel can skip a program, and another's packet can arrive while we run. Both are rare.
    let exact =
        (0..VICTIMS).filter(|victim| calls_of(Some(format!("v{victim}"))) == 1 + victim % 3);
    assert!(exact.count() as u64 >= VICTIMS * 9 / 10);
    Ok(())
}

fn a_full_trace_buffer_is_counted() -> Result {
    let mut session = start(net_rx().pid(std::process::id()).trace(Duration::ZERO))?;
    // Each CPU has a ring of its own, so the sender must stay on one.
    let send = || {
        let mut here = rustix::thread::CpuSet::new();
        here.set(rustix::thread::sched_getcpu());
        rustix::thread::sched_setaffinity(None, &here)?;
        load::loopback(120_000)
    };
    std::thread::spawn(send).join().expect("the sender does not panic")?;
    let error = session.invocations().unwrap_err().to_string();
    assert!(error.contains("calls did not fit the trace buffer"), "{error}");
    // The retry gives the calls that were kept, and those that have come since.
    load::loopback(100)?;
    let kept = session.invocations()?.len() as u64;
    let snapshot = session.snapshot()?;
    assert!(session.incidents().is_err());
    assert!(start(net_rx())?.invocations().is_err());
    assert!(snapshot.dropped.lost_records > 0);
    assert!((kept + snapshot.dropped.lost_records).abs_diff(calls(&snapshot, |_| true)) <= 2);
    Ok(())
}

fn too_many_events_are_refused_at_once() -> Result {
    let error = net_rx().events(["cs"; 33].join(",")).start().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(error.to_string().contains("at most 32 events"), "{error}");
    Ok(())
}

fn report_19_no_line_of_a_large_machine_is_left_out() -> Result {
    need::bpf()?;
    let (snapshot, _) = perf_irq::testing::made_up_snapshot(130, 16_384)?;
    assert_eq!(snapshot.rows.len(), 130 * 10 + 16_384);
    for (row, irq) in snapshot.rows.iter().filter(|row| row.irq.is_some()).zip((0..16_384).rev()) {
        assert_eq!(
            (row.irq, row.action, row.cpu, row.max_ns),
            (Some(irq), Some(0), Some(irq % 130), Some(1000 + u64::from(irq)))
        );
    }
    Ok(())
}
