//! A budget passes only if all that it covers was measured, for all of the time asked.

use perf_irq_tests::{Cmd, Result, Run, Signal, Test, need, perf_irq, scratch_dir, tests};

/// No machine breaks it.
const LOOSE: &str = "--budget calls=1000000000";
const PROC: &str = "--backend proc --softirq=HI";

pub fn tests() -> Vec<Test> {
    tests![
        a_run_that_ends_during_its_delay_proves_nothing,
        a_signal_leaves_a_budget_unproven_unless_it_is_the_only_end,
        a_workload_that_ends_before_the_time_asked_proves_nothing,
        a_stored_run_that_was_cut_short_proves_nothing,
        work_items_are_not_selected_by_names_that_are_hidden,
        noise_judges_each_cpu_by_itself,
        a_clock_that_only_ticks_gives_calls_and_no_times,
    ]
}

/// Sends `signal` once the command has printed `sign`.
fn stopped(command: Cmd, sign: &str, signal: Signal) -> Result<Run> {
    let mut running = command.spawn()?;
    running.wait_for(sign)?;
    running.signal(signal)?;
    running.wait()
}

fn a_run_that_ends_during_its_delay_proves_nothing() -> Result {
    need::bpf()?;
    // A glob that matches no call leaves no row, so only the warning stands in the way of a pass.
    let run = perf_irq("stat -n -D 5000 --workqueue=deferred_probe_work_f* --budget calls=0 true")
        .run()?;
    run.exits(1)?.stderr_has("not proven: the run ended during --delay")?;
    Ok(())
}

fn a_signal_leaves_a_budget_unproven_unless_it_is_the_only_end() -> Result {
    need::bpf()?;
    for (command, sign) in [
        (format!("stat {PROC} -I 20"), "HI"),
        ("stat -n --softirq=HI -I 20".into(), "HI"),
        ("trace -n --softirq=HI".into(), "TIMESTAMP"),
        ("noise -C 0 --threshold 1ms".into(), "busy"),
    ] {
        let command = || perf_irq(&command).words(LOOSE);
        stopped(command().words("--duration 60s"), sign, Signal::TERM)?
            .exits(1)?
            .stderr_has("not proven: a signal ended the run early")?;
        stopped(command(), sign, Signal::INT)?.ok()?;
    }
    let counted = perf_irq("stat -I 20 --interval-count 3000").words(PROC).words(LOOSE);
    stopped(counted, "HI", Signal::TERM)?.exits(1)?;
    Ok(())
}

fn a_workload_that_ends_before_the_time_asked_proves_nothing() -> Result {
    need::bpf()?;
    let early = |command: &str| -> Result {
        let run = perf_irq(command).run()?;
        run.exits(1)?.stderr_has("ended the run early")?;
        Ok(())
    };
    for command in ["stat -n --softirq=HI", "trace -n --softirq=HI", "noise -C 0 --threshold 1ms"] {
        early(&format!("{command} {LOOSE} --duration 60s true"))?;
    }
    early(&format!("stat {PROC} {LOOSE} -I 1000 --interval-count 60 true"))?;
    let target = Cmd::new("sleep").arg("60").spawn()?;
    let follow = format!("stat -n --softirq=HI {LOOSE} -I 20 --duration 60s -p {}", target.pid());
    let mut following = perf_irq(&follow).spawn()?;
    following.wait_for("HI")?;
    target.signal(Signal::KILL)?;
    following.wait()?.exits(1)?.stderr_has("measured tasks ended the run early")?;

    let dir = scratch_dir()?;
    perf_irq("stat record").words(PROC).words("--duration 60s true").dir(&dir).run()?.ok()?;
    perf_irq("stat report").words(LOOSE).dir(&dir).run()?.exits(1)?.stderr_has("not proven")?;
    perf_irq("stat --timeout 60000").words(PROC).words(LOOSE).arg("true").run()?.ok()?;
    Ok(())
}

fn a_stored_run_that_was_cut_short_proves_nothing() -> Result {
    let dir = scratch_dir()?;
    let record = |options| perf_irq("stat record").words(PROC).words(options).dir(&dir);
    let judge = || perf_irq("stat report").words(LOOSE).dir(&dir).run();
    record("-I 20 --duration 50ms").run()?.ok()?;
    judge()?.ok()?;
    stopped(record("-I 20 --duration 60s"), "HI", Signal::TERM)?.ok()?;
    judge()?.exits(1)?.stderr_has("not proven: a signal")?;
    stopped(record("-I 20 --duration 60s"), "HI", Signal::KILL)?;
    judge()?.exits(1)?.stderr_has("not proven: the stored run is not whole")?;
    Ok(())
}

fn work_items_are_not_selected_by_names_that_are_hidden() -> Result {
    need::bpf()?;
    let setpriv = need::tool("setpriv")?;
    let limited = || Cmd::new(&setpriv).words("--inh-caps -syslog --bounding-set -syslog");
    let symbol = limited().words("grep -m1 -w vmstat_shepherd /proc/kallsyms").run()?.ok()?;
    let stat = limited().arg(perf_irq_tests::binary());
    let run = stat.words("stat -n --workqueue=vmstat_shepherd").words(LOOSE).arg("true").run()?;
    if symbol.stdout.starts_with("00000000") {
        run.exits(1)?.stderr_has("CAP_SYSLOG")?;
    } else {
        run.ok()?;
    }
    Ok(())
}

fn noise_judges_each_cpu_by_itself() -> Result {
    need::bpf()?;
    let command = perf_irq("noise -A -C 0 --format json --budget cpu=0%");
    let run = command.words("taskset -c 0 sleep 0.05").run()?.exits(3)?;
    let report = run.stderr_has("gaps on CPU 0: cpu")?.json()?;
    assert_eq!(report["per_cpu"][0]["lost_ns"], report["lost_ns"]);
    Ok(())
}

fn a_clock_that_only_ticks_gives_calls_and_no_times() -> Result {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    need::bpf()?;
    let (unshare, dir) = (need::tool("unshare")?, scratch_dir()?);
    std::fs::write(dir.path().join("clock"), "jiffies\n")?;
    let stat = |budget: &str| {
        let script = format!("mount --bind clock {SOURCE} && exec \"$@\"");
        let shell = Cmd::new(&unshare).words("-m sh -c").arg(script).arg("sh").dir(&dir);
        let options = "stat -n --format json --softirq=NET_RX --budget";
        let workload = ["bash", "-c", "echo > /dev/udp/127.0.0.1/9"];
        shell.arg(perf_irq_tests::binary()).words(options).arg(budget).args(workload).run()
    };
    let report = stat("calls=0,max=1ns")?.exits(3)?.json()?;
    let row = &report["rows"][0];
    assert!(row["calls"].as_u64() > Some(0), "{row}");
    assert!(["time_ns", "raw_time_ns", "max_ns", "p99_ns"].iter().all(|it| row[it].is_null()));
    stat("max=1ns")?.exits(1)?.stderr_has("not proven: the clock source jiffies")?;
    Ok(())
}
