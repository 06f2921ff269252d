//! What `diff` tests, and what it says of runs that cover different things.

use std::collections::BTreeSet;
use std::path::Path;

use perf_irq::runs::{Comparison, Measurement, Reader, Recorder, Report, Run, Setup};
use perf_irq::{Session, Snapshot};
use perf_irq_tests::{Context, Result, Test, checkout, load, need, perf_irq, scratch_dir, tests};
use serde_json::{Value, json};

pub fn tests() -> Vec<Test> {
    tests![
        a_diff_says_what_its_runs_do_not_share,
        a_diff_says_what_its_recordings_do_not_share,
        an_older_file_is_compared_by_its_command_line,
        an_older_file_that_is_shorter_than_its_command_asked_proves_nothing,
        a_devices_cost_is_tested_only_where_both_runs_count_it_alike,
        a_total_has_no_time_that_it_would_count_twice,
        each_change_says_whether_it_was_tested,
        a_diff_of_json_names_the_command_that_stores_runs,
        totals_of_one_session_become_what_each_added,
    ]
}

fn diff(dir: &Path, files: &str) -> Result<Value> {
    perf_irq("diff --format json").words(files).dir(dir).run()?.ok()?.json()
}

/// A busy machine can stretch any run, so `duration` is left out.
fn differences(diff: &Value) -> BTreeSet<&str> {
    let warnings = diff["warnings"].as_array().into_iter().flatten();
    let subjects = warnings.filter_map(|it| it.as_str()?.strip_prefix("A and B differ in "));
    subjects.filter_map(|it| it.split(':').next()).filter(|it| *it != "duration").collect()
}

fn a_diff_says_what_its_runs_do_not_share() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    let record = |file: &str, options: &str| {
        let command = perf_irq("stat record -n -o").arg(file).words(options).dir(&dir);
        command.run()?.ok().map(drop)
    };
    record("a", "--softirq=all --hardirq=LOC --duration 50ms")?;
    let mut cases = vec![
        ("--hardirq=LOC --softirq=all", None),
        ("--hardirq=LOC --softirq=all -p 1", Some("tasks")),
        ("--softirq=HI", Some("contexts")),
        ("--hardirq=LOC --softirq=all --by victim", Some("splits")),
        ("--hardirq=LOC --softirq=all --backend proc", Some("backend")),
    ];
    if std::thread::available_parallelism()?.get() > 1 {
        cases.push(("--hardirq=LOC --softirq=all -C 0", Some("cpus")));
    }
    for (options, subject) in cases {
        record("b", &format!("{options} --duration 50ms"))?;
        let diff = diff(dir.path(), "a b")?;
        assert_eq!(differences(&diff), BTreeSet::from_iter(subject), "{options}: {diff}");
    }
    Ok(())
}

fn a_diff_says_what_its_recordings_do_not_share() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    for (file, options) in [("a", ""), ("b", &*format!("-p {}", std::process::id()))] {
        let record = perf_irq("record --softirq=NET_RX -e net:netif_receive_skb -o").arg(file);
        record.words(options).dir(&dir).around(|| load::loopback(500))?.ok()?;
    }
    let (like, unlike) = (diff(dir.path(), "a a")?, diff(dir.path(), "a b")?);
    assert_eq!(like["total"]["verdict"], "within spread", "{like}");
    assert_eq!(differences(&unlike), BTreeSet::from(["tasks"]), "{unlike}");
    assert_eq!(unlike["total"]["verdict"], "not tested", "{unlike}");
    Ok(())
}

/// Stores repeats of one softirq as a version-1 file has them, with no word of what they cover.
fn store(path: &Path, command: &str, host: &str, seconds: u64, calls: [u64; 3]) -> Result {
    let origin = json!({"host": host, "command": Vec::from_iter(command.split(' '))});
    let setup: Setup = serde_json::from_value(json!({"origin": origin}))?;
    let repeats = calls.map(|calls| {
        let row = json!({"context": "softirq", "name": "NET_RX", "calls": calls,
            "time_ns": calls * calls, "max_ns": calls * 50});
        let snapshot = json!({"elapsed_ns": seconds * 1_000_000_000, "rows": [row]});
        serde_json::from_value::<Snapshot>(snapshot).map(Measurement::from)
    });
    let mut recorder = Recorder::create(path, &setup)?;
    recorder.add(&repeats.into_iter().collect::<serde_json::Result<Vec<_>>>()?)?;
    Ok(recorder.finish()?)
}

fn verdicts(diff: &Value) -> [&str; 3] {
    ["calls", "time_ns/call", "max_ns"].map(|name| {
        let mut measures = diff["rows"][0]["measures"].as_array().into_iter().flatten();
        measures.find(|it| it["name"] == name).and_then(|it| it["verdict"].as_str()).unwrap_or("")
    })
}

const RECORD: &str = "perf-irq stat record -r 3";

fn an_older_file_is_compared_by_its_command_line() -> Result {
    let dir = scratch_dir()?;
    store(&dir.path().join("a"), &format!("{RECORD} ./load"), "db1", 1, [99, 100, 101])?;
    for (command, host, seconds, warning, calls) in [
        ("-C 0 ./load", "db1", 1, "all CPUs against CPU 0", "not tested"),
        ("-G web ./load", "db1", 1, "all tasks against cgroup /web", "not tested"),
        ("sleep 2", "db1", 2, "1.00s against 2.00s", "not tested"),
        ("./load -C 0", "db1", 2, "only if both did the same work", "beyond spread"),
        ("./load", "db2", 1, "db1 against db2", "beyond spread"),
    ] {
        let command = format!("{RECORD} {command}");
        store(&dir.path().join("b"), &command, host, seconds, [199, 200, 201])?;
        let diff = diff(dir.path(), "a b")?;
        let warnings = diff["warnings"].as_array().context("no warnings")?;
        assert!(warnings.len() == 1 && warnings[0].to_string().contains(warning), "{diff}");
        assert_eq!(verdicts(&diff), [calls, "beyond spread", "not tested"], "{command}");
    }
    store(&dir.path().join("b"), "python3 measure.py", "db1", 1, [199, 200, 201])?;
    perf_irq("diff a b").dir(&dir).run()?.ok()?.stderr_has("B does not say which contexts")?;

    let released = checkout().join("tests/stat/fixtures/version-1.data");
    let same = perf_irq("diff").args([&released, &released]).run()?.ok()?;
    assert!(!same.stderr.contains("differ") && !same.stderr.contains("does not say"), "{same}");
    Ok(())
}

fn an_older_file_that_is_shorter_than_its_command_asked_proves_nothing() -> Result {
    let dir = scratch_dir()?;
    for (options, status) in [("-r 3 --duration 2", 0), ("-r 3 --duration=1m", 1), ("-r5 true", 1)]
    {
        store(&dir.path().join("a"), &format!("perf-irq stat record {options}"), "db1", 2, [1; 3])?;
        perf_irq("stat report -i a --budget calls=9").dir(&dir).run()?.exits(status)?;
    }
    Ok(())
}

/// Stores repeats in which a device passes up 1000 packets. A file of format version 1 may not say
/// what it covers.
fn store_packets(path: &Path, [device_ns, rest_ns]: [u64; 2], has_coverage: bool) -> Result {
    let origin = json!({"command": Vec::from_iter(RECORD.split(' '))});
    let setup: Setup = serde_json::from_value(json!({"by": ["device"], "origin": origin}))?;
    let mut repeats = Vec::new();
    for noise in 0..3 {
        let row = |time_ns: u64| {
            json!({"context": "softirq", "name": "NET_RX", "calls": 1000,
                "time_ns": time_ns * 1000 + noise})
        };
        let mut device = row(device_ns);
        device["device"] = json!({"name": "eth0"});
        device["work"] = json!({"unit": "packets", "count": 1000, "source": "hardware"});
        let mut snapshot = json!({"elapsed_ns": 1_000_000_000, "rows": [device, row(rest_ns)]});
        if has_coverage {
            snapshot["coverage"] = json!({});
        }
        repeats.push(Measurement::from(serde_json::from_value::<Snapshot>(snapshot)?));
    }
    let mut recorder = Recorder::create(path, &setup)?;
    recorder.add(&repeats)?;
    Ok(recorder.finish()?)
}

fn a_devices_cost_is_tested_only_where_both_runs_count_it_alike() -> Result {
    let dir = scratch_dir()?;
    let [a, b] = ["a", "b"].map(|name| dir.path().join(name));
    store_packets(&a, [2300, 100], true)?;
    for (times, has_coverage, expected, subject) in [
        ([1600, 100], true, [Some(true); 3], None),
        // RPS moves a part of the cost to calls that poll no device.
        ([1600, 2900], true, [Some(true), Some(true), None], Some("rest")),
        ([1600, 100], false, [None; 3], Some("counting")),
    ] {
        store_packets(&b, times, has_coverage)?;
        let comparison = Comparison::new(&Run::load(&a)?, &Run::load(&b)?)?;
        let context = &comparison.contexts()[0];
        let found =
            [comparison.total(), context.changes(), context.parts()[0].changes()].map(|all| {
                all.iter().find(|it| it.name() == "time_ns/packet").map(|it| it.is_significant())
            });
        assert_eq!(found, expected.map(Some), "{comparison:?}");
        assert_eq!(comparison.warnings().first().and_then(|it| it.subject.as_deref()), subject);
    }
    Ok(())
}

fn a_total_has_no_time_that_it_would_count_twice() -> Result {
    let row = |context| json!({"context": context, "calls": 1, "time_ns": 10});
    for (contexts, time) in
        [(["nmi", "nmi"], Some(20)), (["nmi", "softirq"], None), (["vector", "nmi"], None)]
    {
        let rows: Vec<perf_irq::Row> = serde_json::from_value(json!(contexts.map(row)))?;
        let total = perf_irq::Row::total(&rows).context("no total")?;
        assert_eq!((total.calls, total.time_ns), (Some(2), time));
    }
    Ok(())
}

fn each_change_says_whether_it_was_tested() -> Result {
    let dir = scratch_dir()?;
    for (a, b, expected) in [
        ([1; 3], [2; 3], "not tested"),
        ([80, 100, 120], [90, 110, 130], "within spread"),
        ([99, 100, 101], [199, 200, 201], "beyond spread"),
    ] {
        store(&dir.path().join("a"), RECORD, "db1", 1, a)?;
        store(&dir.path().join("b"), RECORD, "db1", 1, b)?;
        assert_eq!(verdicts(&diff(dir.path(), "a b")?), [expected, expected, "not tested"]);
        for format in ["text", "csv"] {
            let run = perf_irq("diff a b --format").arg(format).dir(&dir).run()?.ok()?;
            let ends = |name, words| {
                run.stdout.lines().any(|line| line.contains(name) && line.ends_with(words))
            };
            assert!(ends("calls", expected) && ends("max", "not tested"), "{run}");
        }
    }
    Ok(())
}

fn a_diff_of_json_names_the_command_that_stores_runs() -> Result {
    let json = checkout().join("tests/stat/fixtures/version-1.json");
    perf_irq("diff").args([&json, &json]).run()?.exits(2)?.stderr_has("stat record").map(drop)
}

fn totals_of_one_session_become_what_each_added() -> Result {
    need::bpf()?;
    let (dir, tid) = (scratch_dir()?, rustix::thread::gettid().as_raw_nonzero().get() as u32);
    let net_rx = || Session::builder().softirq("NET_RX").no_events();
    let (mut session, mut totals) = (net_rx().tid(tid).start()?, Vec::new());
    for _ in 0..3 {
        load::loopback(1000)?;
        totals.push(session.snapshot()?);
    }
    let calls = |snapshot: &Snapshot| snapshot.rows.iter().filter_map(|row| row.calls).sum::<u64>();
    let [first, second, all] = [0, 1, 2].map(|at| calls(&totals[at]));
    let (rounds, run) = ([first, second - first, all - second], Run::new(totals.clone()));
    assert!(rounds.iter().all(|calls| *calls > 500), "{rounds:?}");
    assert_eq!(Vec::from_iter(run.repeats().iter().map(|it| calls(&it.snapshot))), rounds);
    let mean = Comparison::new(&run, &run)?.contexts()[0].change("calls").map(|it| it.means()[0]);
    assert_eq!(mean, Some(Some(all as f64 / 3.0)));

    let measurements = Vec::from_iter(totals.iter().cloned().map(Measurement::from));
    let (setup, last) = (Setup::default(), &totals[2].rows[0]);
    let report = Report::new(&setup, &measurements, &[])?;
    let sum = report.lines()[0].row();
    assert_eq!((sum.calls, sum.time_ns, sum.max_ns), (last.calls, last.time_ns, last.max_ns));
    assert_eq!(sum.time_histogram, last.time_histogram);

    let mut recorder = Recorder::create(dir.path().join("run"), &setup)?;
    measurements.chunks(1).try_for_each(|one| recorder.add(one))?;
    recorder.finish()?;
    let stored = Reader::open(dir.path().join("run"))?.map(|it| Ok(calls(&it?.snapshot)));
    assert_eq!(stored.collect::<Result<Vec<_>>>()?, rounds);

    let mut joined = totals[0].clone();
    totals[1..].iter().for_each(|later| joined.append(later));
    assert_eq!(calls(&joined), all);

    for (other, why) in [(totals[0].clone(), "interval"), (net_rx().start()?.snapshot()?, "tasks")]
    {
        let refusal = Run::new([totals[1].clone(), other]).store(dir.path().join("refused"));
        assert!(refusal.err().context(why)?.to_string().contains(why));
    }
    Ok(())
}
