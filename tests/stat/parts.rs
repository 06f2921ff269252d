//! Callbacks, devices and work items, on this machine's own interrupts.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::Duration;

use perf_irq_tests::{Result, Rows, Test, load, need, perf_irq, scratch_dir, skip, tests};
use serde_json::Value;

pub fn tests() -> Vec<Test> {
    tests![
        loopback_packets_equal_the_devices_counter,
        direct_reads_are_requests_of_their_disk,
        sleeps_end_in_the_wakeup_callback,
        function_points_to_callback_on_timers,
        stored_devices_are_compared_per_packet,
        trace_names_the_poll_behind_a_call,
        traced_calls_add_up_to_their_parts,
        splits_that_cannot_go_together_are_refused,
    ]
}

fn counter(path: &str) -> Result<u64> {
    Ok(fs::read_to_string(path)?.split_whitespace().next().unwrap_or_default().parse()?)
}

fn work_of(report: &Value, device: &str) -> Result<u64> {
    let rows = report.rows()?.iter().filter(|row| row["device"]["name"] == device);
    rows.map(|row| row.number(&["work", "count"])).sum()
}

/// All that the run says it has lost.
pub fn dropped(report: &Value) -> u64 {
    report["dropped"].as_object().into_iter().flatten().filter_map(|(_, it)| it.as_u64()).sum()
}

/// The same, for work that ends in a hardirq. The kernel can pass over a hardirq's probe without
/// counting a miss. Only `dropped.unseen` shows that, and it leaves out one call on each CPU: see
/// "What no probe sees" in docs/accuracy.md.
pub fn dropped_hardirqs(report: &Value) -> u64 {
    dropped(report) + report["cpus"].as_array().map_or(0, Vec::len) as u64
}

fn loopback_packets_equal_the_devices_counter() -> Result {
    const RECEIVED: &str = "/sys/class/net/lo/statistics/rx_packets";
    need::bpf()?;
    let before = counter(RECEIVED)?;
    let command = perf_irq("stat -n --by device --metric each=time_ns/packets --format json");
    let report = command.around(|| load::loopback(5000))?.ok()?.json()?;
    let (packets, most) = (work_of(&report, "lo")?, counter(RECEIVED)? - before);
    assert!(packets + dropped(&report) >= 5000 && packets <= most, "of {most}: {report}");
    for row in report.rows()?.iter().filter(|row| row["device"]["name"] == "lo") {
        let each = row.number(&["time_ns"])? as f64 / row.number(&["work", "count"])? as f64;
        assert!((row["metrics"]["each"].as_f64().unwrap_or_default() - each).abs() < 0.01, "{row}");
    }
    Ok(())
}

fn direct_reads_are_requests_of_their_disk() -> Result {
    need::bpf()?;
    let (disk, device) = (load::Disk::find()?, fs::metadata(scratch_dir()?.path())?.dev());
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    let Ok(mut dir) = fs::canonicalize(format!("/sys/dev/block/{major}:{minor}")) else {
        return skip("the scratch directory is not on one disk");
    };
    if dir.join("partition").exists() {
        dir.pop();
    }
    if dir.starts_with("/sys/devices/virtual") {
        return skip("the scratch directory is on a virtual disk");
    }
    // Reads, writes, discards and flushes.
    let completed = || -> Result<u64> {
        let figures = fs::read_to_string(dir.join("stat"))?;
        let figures: Vec<_> = figures.split_whitespace().collect();
        [0, 4, 11, 15].iter().map(|place| Ok(figures[*place].parse::<u64>()?)).sum()
    };
    let before = completed()?;
    let report = perf_irq("stat -n --by device --format json").args(disk.workload(3000)).run()?;
    let (report, name) = (report.ok()?.json()?, dir.file_name().unwrap_or_default());
    let (requests, most) = (work_of(&report, &name.to_string_lossy())?, completed()? - before);
    assert!(
        requests + dropped_hardirqs(&report) >= 3000 && requests <= most,
        "of {most}: {report}"
    );
    Ok(())
}

fn sleeps_end_in_the_wakeup_callback() -> Result {
    need::bpf()?;
    let sleeps = || {
        (0..200).for_each(|_| sleep(Duration::from_micros(500)));
        Ok(())
    };
    let report = perf_irq("stat -n --by callback --format json").around(sleeps)?.ok()?.json()?;
    let rows = report.rows()?.iter().filter(|row| row["function"] == "hrtimer_wakeup");
    let calls = rows.map(|row| row.number(&["calls"])).sum::<Result<u64>>()?;
    assert!(calls + dropped_hardirqs(&report) >= 200, "{report}");
    Ok(())
}

fn function_points_to_callback_on_timers() -> Result {
    need::bpf()?;
    let run = perf_irq("stat -n --softirq=TIMER --by function true").run()?.ok()?;
    run.stderr_has("`--by callback` shows which timers ran in TIMER").map(drop)
}

fn stored_devices_are_compared_per_packet() -> Result {
    need::bpf()?;
    let dir = tempfile::tempdir()?;
    for (file, datagrams) in [("a.data", 1000), ("b.data", 3000)] {
        let record = perf_irq("stat record -n --softirq=NET_RX --by device,callback -o").arg(file);
        record.dir(&dir).around(|| load::loopback(datagrams))?.ok()?;
    }
    let stored = perf_irq("stat report -i a.data --format json").dir(&dir).run()?.ok()?.json()?;
    let diff = perf_irq("stat diff a.data b.data --format json").dir(&dir).run()?.ok()?.json()?;
    let of_lo = diff.rows()?.iter().filter(|row| row["part"]["device"]["name"] == "lo");
    let measures: Vec<_> = of_lo.flat_map(|row| row["measures"].as_array()).flatten().collect();
    let measure = |name: &str| measures.iter().find(|it| it["name"] == name).map(|it| &it["a"]);
    assert_eq!(measure("packets").and_then(Value::as_f64), Some(work_of(&stored, "lo")? as f64));
    assert!(measure("time_ns/packet").and_then(Value::as_f64) > Some(0.0), "{diff}");
    Ok(())
}

fn trace_names_the_poll_behind_a_call() -> Result {
    need::bpf()?;
    let command = perf_irq("trace -n --softirq=NET_RX --by callback,device --format json");
    let lines = command.around(|| load::loopback(100))?.ok()?.json_lines()?;
    let polled = lines.iter().filter(|line| line["longest_part"]["device"]["name"] == "lo");
    let polled: Vec<_> = polled.collect();
    assert!(polled.len() >= 50, "{lines:?}");
    for call in polled {
        assert_eq!(call["longest_part"]["function"], "process_backlog");
        assert!(call.number(&["longest_part", "time_ns"])? <= call.number(&["time_ns"])?);
    }
    Ok(())
}

/// The probe's time between two pieces of a call is in no row, and so in no traced call.
fn traced_calls_add_up_to_their_parts() -> Result {
    need::bpf()?;
    let builder = perf_irq::Session::builder().softirq("NET_RX").no_events().raw();
    let mut session = builder.split(perf_irq::Split::Device).trace(Duration::ZERO).start()?;
    load::loopback(1000)?;
    let in_rows: u64 = session.snapshot()?.rows.iter().filter_map(|row| row.raw_time_ns).sum();
    let in_calls: u64 = session.invocations()?.iter().map(|call| call.raw_time_ns).sum();
    let ratio = in_calls as f64 / in_rows as f64;
    assert!((0.9..1.1).contains(&ratio), "{in_calls} ns in calls, {in_rows} in rows");
    Ok(())
}

fn splits_that_cannot_go_together_are_refused() -> Result {
    for (options, fix) in [
        ("--inside net_rx_action --by device", "give one"),
        ("--by owner,device", "give one"),
        ("--by inside", "name them with --inside"),
        ("--by callback --budget max=1ms", "judge them in a run without those"),
        ("--napi=no-such-device", "no-such-device"),
        ("--unbound --by device", "drop --unbound"),
    ] {
        perf_irq("stat").words(options).arg("true").run()?.exits(2)?.stderr_has(fix)?;
    }
    Ok(())
}
