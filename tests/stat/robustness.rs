//! Bad input, missing rights, signals and closed pipes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};

use perf_irq_tests::{
    Cmd, Result, Rows, Signal, Test, binary, need, perf_irq, scratch_dir, skip, tests, wait_until,
};

const NOBODY: u32 = 65534;

pub fn tests() -> Vec<Test> {
    tests![
        bad_usage_starts_and_overwrites_nothing,
        no_rights_exits_1_with_the_fix,
        a_cgroup_of_v1_is_called_that,
        an_unsupported_event_leaves_the_rest_counting,
        the_workloads_status_comes_through,
        a_signal_prints_the_results,
        a_duration_stops_the_workload,
        nothing_stays_in_the_kernel_after_kill,
        closed_pipes_and_full_disks_do_not_panic,
        another_users_link_is_not_followed,
        completions_and_manual_pages_are_made,
    ]
}

fn bad_usage_starts_and_overwrites_nothing() -> Result {
    let dir = scratch_dir()?;
    fs::write(dir.path().join("out"), "precious")?;
    for (options, message) in [
        ("--hardirq=99999", "no interrupt line"),
        ("--irq=no-such-handler", "list irqs"),
        ("--softirq=NETRX", "NET_RX"),
        ("-e cyclse", "cycles"),
        ("-C 60000", "no CPU 60000"),
        ("--duration 5parsecs", "50us"),
        ("--filter vec==3", "-e"),
        ("--metric x=1+", "1+"),
        ("--budget max=50", "50us"),
        ("--unbound --budget calls=0", "about interrupts"),
        ("--outside-irq --softirq=all", "--outside-irq"),
    ] {
        for command in ["stat", "stat record"] {
            let run = perf_irq(command).words(options).words("-o out touch ran").dir(&dir).run()?;
            run.exits(2)?.stderr_has(message)?;
            assert_eq!(fs::read_dir(&dir)?.count(), 1, "{options}");
            assert_eq!(fs::read_to_string(dir.path().join("out"))?, "precious", "{options}");
        }
    }
    Ok(())
}

fn a_cgroup_of_v1_is_called_that() -> Result {
    need::bpf()?;
    need::root()?;
    // A hierarchy with a name and no controller changes nothing, and ends with its namespace.
    let dir = scratch_dir()?;
    let script = r#"mount -t cgroup -o none,name=perf-irq-test none "$0" || exit 77; exec "$@" -G "$0" true"#;
    for options in ["stat -n", "stat --unbound -e cs"] {
        let command = Cmd::new(need::tool("unshare")?).args(["-m", "sh", "-c", script]);
        let run = command.arg(dir.path()).arg(binary()).words(options).run()?;
        if run.code == Some(77) {
            return skip("cgroup v1 can't be mounted here");
        }
        run.exits(2)?.stderr_has("is in the cgroup v1 hierarchy")?;
    }
    Ok(())
}

fn no_rights_exits_1_with_the_fix() -> Result {
    need::root()?;
    // The checkout may be closed to other users.
    let dir = tempfile::tempdir()?;
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o755))?;
    fs::copy(binary(), dir.path().join("perf-irq"))?;
    let as_nobody =
        Cmd::new(need::tool("setpriv")?).words("--reuid 65534 --regid 65534 --clear-groups");
    let run = as_nobody.arg(dir.path().join("perf-irq")).words("stat -n echo ran").run()?;
    assert!(run.exits(1)?.stderr_has("CAP_BPF")?.stdout.is_empty());
    Ok(())
}

fn an_unsupported_event_leaves_the_rest_counting() -> Result {
    need::bpf()?;
    if need::pmu().is_ok() {
        return skip("this machine counts cycles");
    }
    perf_irq("stat -e cycles,cs --softirq=HI true").run()?.ok()?.stderr_has("<not supported>")?;
    let report =
        perf_irq("stat -e cycles,cs --softirq=HI --format json true").run()?.ok()?.json()?;
    let events = &report.row("softirq", "HI")?["events"];
    assert!(events["cycles"]["state"] == "not-supported" && events["cycles"]["value"].is_null());
    assert_eq!(events["cs"]["state"], "counted");
    Ok(())
}

fn the_workloads_status_comes_through() -> Result {
    need::bpf()?;
    perf_irq("stat -n sh -c").arg("exit 42").run()?.exits(42)?.stderr_has("time elapsed")?;
    perf_irq("stat -n sh -c").arg("kill -9 $$").run()?.exits(137)?;
    perf_irq("stat -n no-such-program").run()?.exits(127)?.stderr_has("no-such-program")?;
    perf_irq("stat -n /dev/null").run()?.exits(126)?;
    // After `--`, even `record` is a program's name.
    perf_irq("stat -n -- record").run()?.exits(127)?;
    Ok(())
}

fn a_signal_prints_the_results() -> Result {
    need::bpf()?;
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let mut running = perf_irq("stat -n --format json -I 10 --summary").spawn()?;
        running.wait_for("schema")?;
        running.signal(signal)?;
        let reports = running.wait()?.ok()?.json_lines()?;
        assert!(reports.last().is_some_and(|summary| summary["interval_end_ns"].is_null()));

        let mut running = perf_irq("stat -n sh -c").arg("echo up; exec sleep 100").spawn()?;
        running.wait_for("up")?;
        running.signal(signal)?;
        running.wait()?.exits(status)?.stderr_has("time elapsed")?;
    }
    Ok(())
}

fn a_duration_stops_the_workload() -> Result {
    need::bpf()?;
    let report =
        perf_irq("stat -n --duration 50ms --format json sleep 1000").run()?.ok()?.json()?;
    assert!(report.number(&["elapsed_ns"])? >= 50_000_000);
    Ok(())
}

fn nothing_stays_in_the_kernel_after_kill() -> Result {
    need::bpf()?;
    need::root()?;
    let bpftool = need::tool("bpftool")?;
    // The workload outlives us, and must not keep anything of ours open.
    let mut running = perf_irq("stat -e cs sh -c").arg("echo up; exec sleep 100").spawn()?;
    running.wait_for("up")?;
    let mut objects = Vec::new();
    for file in fs::read_dir(format!("/proc/{}/fdinfo", running.pid()))? {
        for line in fs::read_to_string(file?.path()).unwrap_or_default().lines() {
            if let Some((kind @ ("prog" | "map"), id)) = line.split_once("_id:") {
                objects.push(format!("{kind} show id {}", id.trim()));
            }
        }
    }
    let exists =
        |object: &String| Cmd::new(&bpftool).words(object).run().map(|run| run.code == Some(0));
    assert!(exists(&objects[0])?);
    running.signal(Signal::KILL)?;
    for object in &objects {
        wait_until(object, || exists(object).map(|exists| !exists))?;
    }
    Ok(())
}

fn closed_pipes_and_full_disks_do_not_panic() -> Result {
    need::bpf()?;
    let shell =
        |script: &str| Cmd::new("bash").words("-o pipefail -c").arg(script).arg(binary()).run();
    for script in [
        "$0 stat -n -I 1 --format csv | head -1",
        "$0 stat -n -I 1 2>&1 | head -1",
        "$0 list irqs | true",
    ] {
        assert!(!shell(script)?.ok()?.stderr.contains("panicked"));
    }
    shell("$0 stat -n -I 1 --format json sh -c 'sleep 0.2; exit 7' | true")?.exits(7)?;
    perf_irq("stat -n -o /dev/full true")
        .run()?
        .exits(1)?
        .stderr_has("/dev/full: No space left")?;
    Ok(())
}

fn another_users_link_is_not_followed() -> Result {
    need::root()?;
    let dir = scratch_dir()?;
    let path = |name| dir.path().join(name);
    fs::write(path("roots"), "precious")?;
    for (link, target) in [("file", "roots"), ("directory", ".")] {
        symlink(target, path(link))?;
        lchown(path(link), Some(NOBODY), None)?;
    }
    for command in
        ["list irqs -o file", "list irqs -o directory/roots", "stat record --unbound -o file true"]
    {
        perf_irq(command).dir(&dir).run()?.exits(2)?.stderr_has("symbolic link")?;
        assert_eq!(fs::read_to_string(path("roots"))?, "precious");
    }
    Ok(())
}

fn completions_and_manual_pages_are_made() -> Result {
    let dir = scratch_dir()?;
    let script = perf_irq("completions bash").run()?.ok()?.stdout_has("--hardirq")?.stdout;
    fs::write(dir.path().join("completions"), script)?;
    Cmd::new("bash").words("-n completions").dir(&dir).run()?.ok()?;
    perf_irq("man .").dir(&dir).run()?.ok()?;
    assert!(fs::read_to_string(dir.path().join("perf-irq-stat-record.1"))?.contains("hardirq"));
    Ok(())
}
