//! `--by callback` gives each of the module's callbacks a row, with what the module did in it.

use std::hint::spin_loop;

use perf_irq_tests::{Result, Rows, Test, ensure};
use serde_json::Value;

use crate::machine::{Guest, beside, on_cpu};
use crate::measure::{INSTRUCTIONS, Report, Row, figure, near, stat};
use crate::module::{Lab, MARK, run, runs, tune};

const CALLS: u64 = 500;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        // There a timer's interrupt can land in the probe of a soft timer, and is reported as missed.
        !guest.preempts_programs() => [each_kind_is_named_and_counted],
        !guest.old => [a_softirq_names_the_timer_that_raised_it],
        guest.arm64 => [a_longer_hrtimer_callback_reads_exactly_that_much_longer],
        guest.arm64 && guest.debian && guest.btf => [the_rows_of_each_split_add_up_to_the_unsplit_figure],
    ]
}

fn each_kind_is_named_and_counted() -> Result {
    let (lab, guest) = (Lab::load()?, Guest::this());
    let action = lab.add("pci0 no_thread=1 tasklet=100 poll=1 marks=7")?;
    let tick = if guest.x86 { "LOC" } else { "arch_timer" };
    let sends_calls = guest.x86 && !guest.old;
    // The routine, where it runs, its options, and how often it is told to run.
    let mut routines = vec![
        ("lab_hrtimer_a", tick, "", 30),
        ("lab_hrtimer_b", "HRTIMER", "soft=1", 20),
        ("lab_wheel_timer", "TIMER", "", 10),
        ("lab_poll", "NET_RX", "sent=100", 0),
    ];
    routines.extend((!guest.old).then_some(("lab_bh_work", "TASKLET", "", 15)));
    routines.extend(sends_calls.then_some(("lab_remote_call", "CAL", "cpu=2", 0)));
    for (marks, (routine, _, options, _)) in (1..).zip(&routines) {
        tune(routine, format!("marks={marks} {options}"))?;
    }
    let (polls_before, tasklets_before) = (runs("lab_poll")?, action.truth()?.tasklet_runs);
    let report = stat(format!("--by callback -e {MARK}"), || {
        routines.iter().try_for_each(|(routine, .., count)| run(routine, *count))?;
        if sends_calls {
            call_a_busy_cpu(25)?;
        }
        action.fire(40)
    })?;

    let check = |function: &str, context: &str, calls: u64, marks: u64| {
        let row = report.row_with("function", function)?;
        ensure!(row["name"] == context && row["module"] == "irq_lab", "{row}");
        ensure!((row.calls()?, row.count(MARK)?) == (calls, calls * marks), "{calls} calls: {row}");
        Ok(())
    };
    for (marks, (routine, context, ..)) in (1..).zip(&routines) {
        let before = if *routine == "lab_poll" { polls_before } else { 0 };
        check(routine, context, runs(routine)? - before, marks)?;
    }
    let tasklets = action.truth()?.tasklet_runs - tasklets_before;
    if !guest.oldest {
        check("lab_tasklet", "TASKLET", tasklets, 7)?;
    }
    // No mark is in two rows: only the handler, and a tasklet with no tracepoints, are left.
    let left = report.sum(&format!("/events/{MARK}/value"), |row| row["function"].is_null())?;
    ensure!(left == 7 * (40 + if guest.oldest { tasklets } else { 0 }), "{left} marks are left");
    // The kernel does not enter one program twice, so a tick that lands in the probe of a soft timer
    // is a missed part. Nothing else here may be one, and a probe is far shorter than a tick.
    let is_soft_timer = |row: &Value| row["name"] == "HRTIMER" && !row["function"].is_null();
    let soft_timers = report.sum("/calls", is_soft_timer)?;
    let missed = report.number(&["dropped", "missed_parts"])?;
    figure(format!("{missed} missed beside {soft_timers} soft timers"));
    ensure!(missed <= soft_timers / 2);
    Ok(())
}

/// An idle CPU may run a remote call from its idle loop, in no interrupt.
fn call_a_busy_cpu(count: u64) -> Result {
    let (started, is_busy) = (std::sync::Once::new(), std::sync::Barrier::new(2));
    let keep_busy = || {
        started.call_once(|| _ = is_busy.wait());
        spin_loop();
        Ok(())
    };
    beside(2, keep_busy, || {
        is_busy.wait();
        on_cpu(0, || run("lab_remote_call", count))
    })
}

fn a_softirq_names_the_timer_that_raised_it() -> Result {
    let _lab = Lab::load()?;
    let timers = [("lab_hrtimer_a", 30), ("lab_hrtimer_b", 70)];
    timers.iter().try_for_each(|(timer, _)| tune(timer, "tasklet=1"))?;
    let report = stat("-n --softirq=TASKLET --by callback,cause", || {
        timers.iter().try_for_each(|(timer, count)| run(timer, *count))
    })?;
    for (timer, count) in timers {
        let raised = |row: &Value| {
            row["function"] == "lab_timers_tasklet" && row["cause"]["function"] == timer
        };
        ensure!(report.sum("/calls", raised)? == count);
    }
    Ok(())
}

fn a_longer_hrtimer_callback_reads_exactly_that_much_longer() -> Result {
    let _lab = Lab::load()?;
    let timers = ["lab_hrtimer_a", "lab_hrtimer_b"];
    let lengths = |length: u64| -> Result<[f64; 3]> {
        tune(timers[0], format!("work={length}"))?;
        let options = format!("--hardirq=arch_timer --by callback -e {INSTRUCTIONS}");
        let report = stat(options, || timers.iter().try_for_each(|timer| run(timer, CALLS)))?;
        let [a, b] = timers.map(|timer| report.row_with("function", timer)?.per_call(INSTRUCTIONS));
        let rest = report.rows()?.iter().filter(|row| row["function"].is_null());
        Ok([a?, b?, rest.map(|row| row.per_call(INSTRUCTIONS)).sum::<Result<f64>>()?])
    };
    tune(timers[1], "work=3000")?;
    let (before, after) = (lengths(6000)?, lengths(8000)?);
    let [own, other, rest] = [0, 1, 2].map(|row| after[row] - before[row]);
    figure(format!("6000 reads {}; {own:+}, the other {other:+}, the rest {rest:+.1}", before[0]));
    near("a callback of 6000", before[0], 6000.0, 150.0)?;
    near("its gain", own, 2000.0, 2.0)?;
    near("the other callback's gain", other, 0.0, 2.0)?;
    // What is left depends on how many ticks came along. A leak would add a thousand.
    near("the rest's gain", rest, 0.0, 50.0)
}

fn the_rows_of_each_split_add_up_to_the_unsplit_figure() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=2000 tasklet=4000 poll=1 functions=1")?;
    for routine in ["lab_poll", "lab_outer", "lab_inner"] {
        tune(routine, "work=6000 sent=10")?;
    }
    let contexts = ["lab0", "TASKLET", "NET_RX"];
    let totals = |split: &str| {
        let options = format!("--hardirq=lab0 --softirq=TASKLET,NET_RX -e {INSTRUCTIONS} {split}");
        let report = stat(options, || action.fire(CALLS))?;
        let total = |name: &str| {
            let is_part = |row: &Value| {
                ["function", "device", "inside"].iter().any(|key| !row[key].is_null())
            };
            let calls = report.sum("/calls", |row| row["name"] == name && !is_part(row))?;
            ensure!(calls == CALLS, "with `{split}`, the rest of {name} has {calls} calls");
            let parts = report.sum("/calls", |row| row["name"] == name && is_part(row))?;
            let count = format!("/events/{INSTRUCTIONS}/value");
            let count = report.sum(&count, |row| row["name"] == name)?;
            Ok([count, parts].map(|sum| sum as f64 / CALLS as f64))
        };
        contexts.into_iter().map(total).collect::<Result<Vec<_>>>()
    };
    let unsplit = totals("")?;
    for split in ["--by callback", "--by device", "--inside lab_outer,lab_inner"] {
        let split_totals = totals(split)?;
        ensure!(split_totals.iter().any(|[_, parts]| *parts > 0.0), "{split} split nothing");
        let gains: Vec<_> = split_totals.iter().zip(&unsplit).map(|(a, b)| a[0] - b[0]).collect();
        figure(format!("{split}: {gains:+.0?}"));
        for ((name, gain), [_, parts]) in contexts.iter().zip(gains).zip(split_totals) {
            // Each part's probe is taken off to within 150, and the context's to within 20.
            near(&format!("what {split} adds to {name}"), gain, 0.0, 20.0 + 150.0 * parts)?;
        }
    }
    Ok(())
}
