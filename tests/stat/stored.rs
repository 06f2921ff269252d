//! `stat record`, `stat report` and `stat diff`, and perf's side of the same files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use perf_irq_tests::{
    Cmd, Result, Rows, Signal, Test, checkout, load, need, perf_irq, scratch_dir, tests,
};
use serde_json::Value;

use crate::unbound::WRITES;

pub fn tests() -> Vec<Test> {
    tests![
        a_report_shows_what_the_run_did,
        perf_reads_our_contexts,
        perf_and_we_read_each_others_totals,
        perf_splits_our_file_by_socket,
        a_killed_recording_keeps_its_intervals,
        an_earlier_recording_is_kept,
        a_diff_shows_the_change_and_the_spread,
        format_version_1_still_opens,
        files_of_release_b199067_open_whole,
        a_newer_or_damaged_file_is_refused,
    ]
}

fn a_report_shows_what_the_run_did() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    fs::write(dir.path().join("sets"), "mine { events { C = cs } twice = 2 * calls print twice }")?;
    for (options, view) in [
        ("-f sets --by victim,cause --latency --hist", ""),
        ("-e cs,cpu-clock -A --metric r=cs/calls", "--format json"),
        ("-e cs -I 5 --summary --per-socket", "--format csv"),
        ("-e cs -I 5", "-x,"),
    ] {
        let record = perf_irq("stat record").words(options).words(view).dir(&dir);
        let live = record.around(|| load::loopback(2000))?.ok()?;
        let _ = fs::remove_file(dir.path().join("sets"));
        let replay = perf_irq("stat report").words(view).dir(&dir).run()?.ok()?;
        assert_eq!((&live.stdout, &live.stderr), (&replay.stdout, &replay.stderr), "{options}");
        assert!(live.stdout.contains("NET_RX") || live.stderr.contains("NET_RX"));
    }
    Ok(())
}

/// The sum of the first field of perf's `-x,` lines for one event.
fn total(lines: &str, event: &str) -> u64 {
    let counts = lines.lines().filter_map(|line| {
        let fields: Vec<_> = line.split(',').collect();
        let at = fields.iter().position(|field| *field == event)?;
        fields[at - 2].parse::<u64>().ok()
    });
    counts.sum()
}

fn perf_reads_our_contexts() -> Result {
    need::bpf()?;
    need::root()?;
    let (perf, dir) = (need::tool("perf")?, scratch_dir()?);
    for options in ["", "-A", "-I 5", "-I 5 -A --by victim"] {
        let record =
            perf_irq("stat -e net:netif_receive_skb --format json").words(options).arg("record");
        let reports = record.dir(&dir).around(|| load::loopback(3000))?.ok()?.json_lines()?;
        let rows = reports.iter().flat_map(|report| report.rows().unwrap_or_default());
        let net_rx: Vec<_> = rows.filter(|row| row["name"] == "NET_RX").collect();
        let ours = |path: &[&str]| net_rx.iter().map(|row| row.number(path)).sum::<Result<u64>>();

        let perfs =
            Cmd::new(&perf).words("stat -x, report -i perf.data").dir(&dir).run()?.ok()?.stderr;
        assert_eq!(total(&perfs, "calls@softirq:NET_RX"), ours(&["calls"])?, "{options}\n{perfs}");
        let received = total(&perfs, "net:netif_receive_skb@softirq:NET_RX");
        assert_eq!(received, ours(&["events", "net:netif_receive_skb", "value"])?);
        assert!(received >= 3000);
    }
    Ok(())
}

fn perf_and_we_read_each_others_totals() -> Result {
    need::root()?;
    let (perf, dir) = (need::tool("perf")?, scratch_dir()?);
    let tool =
        |is_perf| if is_perf { Cmd::new(&perf) } else { perf_irq("") }.dir(&dir).words("stat -x,");
    for options in ["", "-a", "-a -A", "-a -I 100", "-a --per-socket"] {
        for perf_writes in [true, false] {
            let record =
                tool(perf_writes).words(if perf_writes { "record" } else { "record --unbound" });
            let record = record.words("-e page-faults,syscalls:sys_enter_write").words(options);
            let live = record.words(WRITES).run()?.ok()?.stderr;
            let read = tool(!perf_writes).words("report -i perf.data").run()?.ok()?.stderr;
            for event in ["page-faults", "syscalls:sys_enter_write"] {
                assert_eq!(total(&live, event), total(&read, event), "{options}\n{live}\n{read}");
            }
            assert!(total(&read, "syscalls:sys_enter_write") >= 1000);
        }
    }
    Ok(())
}

fn perf_splits_our_file_by_socket() -> Result {
    need::root()?;
    let (perf, dir) = (need::tool("perf")?, scratch_dir()?);
    let live =
        perf_irq("stat record --unbound -a -x, -e page-faults true").dir(&dir).run()?.ok()?;
    let read =
        Cmd::new(perf).words("stat -x, report -i perf.data --per-socket").dir(&dir).run()?.ok()?;
    assert!(read.stderr.starts_with('S'), "{read}");
    assert_eq!(total(&live.stderr, "page-faults"), total(&read.stderr, "page-faults"));
    Ok(())
}

fn a_killed_recording_keeps_its_intervals() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    let running = perf_irq("stat record -n -I 5 --format json").dir(&dir).spawn()?;
    perf_irq_tests::wait_until("three intervals", || Ok(running.stdout().lines().count() > 3))?;
    running.signal(Signal::KILL)?;
    let live = running.wait()?.stdout;
    let replay = perf_irq("stat report --format json").dir(&dir).run()?.ok()?;
    assert!(replay.stdout.starts_with(&live), "{live}\n{replay}");
    Ok(())
}

fn an_earlier_recording_is_kept() -> Result {
    let dir = scratch_dir()?;
    need::root()?;
    fs::write(dir.path().join("perf.data"), "earlier")?;
    perf_irq("stat record --unbound -e cs true").dir(&dir).run()?.ok()?;
    assert_eq!(fs::read_to_string(dir.path().join("perf.data.old"))?, "earlier");
    assert_eq!(fs::metadata(dir.path().join("perf.data"))?.permissions().mode() & 0o777, 0o600);
    perf_irq("stat report -o perf.data").dir(&dir).run()?.exits(2)?.stderr_has("overwrite")?;
    Ok(())
}

fn a_diff_shows_the_change_and_the_spread() -> Result {
    need::root()?;
    let dir = scratch_dir()?;
    for extra in ["", "count=1500"] {
        let record = perf_irq("stat record --unbound -r 2 -e syscalls:sys_enter_write").dir(&dir);
        record.words(WRITES).words(extra).run()?.ok()?;
    }
    let diff = perf_irq("stat diff perf.data.old perf.data --format json")
        .dir(&dir)
        .run()?
        .ok()?
        .json()?;
    let writes = &diff["rows"][0]["measures"][1];
    assert!(
        writes["change"] == 0.5 && writes["a_spread"] == 0.0 && writes["significant"] == true,
        "{diff}"
    );
    perf_irq("stat diff").dir(&dir).run()?.ok()?.stdout_has("+50.0%")?;
    perf_irq("stat diff --format csv").dir(&dir).run()?.ok()?.stdout_has(",1000.0,1500.0,")?;
    Ok(())
}

fn fixture(name: &str) -> std::path::PathBuf {
    checkout().join("tests/stat/fixtures").join(name)
}

/// Keys may be added to the output, but what was there must stay.
fn is_within(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(key, old)| is_within(old, &new[key])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_within(old, new))
        }
        _ => old == new,
    }
}

fn format_version_1_still_opens() -> Result {
    let report = || perf_irq("stat report --format json -i").arg(fixture("version-1.data"));
    let live: Value = serde_json::from_slice(&fs::read(fixture("version-1.json"))?)?;
    let replay = report().run()?.ok()?.json()?;
    assert!(is_within(&live, &replay), "{live}\n{replay}");

    let added = report().words("--metric double=2*time_ns/time_ns").run()?.ok()?.json()?;
    assert_eq!(added["total"]["metrics"]["double"], 2.0);
    report().words("-e formula-cpi").run()?.exits(2)?.stderr_has("counted only")?;
    report().words("--budget calls=0").run()?.exits(3)?;

    let same = perf_irq("stat diff --format json")
        .args([fixture("version-1.data"), fixture("version-1.data")]);
    let diff = same.run()?.ok()?.json()?;
    let per_call = &diff.row("softirq", "NET_RX")?["measures"][2];
    assert!(
        per_call["name"] == "time_ns/call"
            && per_call["change"] == 0.0
            && per_call["significant"] == false
    );
    Ok(())
}

/// Each .json is what that release itself reports of the file. The recording's warning has no code.
fn files_of_release_b199067_open_whole() -> Result {
    for (command, name) in [("stat report", "b199067-run"), ("report", "b199067-recording")] {
        let file = |extension| fixture(name).with_extension(extension);
        // A warning is shown as it was stored, and that release stored the Rust names.
        let stored = r#"`sample::Options::frequency(\"19997\")` or `sample::Options::jitter`"#;
        let then = fs::read_to_string(file("json"))?.replace("-F 19997 or --jitter", stored);
        let then: Value = serde_json::from_str(&then)?;
        let now =
            perf_irq(command).words("--format json -i").arg(file("data")).run()?.ok()?.json()?;
        assert!(then["rows"][0].is_object() && then["warnings"][0].is_string());
        assert!(is_within(&then, &now), "{then}\n{now}");
    }
    Ok(())
}

fn a_newer_or_damaged_file_is_refused() -> Result {
    let dir = scratch_dir()?;
    let bytes = fs::read(fixture("version-1.data"))?;
    let report = |bytes: &[u8]| {
        fs::write(dir.path().join("perf.data"), bytes)?;
        perf_irq("stat report").dir(&dir).run()
    };
    let (old, new) = (br#""version":1"#, br#""version":9"#);
    let mut newer = bytes.clone();
    while let Some(at) = newer.windows(old.len()).position(|window| window == old) {
        newer[at..at + new.len()].copy_from_slice(new);
    }
    report(&newer)?.exits(2)?.stderr_has("version 9")?;
    report(b"not a recording")?.exits(2)?.stderr_has("perf.data")?;
    let whole = report(&bytes)?.ok()?.stderr;
    for length in (0..bytes.len()).step_by(bytes.len() / 20) {
        let run = report(&bytes[..length])?;
        let is_honest = run.stderr == whole || run.stderr.contains("warning");
        assert!(
            run.code == Some(2) || (run.code == Some(0) && is_honest),
            "cut at {length}: {run}"
        );
    }
    Ok(())
}
