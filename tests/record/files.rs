//! What becomes of the file: limits, signals, kills and full disks.

use std::os::unix::fs::PermissionsExt;

use perf_irq_tests::{Result, Running, Signal, Test, binary, skip, tests, wait_until};

use crate::support::{Bench, sum};

pub fn tests() -> Vec<Test> {
    tests![
        the_file_is_private_and_the_last_one_is_kept,
        a_killed_recording_opens_here_and_in_perf,
        a_full_disk_leaves_what_was_flushed,
        max_size_stops_the_run,
        overwrite_keeps_the_latest_and_dumps_on_request,
        lost_samples_are_reported_and_stored,
        kernel_symbols_travel_with_the_file,
    ]
}

const SPIN: &str = "record --unbound -e cpu-clock -g -F 9973";

fn bench() -> Result<Bench> {
    let bench = Bench::new()?;
    bench.compile("")?;
    Ok(bench)
}

fn perf_reads_it_alike(bench: &Bench) -> Result {
    let report = bench.report("")?;
    assert!(sum(&report, "samples", &[("symbol", "func80000")]) > 0, "{report}");
    assert_eq!(Some(bench.perf_counts()?.values().sum()), report["samples"].as_u64());
    Ok(())
}

fn the_file_is_private_and_the_last_one_is_kept() -> Result {
    let bench = Bench::new()?;
    std::fs::write(bench.path("perf.data"), "earlier")?;
    bench.perf_irq("record --unbound -e no-such-event true").run()?.exits(2)?;
    bench.perf_irq("record --unbound -e cpu-clock true").run()?.ok()?;
    assert_eq!(std::fs::read(bench.path("perf.data.old"))?, b"earlier");
    assert_eq!(bench.path("perf.data").metadata()?.permissions().mode() & 0o777, 0o600);
    Ok(())
}

fn wait_for_samples(bench: &Bench) -> Result {
    wait_until("samples are flushed", || {
        Ok(bench.path("perf.data").metadata().is_ok_and(|file| file.len() > 200_000))
    })
}

fn a_killed_recording_opens_here_and_in_perf() -> Result {
    let bench = bench()?;
    let record = bench.perf_irq(SPIN).words("./nine 20000").spawn()?;
    wait_for_samples(&bench)?;
    wait_until("the flush is whole", || Ok(bench.report("")?["samples"].as_u64() > Some(0)))?;
    record.signal_group(Signal::KILL)?;
    record.wait()?;
    bench.perf_irq("report").run()?.ok()?.stderr_has("not finished")?;
    perf_reads_it_alike(&bench)
}

/// The small disk is mounted in a namespace of its own, and goes with it.
fn a_full_disk_leaves_what_was_flushed() -> Result {
    let bench = bench()?;
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=400k none disk || exit 99
         \"$0\" {SPIN} -o disk/perf.data ./nine 20000; status=$?; cp disk/perf.data .; exit $status"
    );
    let run = bench.tool("unshare", "--mount sh -c")?.arg(script).arg(binary()).run()?;
    if run.stderr.contains("mount:") || run.stderr.contains("unshare:") {
        return skip("no tmpfs can be mounted here");
    }
    run.exits(1)?.stderr_has("No space left")?;
    perf_reads_it_alike(&bench)
}

fn max_size_stops_the_run() -> Result {
    let bench = bench()?;
    bench
        .perf_irq(SPIN)
        .words("--max-size 200K ./nine 600000")
        .run()?
        .ok()?
        .stderr_has("--max-size")?;
    assert!((190 << 10..=200 << 10).contains(&bench.path("perf.data").metadata()?.len()));
    perf_reads_it_alike(&bench)
}

fn overwrite_keeps_the_latest_and_dumps_on_request() -> Result {
    let bench = bench()?;
    std::fs::copy(bench.path("nine"), bench.path("later"))?;
    let record = bench.perf_irq(SPIN).words("--overwrite --max-size 200K sh -c");
    let mut record = record.arg("./nine 400; echo first; read go; ./later 400").spawn()?;
    record.wait_for("first")?;
    record.signal(Signal::USR2)?;
    record.wait_for("perf.data.1")?;
    record.write("\n")?;
    record.wait()?.ok()?;
    for (file, kept, gone) in [("perf.data.1", "nine", "later"), ("perf.data", "later", "nine")] {
        let report = bench.report(&format!("-i {file} --sort comm,symbol"))?;
        assert!(
            sum(&report, "samples", &[("comm", kept), ("symbol", "func80000")]) > 100,
            "{report}"
        );
        assert_eq!(sum(&report, "samples", &[("comm", gone)]), 0);
        assert!(bench.path(file).metadata()?.len() <= 200 << 10);
    }
    perf_reads_it_alike(&bench)
}

fn lost_samples_are_reported_and_stored() -> Result {
    let bench = bench()?;
    let record = bench.perf_irq(SPIN).words("-m 1 sh -c");
    let mut record: Running =
        record.arg("echo ready; read go; ./nine 200; echo spun; read go; ./nine 50").spawn()?;
    record.wait_for("ready")?;
    record.signal(Signal::STOP)?;
    record.write("\n")?;
    record.wait_for("spun")?;
    record.signal(Signal::CONT)?;
    record.write("\n")?;
    record.wait()?.ok()?.stderr_has("records were lost")?;
    assert!(bench.report("")?["lost"].as_u64() > Some(500));
    Ok(())
}

/// With symbols that are of no use on offer, as on another machine.
fn kernel_symbols_travel_with_the_file() -> Result {
    let bench = Bench::new()?;
    let words = "record --unbound -e cpu-clock -g dd if=/dev/zero of=/dev/null bs=1M count=3000";
    bench.perf_irq(words).run()?.ok()?;
    std::fs::write(bench.path("kallsyms"), "1000 T elsewhere\n")?;
    let here = bench.report("--children --dso kernel")?;
    assert!(here["rows"].as_array().into_iter().flatten().any(|row| row["symbol"] == "vfs_read"));
    assert_eq!(bench.report("--children --dso kernel --kallsyms kallsyms")?["rows"], here["rows"]);
    Ok(())
}
