//! The machine is put back, whatever ends a trial.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::thread::sleep;
use std::time::Duration;

use perf_irq_tests::{
    Context, Result, Running, Signal, Test, binary, ensure, need, tests, wait_until,
};
use rustix::process::{Pid, kill_process};

use crate::sandbox::{DEFERRALS, JOURNAL, QUICK, SEND, Sandbox, TIMEOUT, is_soak};

const TWO: &str = "net/rx/gro_flush_timeout=5 net/rx/napi_defer_hard_irqs=3";

pub fn tests() -> Vec<Test> {
    tests![
        every_setting_of_a_veth_is_applied_and_survives_kills,
        a_signal_puts_everything_back_and_stops_the_workload,
        no_child_of_the_workload_outlives_its_run,
        a_value_that_somebody_else_sets_stays,
        undo_is_the_last_resort_and_one_trial_runs_at_a_time,
        a_write_that_is_refused_takes_the_earlier_ones_back,
        a_device_is_followed_by_its_index,
        a_command_is_reverted_once_even_if_we_die_while_it_runs,
        a_revert_that_fails_is_kept_for_undo,
        a_journal_that_is_not_safe_is_refused,
        another_namespaces_sysfs_is_refused,
    ]
}

/// A trial that stays on side B, in a workload that has written its id to the file `pid`.
fn stuck_on_b(sandbox: &Sandbox) -> Result<Running> {
    let pid = sandbox.directory.path().join("pid");
    let _ = fs::remove_file(&pid);
    let script =
        format!("if grep -q 5 {TIMEOUT}; then echo $$ >new; mv new pid; exec sleep 100; fi");
    let trial = sandbox.trial_of(&format!("{TWO} {QUICK}"), &script).spawn()?;
    wait_until("side B", || Ok(pid.exists()))?;
    Ok(trial)
}

fn kill_guardian(trial: &Running) -> Result {
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", trial.pid()))?;
    let is_it =
        |pid: &&str| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it == b"irq-try-guard\n");
    let pid = children.split_whitespace().find(is_it).context("no guardian")?;
    kill_process(Pid::from_raw(pid.parse()?).context("no id")?, Signal::KILL)?;
    wait_until("the guardian's end", || Ok(has_ended(pid)))
}

fn has_ended(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).map_or(true, |it| it.contains(") Z "))
}

fn is_as_it_was(sandbox: &Sandbox) -> Result {
    let values = [sandbox.read(TIMEOUT)?, sandbox.read(DEFERRALS)?];
    ensure!(values == ["0", "0"] && !sandbox.path(JOURNAL).exists(), "{values:?}");
    Ok(())
}

fn every_setting_of_a_veth_is_applied_and_survives_kills() -> Result {
    // GRO is read through ethtool's ioctl, which perf-irq does not use.
    const STATE: &str = r"cd /sys/class/net/rx
        cat queues/*/?ps_cpus threaded gro_flush_timeout napi_defer_hard_irqs | sed 's/^[0,]*\(.\)/\1/' | xargs
        perl -e 'socket S, 2, 2, 0; $v = pack LL, 0x2b; ioctl S, 0x8946, pack(q(a16Px16), rx, $v) or die; print +(unpack LL, $v)[1], $/'";
    need::cpus(2)?;
    need::tool("perl")?;
    let sandbox = Sandbox::new()?;
    need::file(sandbox.path("/sys/class/net/rx/threaded"))?;
    // The queues differ, and each must get its own value back.
    let before =
        sandbox.shell(&format!("echo 1 >/sys/class/net/rx/queues/rx-1/rps_cpus; {STATE}"))?;
    assert_eq!(before, "0 1 0 0 0 0 0\n0\n");
    let all =
        format!("net/rx/rps=1 net/rx/tx-1/xps=0-1 net/rx/gro=on net/rx/threaded=on {TWO} {QUICK}");
    let script = format!("({STATE}) >>seen");
    sandbox.trial_of(&format!("{all} --rounds 2 --warmup 0"), &script).run()?.ok()?;
    let during = "2 2 0 3 1 5 3\n1\n";
    assert_eq!(sandbox.shell("cat seen")?, [&before, during, during, &before].concat());

    let (kills, mut were_changed) = (if is_soak() { 300 } else { 12 }, 0);
    for kill in 0..kills {
        let trial = sandbox.trial(&format!("{all} --rounds 1000 -- true")).spawn()?;
        // Some die as they start, and the others at any point of a round.
        if kill % 4 > 0 {
            sandbox.await_value(DEFERRALS, "3")?;
        }
        sleep(Duration::from_micros(RandomState::new().hash_one(0) % 40_000));
        trial.signal_group(Signal::STOP)?;
        were_changed += usize::from(sandbox.shell(STATE)? != before);
        trial.signal_group(Signal::KILL)?;
        let run = trial.wait()?;
        sandbox.await_end()?;
        ensure!(sandbox.shell(STATE)? == before && !sandbox.path(JOURNAL).exists(), "after {run}");
    }
    print!("({were_changed} of {kills} kills found a change) ");
    Ok(())
}

fn a_signal_puts_everything_back_and_stops_the_workload() -> Result {
    let sandbox = Sandbox::new()?;
    let caught = [Signal::INT, Signal::TERM].map(|it| (it, Some(128 + it.as_raw())));
    for (signal, status) in caught.into_iter().chain([(Signal::USR1, None), (Signal::KILL, None)]) {
        let trial = stuck_on_b(&sandbox)?;
        if signal == Signal::INT { trial.signal_group(signal) } else { trial.signal(signal) }?;
        let workload = sandbox.shell("cat pid")?;
        wait_until("the workload's end", || Ok(has_ended(&workload)))?;
        sandbox.await_end()?;
        is_as_it_was(&sandbox)?;
        wait_until("a last word", || Ok(trial.stderr().contains("have been put back")))?;
        let run = trial.wait()?;
        ensure!(run.code == status && run.stdout.is_empty(), "{run}");
    }
    Ok(())
}

fn no_child_of_the_workload_outlives_its_run() -> Result {
    let sandbox = Sandbox::new()?;
    let words = format!("{TWO} {QUICK} --rounds 2 --warmup 0");
    sandbox.trial_of(&words, "sleep 100 & echo $! >>children").run()?.ok()?;
    let children = sandbox.shell("cat children")?;
    ensure!(children.lines().count() == 4, "{children}");
    wait_until("the children's end", || Ok(children.lines().all(has_ended)))
}

fn a_value_that_somebody_else_sets_stays() -> Result {
    let sandbox = Sandbox::new()?;
    // On side A, even the value of side B is somebody else's.
    for (side, theirs) in [(5, "77"), (0, "5")] {
        let script = format!("if grep -q {side} {TIMEOUT}; then echo {theirs} >{TIMEOUT}; fi");
        let run = sandbox.trial_of(&format!("{TWO} {QUICK}"), &script).run()?.exits(1)?;
        run.stderr_has(&format!("set net/rx/gro_flush_timeout to {theirs} during the trial"))?;
        ensure!(sandbox.read(TIMEOUT)? == theirs);
        fs::write(sandbox.path(TIMEOUT), "0")?;
        is_as_it_was(&sandbox)?;
    }
    let trial = stuck_on_b(&sandbox)?;
    fs::write(sandbox.path(TIMEOUT), "88")?;
    trial.signal_group(Signal::KILL)?;
    sandbox.await_end()?;
    ensure!(sandbox.read(TIMEOUT)? == "88" && sandbox.read(DEFERRALS)? == "0");
    Ok(())
}

fn undo_is_the_last_resort_and_one_trial_runs_at_a_time() -> Result {
    let sandbox = Sandbox::new()?;
    let trial = stuck_on_b(&sandbox)?;
    let second = || sandbox.trial(&format!("net/tx/gro_flush_timeout=1 {QUICK} -- true"));
    for refused in [second().spawn()?, sandbox.trial("--undo").spawn()?] {
        refused.wait()?.exits(1)?.stderr_has("another trial is running")?;
    }
    kill_guardian(&trial)?;
    drop(trial);
    second().run()?.exits(1)?.stderr_has("try --undo")?;
    let elsewhere = sandbox.enter("-m").words("unshare -n").arg(binary()).words("try --undo");
    elsewhere.run()?.exits(1)?.stderr_has("ran in the namespace")?;
    ensure!(sandbox.read(TIMEOUT)? == "5");
    sandbox.trial("--undo").run()?.ok()?.stdout_has("put back: net/rx/gro_flush_timeout to 0")?;
    is_as_it_was(&sandbox)?;
    sandbox.trial("--undo").run()?.ok()?.stdout_has("nothing to put back")?;

    // A trial does not go on unguarded.
    let trial = sandbox.trial(&format!("{TWO} {QUICK} --rounds 1000 -- sleep 0.05")).spawn()?;
    sandbox.await_value(TIMEOUT, "5")?;
    kill_guardian(&trial)?;
    trial.wait()?.exits(1)?.stderr_has("guards the trial was killed")?;
    is_as_it_was(&sandbox)
}

/// A veth without GRO has no NAPI to put in a thread.
fn a_write_that_is_refused_takes_the_earlier_ones_back() -> Result {
    let sandbox = Sandbox::new()?;
    need::file(sandbox.path("/sys/class/net/rx/threaded"))?;
    let run = sandbox.trial(&format!("{TWO} net/rx/threaded=1 {QUICK} -- true")).run()?;
    run.exits(1)?.stderr_has("cannot set net/rx/threaded to 1")?;
    is_as_it_was(&sandbox)
}

fn a_device_is_followed_by_its_index() -> Result {
    let sandbox = Sandbox::new()?;
    let rename = "ip link set dev rx down; ip link set dev rx name old; ip link add name rx type veth peer name other";
    let script = format!("if grep -q 5 {TIMEOUT}; then {rename}; echo 5 >{TIMEOUT}; exit 9; fi");
    sandbox.trial_of(&format!("{TWO} {QUICK}"), &script).run()?.exits(9)?;
    ensure!(
        sandbox.read("/sys/class/net/old/gro_flush_timeout")? == "0"
            && sandbox.read(TIMEOUT)? == "5"
    );

    let script = format!("if grep -q 3 {DEFERRALS}; then ip link delete dev rx; fi");
    let run = sandbox.trial_of(&format!("{TWO} {QUICK}"), &script).run()?;
    run.exits(1)?.stderr_has("no longer exists")?;
    ensure!(!sandbox.path(JOURNAL).exists());
    Ok(())
}

fn a_command_is_reverted_once_even_if_we_die_while_it_runs() -> Result {
    const SLOW: &str = "touch begun; while [ ! -e go ]; do sleep 0.02; done;";
    let sandbox = Sandbox::new()?;
    let trial = |apply: &str, revert: &str| {
        let commands = [format!("--apply={apply} mkdir on"), format!("--revert={revert} rmdir on")];
        let trial =
            sandbox.trial(&format!("{QUICK} --rounds 4 --score =(.+) --format csv")).args(commands);
        trial.args(["--", "sh", "-c", "if [ -e on ]; then echo =12; else echo =10; fi"])
    };
    trial("", "").run()?.ok()?.stdout_has("mkdir on,worse,4,10.0,12.0,0.2,")?;
    for (apply, revert) in [(SLOW, ""), ("", SLOW)] {
        let trial = trial(apply, revert).spawn()?;
        wait_until("the command", || Ok(sandbox.directory.path().join("begun").exists()))?;
        trial.signal_group(Signal::KILL)?;
        sandbox.shell("sleep 0.1; touch go")?;
        sandbox.await_end()?;
        ensure!(sandbox.shell("rm begun go; ls")?.is_empty() && !sandbox.path(JOURNAL).exists());
    }
    Ok(())
}

fn a_revert_that_fails_is_kept_for_undo() -> Result {
    let sandbox = Sandbox::new()?;
    let commands = ["--apply", "touch on", "--revert", "cat key && rm on", "--", "true"];
    let run = sandbox.trial(QUICK).args(commands).run()?.exits(1)?;
    run.stderr_has("NOT as it was")?.stderr_has("cat: key")?;
    sandbox.trial("--undo").run()?.exits(1)?;
    sandbox.shell("touch key")?;
    // It runs where the trial did.
    sandbox.enter("-n -m").words("env -C /").arg(binary()).words("try --undo").run()?.ok()?;
    ensure!(sandbox.shell("ls")? == "key\n");
    Ok(())
}

fn a_journal_that_is_not_safe_is_refused() -> Result {
    let sandbox = Sandbox::new()?;
    for (set_up, reason) in [
        ("mkdir -m 777 perf-irq-try", "only root can write"),
        ("mkdir perf-irq-try; chown 1 perf-irq-try", "only root can write"),
        ("mkdir other; ln -s other perf-irq-try", "only root can write"),
        ("mkdir -m 700 perf-irq-try; echo '{' >perf-irq-try/journal", "cannot read"),
        ("mount -o remount,size=4k /run; head -c 4096 /dev/zero >full", "cannot write the journal"),
    ] {
        sandbox.shell(&format!("cd /run; rm -rf /run/perf-irq-try; {set_up}"))?;
        sandbox
            .trial(&format!("{TWO} {QUICK} -- touch ran"))
            .run()?
            .exits(1)?
            .stderr_has(reason)?;
    }
    ensure!(sandbox.shell("ls")?.is_empty());
    is_as_it_was(&sandbox)
}

/// Both have a device `rx` of the same index.
fn another_namespaces_sysfs_is_refused() -> Result {
    let (ours, other) = (Sandbox::new()?, Sandbox::new()?);
    other.enter("-n").arg(std::env::current_exe()?).args([SEND, "1000", "0"]).run()?.ok()?;
    let network = format!("--net=/proc/{}/ns/net", ours.holder.pid());
    let trial = other.enter("-m").args(["nsenter", &network]).arg(binary()).arg("try");
    trial
        .words(&format!("{TWO} {QUICK} -- true"))
        .run()?
        .exits(1)?
        .stderr_has("another network namespace")?;
    is_as_it_was(&other)
}
