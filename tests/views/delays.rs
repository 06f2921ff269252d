//! `noise` and `late` on this machine's own interrupts. The guests give them known causes.

use perf_irq_tests::load::Disk;
use perf_irq_tests::{Context, Interrupts, Result, Rows, Test, need, perf_irq, tests};
use serde_json::Value;

pub fn tests() -> Vec<Test> {
    tests![
        noise_counts_a_disks_interrupts_as_proc_does,
        noise_judges_a_budget_on_the_gaps,
        late_times_each_sleep_of_a_workload,
        mistakes_are_named,
    ]
}

/// The loop can't see an interrupt while another task has its CPU, but the gap holds it all the same.
fn noise_counts_a_disks_interrupts_as_proc_does() -> Result {
    need::bpf()?;
    let (disk, mut inside) = (Disk::find()?, 0);
    let cpus = std::fs::read_to_string("/sys/devices/system/cpu/online")?;
    let before = Interrupts::read()?;
    let run = perf_irq("noise --format json -C").arg(cpus.trim()).around(|| {
        let before = Interrupts::read()?;
        disk.read(1000)?;
        inside = Interrupts::read()?.since(&before, disk.irq())?;
        Ok(())
    })?;
    let outside = Interrupts::read()?.since(&before, disk.irq())?;
    let report = run.ok()?.stderr_has("busy")?.json()?;
    let row = report.row("hardirq", disk.handler())?;
    // A short handler can fit between two readings of the clock that are less than the threshold apart.
    assert!((inside * 95 / 100..=outside).contains(&row.number(&["hits"])?), "{inside}: {row}");
    assert!(row.number(&["own_ns"])? < row.number(&["lost_ns"])?, "{row}");
    Ok(())
}

fn noise_judges_a_budget_on_the_gaps() -> Result {
    need::bpf()?;
    // The workload shares the loop's CPU, and so makes gaps.
    let noise =
        |options| perf_irq("noise -C 0").words(options).words("taskset -c 0 sleep 0.1").run();
    noise("--budget max=100s --hist --worst 2")?
        .ok()?
        .stdout_has("all gaps")?
        .stdout_has("lost")?;
    noise("--budget max=2us")?.exits(3)?.stderr_has("above 2")?;
    let csv = noise("--format csv")?.ok()?;
    assert!(csv.stdout.starts_with("source,") && csv.stdout.contains("\ntask,"), "{csv}");
    Ok(())
}

fn late_times_each_sleep_of_a_workload() -> Result {
    need::bpf()?;
    let script = "import time; [time.sleep(0.002) for _ in range(50)]";
    let command =
        perf_irq("late --format json --slower-than 1ns --").arg(need::file("/usr/bin/python3")?);
    let mut lines = command.args(["-c", script]).run()?.ok()?.json_lines()?;
    let summary = lines.pop().context("no summary")?;
    let timed = lines.iter().filter(|wakeup| wakeup["timer"] == true).count();
    // A sleep can be over before the task has left its CPU.
    assert!((40..=50).contains(&timed), "{timed} wake-ups had a timer");
    let latest = lines.iter().map(|wakeup| wakeup["late_ns"].as_u64()).max().flatten();
    let preempted = lines.iter().filter(|wait| wait["from"] == "preemption").count();
    assert_eq!(
        [&summary["wakeups"], &summary["preemptions"], &summary["max_ns"]],
        [&Value::from(lines.len() - preempted), &preempted.into(), &latest.into()]
    );
    Ok(())
}

fn mistakes_are_named() -> Result {
    for (command, fix) in [
        ("noise true", "-C"),
        ("noise -C 0 --priority 100 true", "99"),
        ("late --period 1us --duration 1ms", "50us"),
        ("late -p 1 --priority 5 --duration 1ms", "own threads"),
        ("late --on-breach true --duration 1ms", "--slower-than"),
        ("late -G no-such-cgroup --priority 5 --duration 1ms", "own threads"),
        ("trace --on-breach true true", "--slower-than"),
        ("trace -i /dev/null", "has none"),
        ("trace -i /dev/null --softirq=NET_RX", "cannot be used with"),
        ("serve --on-breach true", "--incidents"),
        ("serve --max-incidents 3", "--incidents"),
    ] {
        perf_irq(command).run()?.exits(2)?.stderr_has(fix)?;
    }
    Ok(())
}
