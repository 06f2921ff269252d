//! `noise` against an exact count of instructions, and against the kernel's own osnoise tracer.

use std::thread::sleep;
use std::time::{Duration, Instant};

use perf_core::{EventList, OpenOptions};
use perf_irq_tests::{
    Cmd, Context, Interrupts, Result, Signal, Test, ensure, perf_irq, wait_until,
};
use serde_json::Value;

use crate::machine::{Guest, Setting, on_cpu};
use crate::measure::{INSTRUCTIONS, Report, close, figure, noted, report};
use crate::module::{Action, Lab};
use crate::raw;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.arm64 && guest.debian => [a_gap_is_the_whole_path_of_its_interrupt],
        guest.x86 => [each_interrupt_is_one_hit],
        guest.x86 && !guest.old && !guest.rt => [
            a_stall_that_begins_in_a_rest_is_a_gap,
            a_cpu_that_goes_offline_is_named_and_late_returns_to_it,
        ],
        guest.rt && !guest.old && !guest.newest => [the_counts_agree_with_rtla],
    ]
}

fn noise(options: &str, load: impl FnOnce() -> Result) -> Result<Value> {
    let cpu = Guest::this().target_cpu();
    report(perf_irq(&format!("noise --format json -C {cpu} {options}")), load)
}

/// The kernel's instructions in a busy loop of our own, for each interrupt of `action`.
fn whole_path(action: &Action) -> Result<f64> {
    let events: EventList = INSTRUCTIONS.parse()?;
    let counter = OpenOptions::cpu(0).open(events.events().next().context("no event")?)?;
    raw::outrank_interrupt_threads()?;
    let calls_before = action.truth()?.calls;
    counter.enable()?;
    raw::spin(20_000_000);
    let instructions = counter.read()?.context("the counter failed")?.value;
    Ok(instructions as f64 / (action.truth()?.calls - calls_before) as f64)
}

fn a_gap_is_the_whole_path_of_its_interrupt() -> Result {
    let lab = Lab::load()?;
    let (action, mut truth) = (lab.add("pci0 work=2000")?, 0.0);
    let report = noise("--worst 100000", || {
        action.every(Duration::from_micros(50))?;
        sleep(Duration::from_millis(30));
        truth = on_cpu(0, || whole_path(&action))?;
        action.every(Duration::ZERO)
    })?;
    let gaps = report["worst"].as_array().context("no gaps")?.iter();
    let gaps: Vec<_> = gaps.filter(|gap| gap["parts"].to_string().contains("lab0")).collect();
    ensure!(gaps.len() > 300, "only {} gaps", gaps.len());
    let median = gaps[gaps.len() / 2]["lost_ns"].as_f64().context("no length")?;
    figure(format!("{median} ns for {truth:.0} instructions"));
    close("the median gap", median, truth, 0.05)
}

fn each_interrupt_is_one_hit() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 work=200000")?;
    let report = noise("", || on_cpu(0, || action.fire(100)))?;
    let hits = report.sum("/hits", |row| row["name"] == "lab0")?;
    ensure!(hits == 100, "{hits} hits");
    Ok(())
}

/// Each tool takes its turn on the same CPU, under the same load. The emulator drops ticks when the
/// host is busy, so they differ between turns and are taken out of both counts.
fn the_counts_agree_with_rtla() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 threaded=1")?;
    let load = || on_cpu(0, || action.fire(1000));
    let ticks = || -> Result<f64> { Ok(Interrupts::read()?.line("LOC")?.counts[1] as f64) };

    // rtla counts in whole periods, so they are short, and the last one ends after the load.
    let rtla = Cmd::new("rtla").words("osnoise top -q -c 1 -p 50000 -r 50000").spawn()?;
    wait_until("rtla's thread", || Ok(Cmd::new("ps").run()?.stdout.contains("osnoise/1")))?;
    let before = ticks()?;
    load()?;
    sleep(Duration::from_secs(1));
    let their_ticks = ticks()? - before;
    rtla.signal(Signal::INT)?;
    let table = noted(rtla.wait()?).ok()?.stdout;
    let line = table.lines().find(|line| line.trim_start().starts_with("1 #")).context("no row")?;
    // The last three columns are IRQ, Softirq and Thread.
    let counts: Vec<f64> = line.split_whitespace().rev().map_while(|it| it.parse().ok()).collect();

    let mut ours = perf_irq("noise --format json -C 1").spawn()?;
    ours.wait_for("busy")?;
    load()?;
    sleep(Duration::from_secs(1));
    ours.signal(Signal::INT)?;
    let report = noted(ours.wait()?).ok()?.json()?;
    let is_hard = |row: &Value| {
        row["source"] == "interrupt" && row["context"] != "softirq" && row["name"] != "LOC"
    };
    let theirs = counts[2] - their_ticks;
    let interrupts = report.sum("/hits", is_hard)? as f64;
    let threads = report.sum("/hits", |row| row["source"] == "task")? as f64;
    figure(format!(
        "{interrupts} interrupts for {theirs} and {their_ticks} ticks, {threads} threads for {}",
        counts[0]
    ));
    close("the interrupts", interrupts, theirs, 0.15)?;
    close("the threads", threads, counts[0], 0.15)
}

fn a_stall_that_begins_in_a_rest_is_a_gap() -> Result {
    let run = perf_irq("noise -C 1 --priority 5 --budget max=250ms").around(|| {
        // An ordinary thread gets that CPU only while the loop rests.
        on_cpu(1, || {
            raw::outrank_interrupt_threads()?;
            let started = Instant::now();
            while started.elapsed() < Duration::from_millis(300) {}
            Ok(())
        })
    })?;
    run.exits(3)?.stderr_has("over budget: gaps: max")?;
    Ok(())
}

fn a_cpu_that_goes_offline_is_named_and_late_returns_to_it() -> Result {
    let unplug = || -> Result {
        let _offline = Setting::offline(1)?;
        sleep(Duration::from_millis(100));
        Ok(())
    };
    // The move is too short to be a gap.
    let noise = perf_irq("noise -C 1 --threshold 10s --budget max=10s").around(unplug)?;
    noise.exits(1)?.stderr_has("not proven: CPU 1 went offline")?;

    let mut late = perf_irq("late -C 1 --period 10ms --slower-than 1ns").spawn()?;
    late.wait_for("perf-irq-late")?;
    unplug()?;
    let tasks = format!("/proc/{}/task", late.pid());
    wait_until("the thread to be bound again", || {
        for task in std::fs::read_dir(&tasks)? {
            let status = std::fs::read_to_string(task?.path().join("status"))?;
            if status.contains("perf-irq-late") && status.contains("Cpus_allowed_list:\t1\n") {
                return Ok(true);
            }
        }
        Ok(false)
    })?;
    late.signal(Signal::INT)?;
    late.wait()?.ok()?.stderr_has("CPU 1 went offline")?;
    Ok(())
}
