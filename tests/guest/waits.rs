//! `late` against threads that measure their own lateness, behind interrupts and limits that we set.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::Duration;

use perf_irq_tests::waiting::{self, Quota, Stall, hog, now_ns, pin, spawn, take_priority};
use perf_irq_tests::{Cmd, Context, Result, Rows, Test, ensure, perf_irq};
use rustix::thread::{CpuSet, Pid, sched_setaffinity};
use serde_json::Value;

use crate::machine::{Guest, Setting, write};
use crate::measure::noted;
use crate::module::{Action, Lab, command, run, tune};
use crate::veth::{Mode, Network, Pair};

/// x86 guests' CPUs take turns, so a delay must be long beside a turn.
const DELAY: Duration = Duration::from_millis(600);
/// For a thread that was just started to get to where it waits.
const SETTLE: Duration = Duration::from_millis(100);

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.arm64 && guest.debian => [throttling_and_a_long_tasklet_are_named],
        guest.x86 && !guest.forced && !guest.newest => [a_steered_or_polled_datagram_is_timed_from_its_sender],
        // The newest real-time kernel now and then skips a probe, which leaves a wait incomplete.
        guest.rt && !guest.newest => [a_threaded_handler_is_timed_from_its_hardirq],
    ]
}

/// The long waits of this process during `load`.
fn watch<T>(load: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Value>)> {
    let (late, mut result) = (perf_irq("late --format json --slower-than 20ms -p"), None);
    let run =
        late.arg(std::process::id().to_string()).around(|| load().map(|it| result = Some(it)));
    let lines = noted(run?).ok()?.json_lines()?;
    Ok((result.context("no load")?, lines))
}

/// The time from an interrupt until a task that its tasklet wakes is running. `before` goes first.
fn await_tasklet(action: &Action, before: impl FnOnce() + Send) -> Result<Stall> {
    let fired_ns = AtomicU64::new(0);
    thread::scope(|scope| {
        let waiter = spawn(scope, "waiter", || {
            pin(0).and_then(|()| take_priority(80))?;
            command(format!("await {} 0", action.id))?;
            Ok(Stall::since(fired_ns.load(Relaxed)))
        });
        let fired = spawn(scope, "firer", || {
            pin(0)?;
            sleep(SETTLE);
            before();
            fired_ns.store(now_ns(), Relaxed);
            action.fire(1)
        });
        fired().and(waiter())
    })
}

fn check_first_link(line: &Value, context: &str, name: &str) -> Result {
    let first = &line["interrupt"];
    ensure!(
        line["from"] == "interrupt" && first["context"] == context && first["name"] == name,
        "{line}"
    );
    Ok(())
}

/// Linux 6.12 has a server for ordinary tasks in place of this limit.
fn real_time_stall() -> Result<Stall> {
    let _runtime = Setting::new("/proc/sys/kernel/sched_rt_runtime_us", 20_000)?;
    let spin =
        || take_priority(5).map(|()| Stall::longest(Duration::ZERO, |time| time < DELAY / 10));
    thread::scope(|scope| spawn(scope, "real-time", spin)())
}

fn throttling_and_a_long_tasklet_are_named() -> Result {
    const CGROUPS: &str = "/tmp/quotas";
    let lab = Lab::load()?;
    let action = lab.add("pci0 tasklet=30000000 wake=1 name=sound")?;
    fs::create_dir_all(CGROUPS)?;
    Cmd::new("mount").words("-t cgroup2 none").arg(CGROUPS).run()?.ok()?;
    write(&format!("{CGROUPS}/cgroup.subtree_control"), "+cpu")?;
    let quota = Quota::new(CGROUPS)?;
    let (([spinner, sleeper], deadline, tasklet, real_time), lines) = watch(|| {
        let (of_quota, deadline) = (quota.stalls(0)?, waiting::deadline_stall()?);
        let tasklet = await_tasklet(&action, || ())?;
        Ok((of_quota, deadline, tasklet, Guest::this().old.then(real_time_stall).transpose()?))
    })?;
    drop(quota);
    Cmd::new("umount").arg(CGROUPS).run()?.ok()?;
    let has_btf = Guest::this().btf;
    let (source, name) =
        if has_btf { ("throttled", Quota::NAME) } else { ("unexplained", "perhaps throttled") };
    ensure!(spinner.check(&lines, source, name)?["from"] == "preemption");
    ensure!(sleeper.check(&lines, source, name)?["from"] == "timer");
    if has_btf {
        deadline.check(&lines, "throttled", "deadline budget")?;
    } else {
        ensure!(lines.last().context("no summary")?.number(&["lost"])? > 0);
    }
    real_time.map(|it| it.check(&lines, "throttled", "real-time limit")).transpose()?;
    check_first_link(tasklet.check(&lines, "interrupt", "lab_tasklet")?, "hardirq", "sound")
}

/// CPU 0 sends its time, and RPS hands that to CPU 1, where a work item has interrupts off.
fn steered_stall(network: &Network, pair: &Pair) -> Result<Stall> {
    network.receivers.steer(&pair.rx, 1 << 1)?;
    tune("lab_work_b", format!("irqs_off_us={}", (SETTLE + DELAY).as_micros()))?;
    datagram_stall(pair, "holder", || pin(1).and_then(|()| run("lab_work_b", 1)))
}

/// The time from a datagram's sending until its receiver has it, while a thread of that name runs `hold`.
fn datagram_stall(pair: &Pair, name: &str, hold: fn() -> Result) -> Result<Stall> {
    let (sender, receiver) = pair.sockets()?;
    thread::scope(|scope| {
        let received = spawn(scope, "receiver", || {
            let mut sent = [0; 8];
            pin(2).and_then(|()| Ok(receiver.recv(&mut sent)?))?;
            Ok(Stall::since(u64::from_ne_bytes(sent)))
        });
        let sent = spawn(scope, "sender", || {
            // The first datagram is slow to send, as the emulator has yet to translate its code.
            pin(0).and_then(|()| pair.datagrams(1))?;
            let held = spawn(scope, name, hold);
            sleep(SETTLE);
            // This CPU can lose its turn, for 100 ms, before the datagram has left.
            let start_ns = now_ns();
            sender.send(&start_ns.to_ne_bytes())?;
            let sending_ns = now_ns() - start_ns;
            held().map(|()| sending_ns)
        });
        let sending_ns = sent();
        Ok(Stall { unsure_ns: sending_ns?.min(DELAY.as_nanos() as u64 / 4), ..received()? })
    })
}

/// CPU 0 sends its time to a device whose poll thread waits for CPU 1.
fn polled_stall(pair: &Pair) -> Result<Stall> {
    let is_its_thread = |task: &fs::DirEntry| {
        let comm = fs::read_to_string(task.path().join("comm"));
        comm.is_ok_and(|comm| comm.starts_with(&format!("napi/{}-", pair.rx)))
    };
    let poller = fs::read_dir("/proc")?.flatten().find(is_its_thread).context("no poll thread")?;
    let mut cpus = CpuSet::new();
    cpus.set(1);
    sched_setaffinity(Pid::from_raw(poller.file_name().to_string_lossy().parse()?), &cpus)?;
    datagram_stall(pair, "hog", || hog(1, |time| time < SETTLE + DELAY))
}

fn a_steered_or_polled_datagram_is_timed_from_its_sender() -> Result {
    let (_lab, network) = (Lab::load()?, Network::new()?);
    let pair = network.pair(1, Mode::Backlog)?;
    // There are no poll threads before Linux 5.12.
    let threaded = (!Guest::this().oldest).then(|| network.pair(2, Mode::Threaded)).transpose()?;
    let ((stall, polled), lines) = watch(|| {
        Ok((steered_stall(&network, &pair)?, threaded.as_ref().map(polled_stall).transpose()?))
    })?;
    if let Some((stall, pair)) = polled.zip(threaded) {
        check_first_link(stall.check(&lines, "task", "hog")?, "napi", &pair.rx)?;
    }
    let line = stall.check(&lines, "task", "kworker/1")?;
    ensure!(line["interrupt"]["device"] == *pair.rx, "{line}");
    check_first_link(line, "softirq", "NET_RX")
}

fn a_threaded_handler_is_timed_from_its_hardirq() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 tasklet=2 name=fieldbus")?;
    action.set("wake=1")?;
    let (stall, lines) = watch(|| {
        thread::scope(|scope| {
            let mut hogged = None;
            let stall = await_tasklet(&action, || {
                hogged = Some(spawn(scope, "hog", || hog(1, |time| time < SETTLE + DELAY)));
                sleep(SETTLE);
            });
            hogged.context("no hog")?().and(stall)
        })
    })?;
    check_first_link(stall.check(&lines, "task", "hog")?, "hardirq", "fieldbus")
}
