//! `--inside` measures chosen functions, of the kernel and of a module that has no BTF.

use std::collections::BTreeMap;
use std::fs;

use perf_irq_tests::{Result, Rows, Test, ensure, perf_irq};
use serde_json::Value;

use crate::machine::Guest;
use crate::measure::{INSTRUCTIONS, Report, Row, figure, near, noted, stat};
use crate::module::{Lab, MARK, tune};

const CALLS: u64 = 100;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.debian => [functions_are_counted_only_in_the_selected_context],
        guest.arm64 && guest.debian => [
            a_longer_function_reads_exactly_that_much_longer,
            calls_that_are_too_deep_are_counted_as_missed,
            a_call_beside_a_slow_one_loses_its_functions_probes,
        ],
        guest.arm64 && !guest.old => [too_many_functions_are_refused],
    ]
}

/// The subjects of the warnings and notes of one kind.
fn subjects<'a>(report: &'a Value, kind: &str) -> Vec<&'a str> {
    let warnings = report["warning_details"].as_array().into_iter().flatten();
    warnings.filter(|it| it["code"] == kind).filter_map(|it| it["subject"].as_str()).collect()
}

fn functions_are_counted_only_in_the_selected_context() -> Result {
    const LEFT_OUT: [&str; 2] = ["ktime_get_mono_fast_ns", "lab_inlined"];
    let (lab, guest) = (Lab::load()?, Guest::this());
    ensure!(!fs::exists("/sys/kernel/btf/irq_lab")?);
    // The tasklet calls the same functions, and is not selected.
    let action = lab.add("pci0 no_thread=1 tasklet=100 functions=1 marks=1")?;
    for (routine, marks) in [("lab_outer", 2), ("lab_inner", 4), ("lab_inlined", 8)] {
        tune(routine, format!("marks={marks}"))?;
    }
    let functions = format!("lab_outer,lab_inner,__tasklet_schedule,{}", LEFT_OUT.join(","));
    let options = format!("--hardirq=lab0 -e {MARK} --inside {functions}");
    let report = stat(options, || action.fire(CALLS))?;

    let expected = [
        (Some("lab_outer"), Some("irq_lab"), 2),
        (Some("lab_inner"), Some("irq_lab"), 4),
        (Some("__tasklet_schedule"), None, 0),
        (None, None, 1 + 8),
    ];
    ensure!(report.rows()?.len() == expected.len() && report.dropped()? == 0);
    for (function, module, marks) in expected {
        let is_it =
            |row: &Value| row["inside"].as_str() == function && row["module"].as_str() == module;
        ensure!(report.sum("/calls", is_it)? == CALLS, "the calls of {function:?}");
        let counted = report.sum(&format!("/events/{MARK}/value"), is_it)?;
        ensure!(counted == marks * CALLS, "{function:?} has {counted} marks");
    }
    ensure!(subjects(&report, "function_not_probed") == LEFT_OUT);
    let mechanisms = subjects(&report, "function_probe_cost");
    figure(mechanisms.join(" and "));
    ensure!(mechanisms.contains(&"kprobes"));
    ensure!(mechanisms.contains(&"fentry") || !guest.x86 || guest.old || !guest.btf);
    Ok(())
}

fn a_longer_function_reads_exactly_that_much_longer() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=1000 functions=1")?;
    let lengths = |length: u64| {
        tune("lab_inner", format!("work={length}"))?;
        let options = format!("--hardirq=lab0 --inside [irq_lab] -e {INSTRUCTIONS}");
        let report = stat(options, || action.fire(CALLS))?;
        let length = |row: &Value| {
            Ok((row["inside"].as_str().unwrap_or("the rest").into(), row.per_call(INSTRUCTIONS)?))
        };
        report.rows()?.iter().map(length).collect::<Result<BTreeMap<String, f64>>>()
    };
    tune("lab_outer", "work=6000")?;
    tune("lab_leaf", "work=3000")?;
    let (before, after) = (lengths(6000)?, lengths(8000)?);
    ensure!(before.keys().eq(after.keys()) && before.contains_key("the rest"));
    let (inner, outer) = (before["lab_inner"], before["lab_outer"]);
    figure(format!("6000 reads {inner}, and {outer} around it; {:+}", after["lab_inner"] - inner));
    near("a function of 6000", inner, 6000.0, 150.0)?;
    near("one of 6000 that calls it", outer, 6000.0, 150.0)?;
    for (function, length) in &before {
        let added = if function == "lab_inner" { 2000.0 } else { 0.0 };
        near(&format!("the gain of {function}"), after[function] - length, added, 2.0)?;
    }
    Ok(())
}

fn calls_that_are_too_deep_are_counted_as_missed() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 functions=1")?;
    for depth in [8, 20] {
        tune("lab_recursive", format!("depth={depth} marks=1"))?;
        let options = format!("--hardirq=lab0 --inside lab_recursive -e {MARK}");
        let report = stat(options, || action.fire(CALLS))?;
        let row = report.row_with("inside", "lab_recursive")?;
        let (calls, missed) = (row.calls()?, report.number(&["dropped", "missed_parts"])?);
        figure(format!("{depth} deep: {calls} calls, {missed} missed"));
        ensure!(calls + missed == depth * CALLS && (missed == 0) == (depth == 8));
        // What a missed call did stays with its caller.
        ensure!(row.count(MARK)? == depth * CALLS);
    }
    Ok(())
}

fn a_call_beside_a_slow_one_loses_its_functions_probes() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("soft0 work=2000 functions=1 slow_at=10 slow_us=2000")?;
    let median_of = |options: &str, times: fn(&Value) -> Vec<&Value>| -> Result<f64> {
        let trace = perf_irq("trace -n --format json --hardirq=lab0 --inside lab_outer,lab_inner");
        let lines = noted(trace.words(options).around(|| {
            action.fire(20)?;
            std::thread::sleep(std::time::Duration::from_millis(100));
            Ok(())
        })?)
        .ok()?
        .json_lines()?;
        let calls = lines.iter().flat_map(times).filter(|call| call["name"] == "lab0");
        let mut times: Vec<_> = calls.filter_map(|call| call["time_ns"].as_u64()).collect();
        times.sort_unstable();
        ensure!(times.len() >= 10, "{times:?}");
        Ok(times[times.len() / 2] as f64)
    };
    let beside = median_of("--slower-than 1ms --around 20ms", |incident| {
        incident["calls"].as_array().into_iter().flatten().collect()
    })?;
    let listed = median_of("", |call| vec![call])?;
    near("a call in the window", beside, listed, 50.0)
}

fn too_many_functions_are_refused() -> Result {
    let run = noted(perf_irq("stat -n --inside * -- touch /tmp/started").run()?);
    run.exits(2)?.stderr_has("at most 8192")?;
    ensure!(!fs::exists("/tmp/started")?);
    Ok(())
}
