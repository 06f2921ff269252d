//! Counts inside interrupt contexts, against /proc and loads of known size.

use perf_irq_tests::{
    Interrupts, Result, Rows, Test, load, need, perf_irq, scratch_dir, skip, tests,
};
use serde_json::Value;

pub fn tests() -> Vec<Test> {
    tests![
        the_disks_calls_are_those_of_proc,
        an_idle_line_reports_zero,
        a_million_datagrams_and_no_drop,
        intervals_add_up_to_the_summary,
        each_cpu_gets_its_own_row,
        the_table_has_count_time_and_max,
        one_event_under_two_filters_has_two_values,
        raw_leaves_the_probe_in,
        csv_has_one_header_however_often_it_is_appended,
        perfs_formats_have_the_context_in_front,
        repeats_give_a_mean_and_its_spread,
        a_delay_leaves_the_start_out,
    ]
}

/// A row's calls, with those for which the kernel ran no probe. Some kernels do that now and then.
fn with_unseen(report: &Value, row: &Value) -> Result<u64> {
    Ok(row.number(&["calls"])? + report.number(&["dropped", "unseen"])?)
}

fn the_disks_calls_are_those_of_proc() -> Result {
    need::bpf()?;
    need::root()?;
    let disk = load::Disk::find()?;
    let command = perf_irq("stat --format json -e irq:softirq_raise --hardirq").arg(disk.handler());
    // Others use the disk too, so /proc is read both inside the run and around it.
    let (before, mut inside) = (Interrupts::read()?, 0);
    let run = command.around(|| {
        let before = Interrupts::read()?;
        disk.read(5000)?;
        inside = Interrupts::read()?.since(&before, disk.irq())?;
        Ok(())
    })?;
    let around = Interrupts::read()?.since(&before, disk.irq())?;
    let report = run.ok()?.json()?;
    let row = report.row("hardirq", disk.handler())?;
    let calls = row.number(&["calls"])?;
    // One missing call can't be told from one that is about to reach its probe.
    let (least, all) = (inside - 1, with_unseen(&report, row)?);
    assert!((least..=around).contains(&all), "{all} is not from {inside} to {around}: {report}");
    let per_call = row.number(&["events", "irq:softirq_raise", "value"])? as f64 / calls as f64;
    if disk.handler().starts_with("virtio") {
        assert!((0.5..1.5).contains(&per_call), "{row}");
    }
    Ok(())
}

fn an_idle_line_reports_zero() -> Result {
    need::bpf()?;
    let interrupts = Interrupts::read()?;
    let Some(line) = interrupts.idle_line() else { return skip("no line is idle") };
    let run = perf_irq("stat --format json -e cs --hardirq").arg(&line.label).arg("true").run()?;
    let row = &run.ok()?.json()?["rows"][0];
    assert_eq!((row.number(&["calls"])?, row.number(&["events", "cs", "value"])?), (0, 0));
    assert_eq!(row["events"]["cs"]["state"], "counted");
    Ok(())
}

fn a_million_datagrams_and_no_drop() -> Result {
    need::bpf()?;
    let run =
        perf_irq("stat -n --softirq=NET_RX --format json").around(|| load::loopback(1_000_000))?;
    let report = run.ok()?.json()?;
    assert!(with_unseen(&report, report.row("softirq", "NET_RX")?)? >= 1_000_000, "{report}");
    // A kernel that skips programs skips a few dozen at a time.
    assert!(report.number(&["dropped", "unseen"])? <= 10_000, "{report}");
    let dropped = report["dropped"].as_object().into_iter().flatten();
    let dropped = dropped.filter(|(reason, _)| *reason != "unseen");
    assert_eq!(dropped.filter_map(|(_, count)| count.as_u64()).max(), Some(0), "{report}");
    Ok(())
}

fn intervals_add_up_to_the_summary() -> Result {
    need::bpf()?;
    let command = perf_irq("stat -n --softirq=NET_RX --format json -I 10 --summary");
    let reports = command.around(|| load::loopback(20_000))?.ok()?.json_lines()?;
    let calls = |report: &Value| with_unseen(report, &report["rows"][0]);
    let (summary, intervals) = reports.split_last().expect("a summary");
    assert!(
        intervals.iter().all(|it| it["interval_end_ns"].is_u64())
            && summary["interval_end_ns"].is_null()
    );
    let sum = intervals.iter().map(calls).sum::<Result<u64>>()?;
    assert!((20_000..=calls(summary)?).contains(&sum), "{sum} against {summary}");

    let run = perf_irq("stat -n --format json -I 1 --interval-count 3").run()?;
    assert_eq!(run.ok()?.json_lines()?.len(), 3);
    Ok(())
}

fn each_cpu_gets_its_own_row() -> Result {
    need::bpf()?;
    need::cpus(2)?;
    let load = || super::questions::on_cpu(1, || load::loopback(5000));
    let report =
        perf_irq("stat -n -A --softirq=NET_RX --format json").around(load)?.ok()?.json()?;
    let on_cpu_1 = report.rows()?.iter().find(|row| row["cpu"] == 1).expect("a row for CPU 1");
    assert!(with_unseen(&report, on_cpu_1)? >= 5000, "{report}");

    let report = perf_irq("stat -n -A -C 0 --format json").around(load)?.ok()?.json()?;
    assert!(report.rows()?.iter().all(|row| row["cpu"] == 0), "{report}");
    Ok(())
}

fn the_table_has_count_time_and_max() -> Result {
    need::bpf()?;
    let run = perf_irq("stat").around(|| load::loopback(100))?.ok()?;
    let heading = run.stderr.lines().find(|line| line.starts_with(" line")).unwrap_or_default();
    let columns: Vec<_> =
        heading.split_whitespace().filter(|&column| column != "unhandled").collect();
    assert!(
        columns.starts_with(&["line", "name", "calls", "time", "%cpu", "mean", "p99", "max"]),
        "{run}"
    );
    let mut table = run.stderr.lines().filter(|line| line.starts_with(' '));
    assert!(run.stdout.is_empty() && table.all(|line| line.chars().count() <= 100), "{run}");
    run.stderr_has("Performance counter stats for")?
        .stderr_has("NET_RX")?
        .stderr_has("seconds time elapsed")?;
    Ok(())
}

fn one_event_under_two_filters_has_two_values() -> Result {
    need::bpf()?;
    const EVENT: &str = "net:netif_receive_skb";
    let run = |words| {
        let filters = format!("-e {EVENT} --filter len>0 -e {EVENT} --filter len==0");
        perf_irq(words).words("--softirq=NET_RX").words(&filters).around(|| load::loopback(100))
    };
    let table = run("stat")?.ok()?.stderr_has(&format!("{EVENT}#2 counts where len==0"))?;
    assert_eq!(table.stderr.matches(&format!("{EVENT}#2")).count(), 2, "{table}");
    let calls = run("trace --format json")?.ok()?.json_lines()?;
    let expected = serde_json::json!({EVENT: 1, format!("{EVENT}#2"): 0});
    assert!(calls.iter().any(|call| call["events"] == expected), "{calls:?}");
    Ok(())
}

fn raw_leaves_the_probe_in() -> Result {
    need::bpf()?;
    for (option, is_raw) in [("--raw", true), ("", false)] {
        let command = perf_irq("stat -n --softirq=NET_RX --format json").words(option);
        let report = command.around(|| load::loopback(100))?.ok()?.json()?;
        let row = report.row("softirq", "NET_RX")?;
        assert_eq!(row["time_ns"] == row["raw_time_ns"], is_raw, "{report}");
        assert_eq!(report["probe"]["corrected"], !is_raw);
    }
    Ok(())
}

fn csv_has_one_header_however_often_it_is_appended() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    for _ in 0..2 {
        let command = perf_irq("stat -e cs --softirq=NET_RX --format csv --append -o out.csv");
        command.dir(&dir).around(|| load::loopback(100))?.ok()?;
    }
    let mut table = csv::Reader::from_path(dir.path().join("out.csv"))?;
    let rows: Vec<std::collections::HashMap<String, String>> =
        table.deserialize().collect::<csv::Result<_>>()?;
    assert_eq!(rows.len(), 2);
    assert!(
        rows[1]["name"] == "NET_RX"
            && rows[1]["calls"].parse::<u64>()? >= 100
            && rows[1]["cs"] == "0"
    );
    Ok(())
}

fn perfs_formats_have_the_context_in_front() -> Result {
    need::bpf()?;
    let run = perf_irq("stat -e cs --softirq=HI -x; true").run()?.ok()?;
    let fields: Vec<_> = run.stderr.lines().next().unwrap_or_default().split(';').collect();
    assert_eq!((&fields[..4], fields.len()), (&["softirq:HI", "0", "", "cs"][..], 8));

    let run = perf_irq("stat -n --softirq=HI -j true").run()?.ok()?;
    let first: Value = serde_json::from_str(run.stderr.lines().next().unwrap_or_default())?;
    assert!(first["context"] == "softirq:HI" && first["event"] == "calls", "{run}");
    Ok(())
}

fn repeats_give_a_mean_and_its_spread() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    let command = perf_irq("stat -n -r 3 --softirq=HI --format json sh -c").arg("echo >> runs");
    let report = command.dir(&dir).run()?.ok()?.json()?;
    assert_eq!(std::fs::read_to_string(dir.path().join("runs"))?, "\n\n\n");
    assert!(report["runs"] == 3 && report["rows"][0]["calls_spread"].is_f64(), "{report}");
    Ok(())
}

fn a_delay_leaves_the_start_out() -> Result {
    need::bpf()?;
    let command = perf_irq("stat -n --softirq=NET_RX -D 2s --format json -p")
        .arg(std::process::id().to_string());
    let early_and_late = || {
        load::loopback(1000)?;
        std::thread::sleep(std::time::Duration::from_secs(3));
        load::loopback(300)
    };
    let report = command.around(early_and_late)?.ok()?.json()?;
    assert!(
        report["rows"][0]["calls"].as_u64().is_some_and(|calls| (250..400).contains(&calls)),
        "{report}"
    );
    Ok(())
}
