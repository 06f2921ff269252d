//! Nowhere to put the results.

use std::fs;

use perf_irq_tests::{
    Cmd, Result, Rows, Test, ensure, load, need, perf_irq, scratch_dir, tests, wait_until,
};

use crate::containers::need_namespaces;
use crate::files::{WRITERS, with_inputs};
use crate::kernel::Objects;
use crate::trial::{DATAGRAMS, STAT, Trial, under, with_mounts};

pub fn tests() -> Vec<Test> {
    tests![
        every_command_reports_a_full_disk,
        a_disk_that_fills_keeps_what_was_recorded,
        a_reader_that_leaves_ends_the_run,
        a_budget_and_a_workload_outlive_the_reader,
        a_stored_run_is_whole_though_printing_fails,
        a_report_that_is_refused_keeps_the_last_one,
        closed_streams_do_not_spoil_a_file,
    ]
}

fn every_command_reports_a_full_disk() -> Result {
    need_namespaces()?;
    let dir = with_inputs()?;
    let full = "mount -t tmpfs -o size=4k none work; cd work; cat /dev/zero >filler 2>&- || :";
    for (words, file) in WRITERS {
        let run = under(with_mounts(full), words).dir(&dir).run()?;
        ensure!(matches!(run.code, Some(1 | 2)), "expected a failure from {run}");
        let run = run.stderr_has("No space left")?.stderr_has(file)?.stderr_has("make room")?;
        ensure!(!run.stderr.contains("can be read"), "nothing was written by {run}");
    }
    for words in ["list irqs", "stat --unbound --format json true", "script -i ../samples"] {
        let redirected = with_mounts(&format!("{full}; exec >out"));
        under(redirected, words).dir(&dir).run()?.exits(1)?.stderr_has("No space left")?;
    }
    Ok(())
}

fn a_disk_that_fills_keeps_what_was_recorded() -> Result {
    need_namespaces()?;
    let dir = scratch_dir()?;
    fs::create_dir(dir.path().join("disk"))?;
    // The disk goes with the namespace, so the file is copied off it.
    let script = "mount -t tmpfs -o size=4m none disk; cd disk; set +e; \"$@\"; status=$?; \
                  cp perf.data ..; exit $status";
    let words = "record --softirq=NET_RX -e net:netif_receive_skb -c 1";
    let mut trial = Trial::start(under(with_mounts(script), words).dir(&dir))?;
    let disk = format!("/proc/{}/cwd", trial.running.pid());
    load::loopback(DATAGRAMS)?;
    let samples_in = |path: &str| {
        let read = perf_irq("report --format json -i").arg(path).dir(&dir).run()?;
        read.ok()?.stderr_has("not finished")?.json()?.number(&["samples"])
    };
    wait_until("the first samples", || {
        Ok(samples_in(&format!("{disk}/perf.data")).is_ok_and(|samples| samples >= DATAGRAMS))
    })?;
    assert!(fs::write(format!("{disk}/filler"), vec![1; 4 << 20]).is_err());
    load::loopback(DATAGRAMS)?;
    trial.running.wait_for("No space left")?;
    trial.end()?.run.exits(1)?.stderr_has("perf.data")?;
    assert!(samples_in("perf.data")? >= DATAGRAMS);
    Ok(())
}

fn a_reader_that_leaves_ends_the_run() -> Result {
    need::bpf()?;
    // The reader takes a byte, and stays until our own input ends.
    let pipeline =
        "exec 3<&0; \"$@\" | { head -c1 >/dev/null; echo '<read>' >&2; read -r _ <&3; :; }";
    for words in ["stat -n -I 10 --format json", "top -d 100ms", "trace", "trace --format csv"] {
        let shell = Cmd::new("bash").words("-o pipefail -c").arg(pipeline).arg("bash");
        let mut running = under(shell, words).spawn()?;
        running.wait_for("<read>")?;
        let objects = Objects::of_group(running.pid());
        let run = running.wait()?.ok()?;
        ensure!(objects.links() > 0 && !run.stderr.contains("error"), "{objects:?} of {run}");
        objects.wait_until_gone()?;
    }
    Ok(())
}

fn a_budget_and_a_workload_outlive_the_reader() -> Result {
    need::bpf()?;
    let unread = |words| {
        let shell = Cmd::new("bash").words("-o pipefail -c").arg("\"$@\" | true").arg("bash");
        under(shell, words)
    };
    for words in ["stat -n -I 10 --format json", "top -d 10ms", "trace"] {
        unread(words).words("-- sh -c").arg("sleep 0.2; exit 7").run()?.exits(7)?;
    }
    for words in ["stat -n -I 10 --format json", "trace"] {
        unread(words).words("--budget calls=0 --duration 200ms").run()?.exits(3)?;
    }
    Ok(())
}

fn a_stored_run_is_whole_though_printing_fails() -> Result {
    let dir = scratch_dir()?;
    let full = Cmd::new("sh").arg("-c").arg("exec \"$@\" >/dev/full").arg("sh");
    let words = "stat record --unbound -e cs --format json true";
    under(full, words).dir(&dir).run()?.exits(1)?.stderr_has("No space left")?;
    let run = perf_irq("stat report").dir(&dir).run()?.ok()?;
    ensure!(!run.stderr.contains("not finished"), "{run}");
    Ok(())
}

fn a_report_that_is_refused_keeps_the_last_one() -> Result {
    need::bpf()?;
    let dir = with_inputs()?;
    fs::write(dir.path().join("out"), "earlier")?;
    perf_irq("report -i samples --format svg --symbol none -o out").dir(&dir).run()?.exits(2)?;
    assert_eq!(fs::read_to_string(dir.path().join("out"))?, "earlier");
    Ok(())
}

/// A file that was opened as descriptor 1 or 2 would get the workload's output, or warnings.
fn closed_streams_do_not_spoil_a_file() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    let closed = Cmd::new("sh").arg("-c").arg("exec \"$@\" <&- >&- 2>&-").arg("sh");
    let command = under(closed, STAT).words("-v -o out sh -c").arg("echo noise; echo noise >&2; :");
    command.dir(&dir).run()?.ok()?;
    let report: serde_json::Value = serde_json::from_slice(&fs::read(dir.path().join("out"))?)?;
    assert_eq!(report.row("softirq", "NET_RX")?["events"]["cs"]["value"], 0);
    Ok(())
}
