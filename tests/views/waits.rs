//! `late` against threads that measure their own lateness. The guests add interrupts of known length.

use std::fs;
use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::Duration;

use perf_irq::late::Late;
use perf_irq_tests::waiting::{self, Quota, Stall, hog, now_ns, pin, spawn};
use perf_irq_tests::{Cgroup, Cmd, Context, Result, Rows, Test, ensure, need, perf_irq, tests};
use serde_json::{Value, json};

const HOG: Duration = Duration::from_millis(200);

pub fn tests() -> Vec<Test> {
    tests![
        a_quota_is_named_with_its_cgroup,
        a_hog_and_a_deadline_budget_are_named_and_ranked,
        a_task_that_is_starved_at_the_end_is_unfinished,
        a_datagram_is_timed_from_its_softirq_and_we_are_never_the_subject,
        a_cgroup_is_watched_and_judged_and_a_breach_runs_a_command,
        no_wait_proves_no_budget,
    ]
}

/// The long waits of this process during `load`, and the summary.
fn watch<T>(load: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Value>, Value)> {
    need::bpf()?;
    let (late, mut result) = (perf_irq("late --format json --slower-than 20ms -p"), None);
    let run =
        late.arg(std::process::id().to_string()).around(|| load().map(|it| result = Some(it)));
    let mut lines = run?.ok()?.json_lines()?;
    let summary = lines.pop().context("no summary")?;
    Ok((result.context("no load")?, lines, summary))
}

fn a_quota_is_named_with_its_cgroup() -> Result {
    need::root()?;
    let quota = Quota::new("/sys/fs/cgroup")?;
    let ([spinner, sleeper], lines, summary) = watch(|| quota.stalls(0))?;
    ensure!(spinner.check(&lines, "throttled", Quota::NAME)?["from"] == "preemption");
    sleeper.check(&lines, "throttled", Quota::NAME)?;
    ensure!(summary["culprits"][0]["source"] == "throttled", "{summary}");
    Ok(())
}

/// Runs `work` while a thread spins on CPU 0, and gives that thread's stall.
fn beside_a_spinner(work: impl FnOnce() -> Result) -> Result<Stall> {
    let (has_started, is_done) = (AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        let spinner = spawn(scope, "spinner", || {
            let pinned = pin(0);
            let stall = Stall::longest(Duration::ZERO, |_| {
                has_started.store(true, Relaxed);
                !is_done.load(Relaxed)
            });
            pinned.map(|()| stall)
        });
        let worked = perf_irq_tests::wait_until("the spinner", || Ok(has_started.load(Relaxed)));
        let worked = worked.and_then(|()| work());
        is_done.store(true, Relaxed);
        worked.and(spinner())
    })
}

fn a_hog_and_a_deadline_budget_are_named_and_ranked() -> Result {
    let hogged = || thread::scope(|scope| spawn(scope, "hog", || hog(0, |time| time < HOG))());
    let ((busy, deadline), lines, summary) =
        watch(|| Ok((beside_a_spinner(hogged)?, waiting::deadline_stall()?)))?;
    let line = busy.check(&lines, "task", "hog")?;
    ensure!(line["from"] == "preemption" && line["unfinished"] == false, "{line}");
    deadline.check(&lines, "throttled", "deadline budget")?;
    let culprits = summary["culprits"].as_array().context("no culprits")?;
    let mut first: Vec<_> = culprits[..2].iter().map(|it| it["name"].as_str()).collect();
    first.sort();
    ensure!(first == [Some("deadline budget"), Some("hog")], "{summary}");
    ensure!(summary.number(&["preemptions"])? >= 2);
    ensure!(summary.number(&["max_ns"])? >= line.number(&["late_ns"])?);
    Ok(())
}

fn a_task_that_is_starved_at_the_end_is_unfinished() -> Result {
    need::bpf()?;
    need::cpus(2)?;
    let late = Late::start(Late::builder().pid(std::process::id()).cpus(0).worst(10))?;
    let (is_over, mut end) = (AtomicBool::new(false), None);
    let stall = beside_a_spinner(|| {
        thread::scope(|scope| {
            let ender = spawn(scope, "ender", || {
                pin(1).and_then(|()| waiting::take_priority(1))?;
                sleep(2 * HOG);
                let end = (now_ns(), late.finish());
                is_over.store(true, Relaxed);
                Ok(end)
            });
            spawn(scope, "hog", || hog(0, |_| !is_over.load(Relaxed)))()?;
            end = Some(ender()?);
            Ok(())
        })
    })?;
    let (end_ns, finished) = end.context("no end")?;
    let (waits, summary) = finished?;
    let lines = Vec::from_iter(waits.iter().map(|wait| json!(wait)));
    let line = Stall { ns: end_ns - stall.start_ns, ..stall }.check(&lines, "task", "hog")?;
    ensure!(line["unfinished"] == true && summary.unfinished >= 1, "{line}");
    ensure!(summary.max_ns >= line["late_ns"].as_u64(), "{summary}");
    Ok(())
}

fn a_datagram_is_timed_from_its_softirq_and_we_are_never_the_subject() -> Result {
    need::bpf()?;
    let (receiver, late) =
        (UdpSocket::bind("127.0.0.1:0")?, Late::builder().pid(std::process::id()));
    receiver.set_read_timeout(Some(Duration::from_secs(30)))?;
    let late = Late::start(late)?;
    thread::scope(|scope| {
        let received = spawn(scope, "receiver", || {
            (0..20).try_for_each(|_| Ok(receiver.recv(&mut [0]).map(drop)?))
        });
        for _ in 0..20 {
            sleep(Duration::from_millis(5));
            receiver.send_to(&[0], receiver.local_addr()?)?;
        }
        received()
    })?;
    let (waits, summary) = late.finish()?;
    let its = waits.iter().filter(|wait| wait.task.comm == "receiver");
    let mut firsts = its.filter_map(|wait| Some(wait.interrupt.as_ref()?.to_string()));
    ensure!(firsts.any(|first| first == "softirq NET_RX for lo"), "{waits:?}");
    ensure!(waits.iter().all(|wait| !wait.task.comm.starts_with("perf-irq")), "{waits:?}");
    let is_marked = |it: &perf_irq::Source| it.ours == (it.pid == Some(std::process::id()));
    let mut sources = summary.culprits.iter().map(|it| &it.source);
    ensure!(sources.all(|it| it.name.as_deref() != Some("perf-irq-watch") || is_marked(it)));
    Ok(())
}

fn a_cgroup_is_watched_and_judged_and_a_breach_runs_a_command() -> Result {
    need::bpf()?;
    let (cgroup, scratch) = (Cgroup::new("late")?, tempfile::tempdir()?);
    // Its name would make a file, if a shell ever read it.
    let script = "echo $$ >$0; printf '$(>hacked)' >/proc/$$/comm; echo ready; while read -r line; do :; done";
    let mut shell = Cmd::new("sh").args(["-c", script]).arg(cgroup.processes()).spawn()?;
    shell.wait_for("ready")?;
    let late =
        perf_irq("late --budget max=1ns --format json --on-breach").arg("cat >>seen; echo done");
    let run = late.args(["-G", &cgroup.path]).dir(&scratch).around(|| {
        (0..10).try_for_each(|_| shell.write("\n").map(|()| sleep(Duration::from_millis(10))))
    })?;
    let pid = shell.pid();
    let mut lines = run.exits(3)?.stderr_has("waits: max")?.stderr_has("done")?.json_lines()?;
    ensure!((1..=10).contains(&lines.pop().context("no summary")?.number(&["wakeups"])?));
    ensure!(lines.iter().all(|line| line["task"]["pid"] == pid), "{lines:?}");
    let seen = fs::read_to_string(scratch.path().join("seen"))?;
    let first: Value = seen.lines().next().context("no breach")?.parse()?;
    ensure!(
        first["task"]["comm"] == "$(>hacked)" && !scratch.path().join("hacked").exists(),
        "{seen}"
    );
    Ok(())
}

fn no_wait_proves_no_budget() -> Result {
    need::bpf()?;
    let mut sleeper = Cmd::new("sh").args(["-c", "echo ready; read -r line"]).spawn()?;
    sleeper.wait_for("ready")?;
    let late = perf_irq("late --budget max=1s --duration 50ms -p").arg(sleeper.pid().to_string());
    late.run()?.exits(1)?.stderr_has("not proven")?.stderr_has("other processes").map(drop)
}
