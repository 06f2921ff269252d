//! Counting around interrupts, regions of one's own code, and formulas on real counts.

use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use perf_core::Region;
use perf_irq_tests::{Context, Result, Rows, Test, ensure, perf_irq};

use crate::machine::Guest;
use crate::measure::{Report, Row, close, figure, noted, stat};
use crate::module::{Lab, MARK, command};
use crate::raw;

/// Makes this program run a loop of the length that follows.
pub const SPIN: &str = "--spin";

pub fn spin(arguments: &[String]) -> ExitCode {
    raw::spin(arguments[0].parse().expect("a number of instructions"));
    ExitCode::SUCCESS
}

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [outside_has_none_of_the_contexts_events],
        guest.arm64 => [
            outside_irq_removes_nine_tenths_of_the_excess,
            a_region_grows_by_exactly_the_instructions_added,
            formulas_are_worked_out_per_handler,
        ],
    ]
}

fn outside_has_none_of_the_contexts_events() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 threaded=1 tasklet=100 marks=3")?;
    let report = stat(format!("--outside-irq -a -e {MARK}"), || {
        action.fire_at_self(50)?;
        command("mark 17")
    })?;
    ensure!(report.rows()?.len() == 1);
    ensure!(report["rows"][0]["context"] == "outside");
    ensure!(report["rows"][0].count(MARK)? == 17);
    Ok(())
}

fn outside_irq_removes_nine_tenths_of_the_excess() -> Result {
    const LOOP: u64 = 100_000_000;
    let count = |binding: &str| {
        let stat = perf_irq("stat --format json -e instructions").words(binding).arg("--");
        let run = stat.arg(env::current_exe()?).arg(SPIN).arg(LOOP.to_string()).run()?;
        Ok::<_, anyhow::Error>(noted(run).ok()?.json()?["rows"][0].count("instructions")? as f64)
    };
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=300000")?;
    let quiet = count("--unbound")?;
    close("the loop and its start-up", quiet, LOOP as f64, 0.1)?;

    action.every(Duration::from_millis(1))?;
    let (unbound, outside) = (count("--unbound")?, count("--outside-irq")?);
    ensure!(unbound > quiet * 1.3, "the load adds too little to tell anything");
    // Held against the bare loop, so the program's start-up counts against us too.
    let removed = (unbound - outside) / (unbound - LOOP as f64);
    let percent = removed * 100.0;
    figure(format!("{quiet} quiet, {unbound} unbound, {outside} outside: {percent:.1}% removed"));
    ensure!((0.9..=1.0).contains(&removed));
    // The quiet run has its timer ticks in it, which the other rightly lacks.
    ensure!(outside > quiet - 200_000.0, "more was taken off than was counted");
    Ok(())
}

fn a_region_grows_by_exactly_the_instructions_added() -> Result {
    const EVENT: &str = "instructions:u";
    let mut region = Region::new(EVENT)?;
    let mut count = |length| {
        let ((), counts) = region.measure(|| raw::spin(length))?;
        counts.get(EVENT).context("the region was not counted")
    };
    // The first call may bind library functions.
    count(0)?;
    let base = count(1000)?;
    for added in [0, 2, 2000, 20_000_000] {
        ensure!(count(1000 + added)? == base + added);
    }
    Ok(())
}

fn formulas_are_worked_out_per_handler() -> Result {
    const FORMULA: &str = "cpi { events { CY = cycles:k IN = instructions:k }
        cpi = CY / IN  length = IN / calls  print cpi print length }";
    let lab = Lab::load()?;
    let action = lab.add("pci0")?;
    let bare = [lab.add("pci0 bare=1 work=10000")?, lab.add("pci0 bare=1 work=50000")?];
    fs::write("/tmp/cpi.formula", FORMULA)?;
    let own = stat("--hardirq=lab1,lab2 -f /tmp/cpi.formula -e formula-cpi", || action.fire(200))?;
    let shipped = stat("--hardirq=lab1,lab2 -e formula-cpi", || action.fire(200))?;

    // The emulated CPU takes one cycle for each instruction.
    for (action, length) in bare.iter().zip([10_003.0, 50_003.0]) {
        let metric = |report: &serde_json::Value, name: &str| {
            Ok::<_, anyhow::Error>(
                report.of("hardirq", action)?["metrics"][name].as_f64().unwrap_or(0.0),
            )
        };
        close("the shipped cpi", metric(&shipped, "cpi")?, 1.0, 0.01)?;
        close("our own cpi", metric(&own, "cpi")?, 1.0, 0.01)?;
        close("the length", metric(&own, "length")?, length, 0.01)?;
    }
    Ok(())
}
