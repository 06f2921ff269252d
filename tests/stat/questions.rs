//! Who was hit, what caused it, how long it waited, and budgets.

use perf_irq_tests::{Result, Rows, Test, load, need, perf_irq, tests};
use rustix::thread::{CpuSet, sched_setaffinity};
use serde_json::Value;

pub fn tests() -> Vec<Test> {
    tests![
        a_pinned_sender_is_the_victim_of_its_softirqs,
        a_pid_keeps_only_what_hit_it,
        block_softirqs_are_charged_to_the_disk,
        handlers_are_shown_with_their_functions,
        histograms_hold_every_call,
        a_budget_names_the_offender,
        the_workload_keeps_its_cpus,
    ]
}

/// Runs `load` in a thread of this process that is pinned to `cpu`.
pub fn on_cpu(cpu: usize, load: impl FnOnce() -> Result + Send) -> Result {
    let pinned = || {
        let mut cpus = CpuSet::new();
        cpus.set(cpu);
        sched_setaffinity(None, &cpus)?;
        load()
    };
    std::thread::scope(|scope| scope.spawn(pinned).join().expect("the load panicked"))
}

fn sum(report: &Value, key: &str, wanted: impl Fn(&Value) -> bool) -> Result<u64> {
    report.rows()?.iter().filter(|row| wanted(row)).map(|row| row.number(&[key])).sum()
}

fn a_pinned_sender_is_the_victim_of_its_softirqs() -> Result {
    need::bpf()?;
    let command = perf_irq("stat -n --softirq=NET_RX --by victim --format json");
    let report = command.around(|| on_cpu(0, || load::loopback(20_000)))?.ok()?.json()?;
    let is_us = |row: &Value| row["victim"]["pid"] == std::process::id();
    assert!(
        sum(&report, "calls", is_us)? >= 19_800 && sum(&report, "time_ns", is_us)? > 0,
        "{report}"
    );
    Ok(())
}

fn a_pid_keeps_only_what_hit_it() -> Result {
    need::bpf()?;
    let command =
        perf_irq("stat -n --by victim --format json -p").arg(std::process::id().to_string());
    let report = command.around(|| load::loopback(5000))?.ok()?.json()?;
    assert!(sum(&report, "calls", |row| row["name"] == "NET_RX")? >= 4950, "{report}");
    assert_eq!(sum(&report, "calls", |row| row["victim"]["pid"] == 0)?, 0, "{report}");
    Ok(())
}

fn block_softirqs_are_charged_to_the_disk() -> Result {
    need::bpf()?;
    let disk = load::Disk::find()?;
    let command = perf_irq("stat -n --softirq=BLOCK --by cause --format json");
    let before = perf_irq_tests::Interrupts::read_softirqs()?;
    let report = command.args(disk.workload(5000)).run()?.ok()?.json()?;
    if perf_irq_tests::Interrupts::read_softirqs()?.since(&before, "BLOCK")? < 3000 {
        return perf_irq_tests::skip("this disk completes its reads without the BLOCK softirq");
    }
    let line: u32 = disk.irq().parse()?;
    let (all, disks) = (
        sum(&report, "calls", |_| true)?,
        sum(&report, "calls", |row| row["cause"]["irq"] == line)?,
    );
    assert!(all >= 2500 && disks * 100 >= all * 99, "{report}");
    Ok(())
}

fn handlers_are_shown_with_their_functions() -> Result {
    need::bpf()?;
    need::root()?;
    let disk = load::Disk::find()?;
    let command = perf_irq("stat -n --by function --format json --hardirq").arg(disk.irq());
    let report = command.args(disk.workload(100)).run()?.ok()?.json()?;
    let function = report["rows"][0]["function"].as_str().unwrap_or("?");
    let symbols = std::fs::read_to_string("/proc/kallsyms")?;
    assert!(
        symbols.lines().any(|line| line.split_whitespace().nth(2) == Some(function)),
        "{report}"
    );
    Ok(())
}

fn histograms_hold_every_call() -> Result {
    need::bpf()?;
    for option in ["--hist", "--hist=cpu-clock"] {
        let command = perf_irq("stat --softirq=NET_RX --latency --format json").arg(option);
        let report = command.around(|| load::loopback(1000))?.ok()?.json()?;
        let row = report.row("softirq", "NET_RX")?;
        let buckets = row["histogram"].as_array().into_iter().flatten();
        let drawn = buckets.map(|bucket| bucket.number(&["count"])).sum::<Result<u64>>()?;
        // A call that ends while the row is being read may be in one figure and not the other.
        assert!(drawn >= 1000 && drawn.abs_diff(row.number(&["calls"])?) <= 2, "{row}");
        assert!(row.number(&["latency", "count"])? >= 990, "{row}");
    }
    let run =
        perf_irq("stat -n --softirq=NET_RX --hist --latency").around(|| load::loopback(100))?;
    run.ok()?.stderr_has("NET_RX: time per call")?.stderr_has("###")?.stderr_has("wait p99")?;
    Ok(())
}

fn a_budget_names_the_offender() -> Result {
    need::bpf()?;
    let run = |budget| {
        perf_irq("stat -n --softirq=NET_RX --format json --budget")
            .arg(budget)
            .around(|| load::loopback(100))
    };
    for (budget, limit) in
        [("calls=0", "calls"), ("max=1ns", "max"), ("p99=1ns", "p99"), ("cpu=0%", "cpu")]
    {
        run(budget)?.exits(3)?.stderr_has(&format!("over budget: softirq NET_RX: {limit} "))?;
    }
    // A call for which the kernel ran no probe leaves the budget unproven.
    let generous = run("max=1h,cpu=1000000%")?;
    let unseen = generous.json()?.number(&["dropped", "unseen"])?;
    generous.exits((unseen > 0).into())?;
    Ok(())
}

fn the_workload_keeps_its_cpus() -> Result {
    need::bpf()?;
    need::cpus(2)?;
    let allowed = |status: &str| {
        status.lines().find(|line| line.starts_with("Cpus_allowed_list")).map(String::from)
    };
    let own = allowed(&std::fs::read_to_string("/proc/thread-self/status")?).unwrap_or_default();
    let script = "grep -h Cpus_allowed_list /proc/self/status /proc/$PPID/status";
    let run = perf_irq("stat -n -C 1 -r 2 sh -c").arg(script).run()?.ok()?;
    let lines: Vec<_> = run.stdout.lines().collect();
    assert!(lines[0] == own && lines[2] == own && lines[1] != own && lines[3] != own, "{run}");
    Ok(())
}
