//! On arm64 the emulated PMU is exact, so the counts can be held against known lengths.

use perf_irq_tests::{Context, Result, Rows, Test, ensure};
use serde_json::Value;

use crate::machine::{Ftrace, Guest};
use crate::measure::{INSTRUCTIONS, Report, Row, close, figure, stat};
use crate::module::{Action, Lab};

const CALLS: u64 = 1000;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![guest.arm64 => [
        a_longer_handler_reads_exactly_that_much_longer,
        so_do_a_tasklet_and_a_thread,
        the_corrected_count_is_near_the_true_length,
        a_hardirq_adds_only_the_kernels_entry_path_to_a_tasklet,
        a_nested_handler_adds_little_to_its_parent,
        short_softirqs_between_ticks_match_ftrace,
    ]]
}

fn instructions(options: &str, action: &Action) -> Result<Value> {
    stat(format!("{options} -e {INSTRUCTIONS}"), || action.fire(CALLS))
}

fn a_longer_handler_reads_exactly_that_much_longer() -> Result {
    let lab = Lab::load()?;
    let actions =
        [lab.add("pci0 work=500")?, lab.add("pci0 work=2000")?, lab.add("pci0 work=900")?];
    let before = instructions("--hardirq=lab*", &actions[1])?;
    actions[1].set("work=4000")?;
    let after = instructions("--hardirq=lab*", &actions[1])?;
    for (action, added) in actions.iter().zip([0, 2000, 0]) {
        let (before, after) = (before.of("hardirq", action)?, after.of("hardirq", action)?);
        ensure!((before.calls()?, after.calls()?) == (CALLS, CALLS));
        ensure!(after.count(INSTRUCTIONS)? == before.count(INSTRUCTIONS)? + added * CALLS);
    }
    Ok(())
}

fn so_do_a_tasklet_and_a_thread() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 threaded=1 thread=2000 tasklet=2000")?;
    let lengths = || {
        let report = instructions("--irq=lab0 --softirq=TASKLET", &action)?;
        let rows = [
            report.of("hardirq", &action)?,
            report.row("softirq", "TASKLET")?,
            report.of("thread", &action)?,
        ];
        rows.iter().map(|row| row.per_call(INSTRUCTIONS)).collect::<Result<Vec<_>>>()
    };
    let mut before = lengths()?;
    for (option, grows) in [("tasklet", 1), ("thread", 2)] {
        action.set(format!("{option}=4000"))?;
        let after = lengths()?;
        figure(format!("{option} +{:.1}", after[grows] - before[grows]));
        for context in 0..3 {
            let added = if context == grows { 2000.0 } else { 0.0 };
            let error = after[context] - before[context] - added;
            // A thread's call runs from one switch to the next, so it has the scheduler's path in it,
            // which depends on who else can run: means of two runs have been 51 apart.
            let tolerance = if context == 2 { 100.0 } else { 20.0 };
            ensure!(error.abs() <= tolerance, "a longer {option} took {before:?} to {after:?}");
        }
        before = after;
    }
    Ok(())
}

fn the_corrected_count_is_near_the_true_length() -> Result {
    const TRUE_LENGTH: f64 = 2003.0;
    let lab = Lab::load()?;
    let (action, bare) = (lab.add("pci0")?, lab.add("pci0 bare=1 work=2000")?);
    let report = instructions("--hardirq=lab1", &action)?;
    let row = report.of("hardirq", &bare)?;
    let corrected = row.per_call(INSTRUCTIONS)?;
    let raw = row.number(&["events", INSTRUCTIONS, "raw"])?;
    let time = row.number(&["time_ns"])? as f64 / CALLS as f64;
    figure(format!("{TRUE_LENGTH} reads {corrected}, {} raw, {time} ns", raw / CALLS));
    let four: String = (0..4).map(|n| format!(" -e instructions/name=i{n}/k")).collect();
    let with_four = stat(format!("--hardirq=lab1{four}"), || action.fire(CALLS))?;
    let with_four = (0..4).map(|n| with_four.of("hardirq", &bare)?.per_call(&format!("i{n}")));
    let with_four = with_four.collect::<Result<Vec<_>>>()?;
    figure(format!("{with_four:?} with four events"));
    // The lab's own kernel calls the native ABI's two hooks between the tracepoints.
    let limit = if Guest::this().nmi { 40.0 } else { 20.0 };
    ensure!(with_four.iter().chain(&[corrected]).all(|it| (it - TRUE_LENGTH).abs() <= limit));
    // The guest's clock moves in steps of 16 ns, and calls at a fixed pace all meet it alike.
    ensure!((time - TRUE_LENGTH).abs() <= limit + 16.0);
    ensure!(raw as f64 / CALLS as f64 > corrected);
    ensure!(report["warnings"] == serde_json::json!([]), "an honest PMU was doubted");

    let uncorrected = instructions("--raw --hardirq=lab1", &action)?;
    ensure!(uncorrected.of("hardirq", &bare)?.count(INSTRUCTIONS)? == raw);
    Ok(())
}

/// What `inner` adds to the outer row's calls: at 10,000 instructions, then at twice that.
fn added_by(
    inner: &Action,
    nest: impl Fn() -> Result,
    outer: impl Fn() -> Result<f64>,
) -> Result<[f64; 2]> {
    let alone = outer()?;
    nest()?;
    let with = |length| inner.set(format!("work={length}")).and_then(|()| outer());
    Ok([with(10_000)? - alone, with(20_000)? - alone])
}

fn a_hardirq_adds_only_the_kernels_entry_path_to_a_tasklet() -> Result {
    let lab = Lab::load()?;
    let (inner, outer) = (lab.add("pci1")?, lab.add("pci0 tasklet=4000")?);
    let mean = || {
        let report = instructions("--softirq=TASKLET", &outer)?;
        report.row("softirq", "TASKLET")?.per_call(INSTRUCTIONS)
    };
    let [short, long] = added_by(&inner, || outer.set(format!("inner={}", inner.id)), mean)?;
    figure(format!("+{short:.0}, and +{long:.0} when doubled"));
    ensure!(inner.truth()?.calls == 2 * CALLS);
    ensure!((0.0..2000.0).contains(&short));
    // The slack is for the few timer ticks that land in the tasklet, with their own entry paths.
    ensure!((long - short).abs() <= 10.0);
    Ok(())
}

fn a_nested_handler_adds_little_to_its_parent() -> Result {
    let lab = Lab::load()?;
    let (inner, outer) = (lab.add("soft0")?, lab.add("pci0 work=4000")?);
    let mean =
        || instructions("--hardirq=lab1", &outer)?.of("hardirq", &outer)?.per_call(INSTRUCTIONS);
    let [short, long] = added_by(&inner, || outer.set(format!("nest={}", inner.id)), mean)?;
    figure(format!("+{short:.0}, and +{long:.0} when doubled"));
    ensure!((0.0..2000.0).contains(&short));
    // Each run calibrates anew, and the cost around a nested pair can come out one instruction apart.
    ensure!((long - short).abs() <= 2.0);
    Ok(())
}

/// /proc/stat samples at each 4 ms tick, and would be no witness for bursts of 0.2 ms.
fn short_softirqs_between_ticks_match_ftrace() -> Result {
    const TASKLET: u32 = 6;
    let lab = Lab::load()?;
    let action = lab.add("pci0 tasklet=200000")?;
    let ftrace = Ftrace::new()?;
    for event in ["softirq_entry", "softirq_exit"] {
        ftrace.set(&format!("events/irq/{event}/filter"), format!("vec == {TASKLET}"))?;
        ftrace.set(&format!("events/irq/{event}/enable"), 1)?;
    }
    let report = stat("-n --softirq=TASKLET", || {
        (0..50).try_for_each(|_| {
            std::thread::sleep(std::time::Duration::from_micros(1700));
            action.fire(1)
        })
    })?;

    let seconds = |line: &String| {
        let (head, _) = line.split_once(": softirq_").context("an unexpected event")?;
        Ok(head.rsplit(' ').next().unwrap_or_default().parse()?)
    };
    let stamps = ftrace.finish()?.iter().map(seconds).collect::<Result<Vec<f64>>>()?;
    ensure!(stamps.len() == 100);
    let traced_ns = stamps.chunks(2).map(|pair| (pair[1] - pair[0]) * 1e9).sum();
    let time_ns = report.row("softirq", "TASKLET")?.number(&["time_ns"])? as f64;
    close("the time, against ftrace,", time_ns, traced_ns, 0.02)?;
    close("the time, against the known length,", time_ns, 50.0 * 200_000.0, 0.02)
}
