//! Profiles of ordinary programs.

use perf_irq_tests::{Context, Result, Test, binary, need, skip, tests};

use crate::support::{Bench, rows, sum};

const UNITS: [u32; 9] = [500, 1000, 1500, 2000, 5000, 10000, 20000, 40000, 80000];

pub fn tests() -> Vec<Test> {
    tests![
        nine_functions_get_their_shares_and_file,
        perf_names_the_same_functions,
        a_running_process_is_resolved_with_its_callers,
        outside_irq_follows_a_workload_into_its_children,
        a_report_elsewhere_has_the_same_names,
        a_program_that_is_gone_is_not_stored_in_silence,
        a_rebuilt_program_is_a_mismatch_and_not_a_guess,
        the_exit_status_is_the_workloads,
        an_ordinary_user_records_user_space,
    ]
}

fn nine_functions_get_their_shares_and_file() -> Result {
    let bench = Bench::new()?;
    bench.compile("")?;
    bench.perf_irq("record --unbound -e cpu-clock -F 19997 ./nine 5000").run()?.ok()?;
    let csv = bench.perf_irq("report --format csv --dso nine").run()?.ok()?.stdout;
    assert!(csv.starts_with("Function name,File name,Times Encountered,Percentage\n"), "{csv}");
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let rows: Vec<(String, String, u64, String)> =
        reader.deserialize().collect::<csv::Result<_>>()?;
    assert!(rows.iter().map(|row| row.2).sum::<u64>() >= 60_000, "{csv}");
    for units in UNITS {
        let row = rows.iter().find(|row| row.0 == format!("func{units}")).context(csv.clone())?;
        let share: f64 = row.3.trim_end_matches('%').parse()?;
        assert!((share - f64::from(units) / 1600.0).abs() <= 0.7, "func{units} in\n{csv}");
        assert_eq!(row.1, "nine.c");
    }
    Ok(())
}

fn perf_names_the_same_functions() -> Result {
    let bench = Bench::new()?;
    bench.compile("")?;
    bench.perf_irq("record --unbound -e cpu-clock -g --jitter ./nine 300").run()?.ok()?;
    let (ours, perfs) = (bench.report("")?, bench.perf_counts()?);
    assert_eq!(Some(perfs.values().sum()), ours["samples"].as_u64());
    for name in ["func80000", "func40000", "func20000"] {
        let theirs = perfs[&("cpu-clock".into(), name.into())];
        assert_eq!(sum(&ours, "samples", &[("symbol", name), ("context", "unbound")]), theirs);
    }
    Ok(())
}

fn a_running_process_is_resolved_with_its_callers() -> Result {
    let bench = Bench::new()?;
    bench.compile("-O0")?;
    let program = perf_irq_tests::Cmd::new(bench.path("nine")).arg("20000").spawn()?;
    let record = bench.perf_irq("record --unbound -e cpu-clock -g --duration 1s -p");
    record.arg(program.pid().to_string()).run()?.ok()?;
    let report = bench.report("--children --sort comm,symbol --dso nine")?;
    let main = rows(&report).find(|row| row["symbol"] == "main").context("no main")?;
    assert!(main["children"]["share"].as_f64() > Some(0.95) && main["share"].as_f64() < Some(0.05));
    assert_eq!(main["comm"], "nine");
    Ok(())
}

fn outside_irq_follows_a_workload_into_its_children() -> Result {
    need::bpf()?;
    let bench = Bench::new()?;
    bench.compile("")?;
    bench.perf_irq("record --outside-irq -e cpu-clock sh -c").arg("./nine 300; :").run()?.ok()?;
    let report = bench.report("--sort context,comm,symbol")?;
    assert!(sum(&report, "samples", &[("context", "outside"), ("symbol", "func80000")]) > 200);
    for row in rows(&report) {
        assert_eq!(row["context"], "outside");
        assert!(["nine", "sh"].contains(&row["comm"].as_str().unwrap_or_default()), "{row}");
    }
    Ok(())
}

/// Elsewhere has another name and word size, no kernel symbols, no libraries' debug files, and
/// another program in the place of ours, which has no build id to tell it by.
fn a_report_elsewhere_has_the_same_names() -> Result {
    const VIEWS: &str =
        "for view in 'report --children --sort dso,symbol' 'script' 'diff perf.data perf.data'
        do \"$0\" $view; done";
    const ELSEWHERE: &str = "hostname elsewhere; mount --bind /dev/null /proc/kallsyms
        [ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug
        mount --bind /bin/sh nine; mount --bind /dev/null dd; exec setarch linux32 sh -ec \"$1\" \"$0\"";
    let bench = Bench::new()?;
    need::tool("setarch")?;
    bench.compile("-O0 -Wl,--build-id=none")?;
    std::fs::copy(need::tool("dd")?, bench.path("dd"))?;
    let workload = "./nine 50; ./dd if=/dev/zero of=/dev/null bs=64k count=5000";
    bench.perf_irq("record --unbound -e cpu-clock -g sh -c").arg(workload).run()?.ok()?;
    let here = bench.tool("sh", "-ec")?.arg(VIEWS).arg(binary()).run()?.ok()?;
    let here = here.stdout_has("func80000")?.stdout_has(" main")?.stdout_has("vfs_read")?;
    let elsewhere = bench.tool("unshare", "-m -u sh -ec")?.arg(ELSEWHERE).arg(binary()).arg(VIEWS);
    let elsewhere = elsewhere.run()?.ok()?;
    let differing = here.stdout.lines().zip(elsewhere.stdout.lines()).find(|(a, b)| a != b);
    assert_eq!((differing, here.stdout.len()), (None, elsewhere.stdout.len()));
    assert!(!elsewhere.stderr.contains("no symbols for"), "{}", elsewhere.stderr);
    let file = std::fs::read(bench.path("perf.data"))?;
    assert!(!file.windows(14).any(|bytes| bytes == b"\"getaddrinfo\","), "it has unused names");
    Ok(())
}

/// It has no build id, so only its inode tells it from the program that takes its place.
fn a_program_that_is_gone_is_not_stored_in_silence() -> Result {
    for (change, why) in
        [("rm nine", "No such file"), ("cp /bin/sh new; mv new nine", "no longer the file")]
    {
        let bench = Bench::new()?;
        bench.compile("-Wl,--build-id=none")?;
        let record = bench.perf_irq("record --unbound -e cpu-clock sh -c");
        record.arg(format!("./nine 50; {change}")).run()?.ok()?.stderr_has(why)?;
    }
    Ok(())
}

/// perf's files carry no functions.
fn a_rebuilt_program_is_a_mismatch_and_not_a_guess() -> Result {
    let bench = Bench::new()?;
    bench.compile("")?;
    bench.perf_irq("record --unbound -e cpu-clock -o ours.data ./nine 100").run()?.ok()?;
    bench.tool("perf", "record -N -e cpu-clock ./nine 100")?.run()?.ok()?;
    bench.compile("-O0")?;
    assert_eq!(bench.report("-i ours.data --dso nine")?["rows"][0]["symbol"], "func80000");
    let report = bench.perf_irq("report --format csv --no-header --dso nine");
    let run = report.env("HOME", bench.path(".")).run()?.ok()?;
    let run = run.stderr_has("build id mismatch")?;
    assert!(
        run.stdout.starts_with("\"UNKNOWN\",\"UNKNOWN\",") && run.stdout.ends_with(",100.00%\n")
    );
    Ok(())
}

fn the_exit_status_is_the_workloads() -> Result {
    let bench = Bench::new()?;
    bench.perf_irq("record --unbound -e cpu-clock sh -c").arg("exit 7").run()?.exits(7)?;
    bench.perf_irq("record --unbound -e cpu-clock ./absent").run()?.exits(127).map(drop)
}

fn an_ordinary_user_records_user_space() -> Result {
    if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")?.trim() != "2" {
        return skip("kernel.perf_event_paranoid is not 2");
    }
    let bench = Bench::new()?;
    bench.compile("")?;
    std::fs::copy(binary(), bench.path("perf-irq"))?;
    std::os::unix::fs::chown(bench.path("."), Some(65534), None)?;
    let record = bench.tool("setpriv", "--reuid 65534 --regid 65534 --clear-groups ./perf-irq")?;
    record
        .words("record --unbound -e cpu-clock -g ./nine 100")
        .run()?
        .ok()?
        .stderr_has("cpu-clock:u")?;
    assert!(
        sum(&bench.report("--sort dso")?, "samples", &[("event", "cpu-clock:u"), ("dso", "nine")])
            > 100
    );
    Ok(())
}
