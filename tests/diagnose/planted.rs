//! Causes that a process can plant on this host. Each must be found first.

use std::fs;
use std::hint::black_box;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use perf_irq_tests::{Cmd, Result, Run, Test, ensure, load, need, perf_irq, skip, tests};
use rustix::thread::{CpuSet, MembarrierCommand, membarrier, sched_setaffinity};

use crate::first_problem;

const BRIEFLY: Duration = Duration::from_millis(500);

pub fn tests() -> Vec<Test> {
    let mut tests = tests![
        a_socket_that_is_not_read_is_named_with_its_process,
        short_sleeps_are_a_flood_of_timers,
        barriers_are_a_flood_of_ipis,
        unmapping_beside_a_thread_is_a_flood_of_shootdowns,
        two_tasks_disturb_a_cpu_that_should_be_left_alone,
        a_quota_is_not_an_interrupt,
    ];
    if crate::is_soak() {
        tests.extend(tests![the_closer_look_names_owners_and_layers]);
    }
    tests
}

fn diagnose(options: &str, load: impl FnOnce() -> Result) -> Result<Run> {
    perf_irq("diagnose --format json").words(options).around(load)
}

/// Repeats one step on CPU 0 and another on CPU 1, each ahead of the machine's other work.
fn on_two_cpus(first: impl Fn() -> Result + Sync, second: impl Fn() -> Result + Sync) -> Result {
    let repeat = |cpu, step: &(dyn Fn() -> Result + Sync)| {
        let mut cpus = CpuSet::new();
        cpus.set(cpu);
        sched_setaffinity(None, &cpus)?;
        let thread = rustix::thread::gettid().as_raw_pid().to_string();
        Cmd::new(need::tool("chrt")?).words("-f -p 1").arg(thread).run()?.ok()?;
        let end = Instant::now() + BRIEFLY;
        while Instant::now() < end {
            step()?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [scope.spawn(|| repeat(0, &first)), scope.spawn(|| repeat(1, &second))];
        threads.into_iter().try_for_each(|it| it.join().expect("the steps do not panic"))
    })
}

fn a_socket_that_is_not_read_is_named_with_its_process() -> Result {
    need::root()?;
    let mut socket = None;
    let run =
        diagnose("--backend proc", || load::overflow(10_000).map(|unread| socket = Some(unread)))?;
    let finding = first_problem(run, "receive_drops")?;
    let port = socket.map_or(Ok(0), |it| it.local_addr().map(|it| it.port()))?;
    ensure!(finding["subject"]["pid"] == std::process::id(), "{finding}");
    ensure!(finding["summary"].to_string().contains(&format!("port {port}")), "{finding}");
    let stat = perf_irq("stat --backend proc").around(|| load::overflow(10_000).map(drop))?;
    stat.ok()?.stderr_has("Finding: Sockets had no room").map(drop)
}

fn short_sleeps_are_a_flood_of_timers() -> Result {
    need::bpf()?;
    need::cpus(2)?;
    let has_no_slack = AtomicBool::new(false);
    let nap = || {
        if !has_no_slack.swap(true, Ordering::Relaxed) {
            rustix::thread::set_current_timer_slack(1.try_into().ok())?;
        }
        thread::sleep(Duration::from_micros(20));
        Ok(())
    };
    let rest = || {
        thread::sleep(BRIEFLY / 10);
        Ok(())
    };
    let finding = first_problem(diagnose("", || on_two_cpus(rest, nap))?, "timer_flood")?;
    ensure!(
        finding["subject"]["cpu"] == 1
            && finding["evidence"].to_string().contains("hrtimer_wakeup"),
        "{finding}"
    );
    Ok(())
}

/// It takes a run of full length.
fn the_closer_look_names_owners_and_layers() -> Result {
    need::bpf()?;
    let for_a_run = |step: &dyn Fn() -> Result| {
        rustix::process::setpriority_process(Some(rustix::thread::gettid()), -20)?;
        let end = Instant::now() + Duration::from_secs(10);
        while Instant::now() < end {
            step()?;
        }
        Ok(())
    };
    rustix::thread::set_current_timer_slack(1.try_into().ok())?;
    let nap = || {
        thread::sleep(Duration::from_micros(20));
        Ok(())
    };
    let finding = first_problem(diagnose("", || for_a_run(&nap))?, "timer_flood")?;
    ensure!(finding["subject"]["pid"] == std::process::id(), "{finding}");
    let flood = || load::overflow(2000).map(drop);
    let finding = first_problem(diagnose("", || for_a_run(&flood))?, "receive_drops")?;
    let evidence = finding["evidence"].to_string();
    ensure!(evidence.contains("that work was for") && evidence.contains("By layer"), "{finding}");
    Ok(())
}

fn barriers_are_a_flood_of_ipis() -> Result {
    need::bpf()?;
    need::cpus(2)?;
    membarrier(MembarrierCommand::RegisterPrivateExpedited)?;
    let barrier = || Ok(membarrier(MembarrierCommand::PrivateExpedited)?);
    let finding = first_problem(diagnose("", || on_two_cpus(barrier, || Ok(())))?, "ipi_flood")?;
    ensure!(finding["subject"]["cpu"] == 1, "{finding}");
    let has_senders = fs::read_to_string("/proc/kallsyms")?.contains("__traceiter_ipi_send_cpu");
    ensure!(!has_senders || finding["subject"]["pid"] == std::process::id(), "{finding}");
    Ok(())
}

fn unmapping_beside_a_thread_is_a_flood_of_shootdowns() -> Result {
    need::root()?;
    need::cpus(2)?;
    if !cfg!(target_arch = "x86_64") {
        return skip("only x86 counts shootdowns");
    }
    // The allocator maps and unmaps a block of this size each time.
    let map = || {
        black_box(Vec::<u8>::with_capacity(64 << 20));
        Ok(())
    };
    first_problem(diagnose("--backend proc", || on_two_cpus(map, || Ok(())))?, "tlb_shootdowns")
        .map(drop)
}

fn two_tasks_disturb_a_cpu_that_should_be_left_alone() -> Result {
    need::cpus(2)?;
    let pair =
        Cmd::new(need::tool("taskset")?).words("-c 1 sh -c").arg("yes | dd of=/dev/null bs=4k");
    let _pair = pair.spawn()?;
    let run = perf_irq("diagnose --format json --backend proc -C 1 --duration 500ms").run()?;
    let findings = run.json()?["findings"].clone();
    first_problem(run, "isolated_cpu_disturbed")?;
    let is_it = |it: &serde_json::Value| {
        it["severity"] == "problem" && it["summary"].to_string().contains("Tasks share")
    };
    ensure!(findings.as_array().into_iter().flatten().any(is_it), "{findings}");
    Ok(())
}

/// A cgroup that may use a tenth of a CPU.
struct Limited(PathBuf);

impl Limited {
    fn new(name: &str) -> Result<Self> {
        let versions = [
            ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "10000"),
            ("/sys/fs/cgroup", "cpu.max", "10000 100000"),
        ];
        for (top, file, limit) in versions {
            let path = PathBuf::from(top).join(name);
            if path.with_file_name("cgroup.procs").exists() && fs::create_dir(&path).is_ok() {
                let cgroup = Self(path);
                if fs::write(cgroup.0.join(file), limit).is_ok() {
                    return Ok(cgroup);
                }
            }
        }
        skip("needs cgroups with CPU quotas")
    }
}

impl Drop for Limited {
    fn drop(&mut self) {
        let _ = perf_irq_tests::wait_until("the cgroup to empty", || {
            Ok(fs::remove_dir(&self.0).is_ok())
        });
    }
}

fn a_quota_is_not_an_interrupt() -> Result {
    need::root()?;
    let name = format!("perf-irq-quota-{}", std::process::id());
    let cgroup = Limited::new(&name)?;
    let hog = Cmd::new("nice").words("-n -20 sh -c").arg("while :; do :; done").spawn()?;
    fs::write(cgroup.0.join("cgroup.procs"), hog.pid().to_string())?;
    for target in [format!("-p {}", hog.pid()), format!("-G {name}")] {
        let run = perf_irq("diagnose --format json --backend proc --duration 500ms")
            .words(&target)
            .run()?;
        let finding = first_problem(run, "throttled")?;
        ensure!(finding["subject"]["name"] == format!("/{name}"), "{finding}");
    }
    Ok(())
}
