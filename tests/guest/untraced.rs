//! Interrupts that pass no entry and exit tracepoints are timed when they are named.

use perf_irq_tests::{Result, Rows, Test, ensure};
use serde_json::json;

use crate::machine::{Guest, on_cpu};
use crate::measure::{INSTRUCTIONS, Report, Row, figure, near, stat};
use crate::module::{Lab, MARK, run, runs, tune};

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.x86 => [a_hundred_piw_and_an_nmi_handler_are_timed],
        !guest.old && guest.debian => [a_nested_threaded_handler_is_timed],
    ]
}

fn a_hundred_piw_and_an_nmi_handler_are_timed() -> Result {
    const SLOW_US: u64 = 500;
    let lab = Lab::load()?;
    tune("lab_nmi", format!("cpu=2 slow_at=7 slow_us={SLOW_US}"))?;
    let report = stat("-n -C 2 --hardirq=PIW,NMI", || {
        lab.send_untraced(2, 100)?;
        on_cpu(0, || run("lab_nmi", 50))
    })?;
    let (vector, handler) = (report.row("vector", "PIW")?, report.row("nmi", "lab_nmi")?);
    ensure!(vector.calls()? == 100 && vector.number(&["raw_time_ns"])? > 0);
    ensure!(handler["handled"] == runs("lab_nmi")? && handler.calls()? == 50);
    // The kernel times it by another clock than the one that it spins by.
    ensure!(handler.number(&["max_ns"])? >= SLOW_US * 900);
    ensure!(report["untimed"] == json!([]) && report.dropped()? == 0);

    // Having fired is no reason to time them.
    let unasked = stat("-n -C 2", || on_cpu(0, || run("lab_nmi", 5)))?;
    ensure!(unasked.rows()?.iter().all(|row| row["context"] != "nmi"));
    ensure!(unasked["untimed"] == json!([{"name": "NMI", "cpu": null, "calls": 5}]));
    Ok(())
}

fn a_nested_threaded_handler_is_timed() -> Result {
    let (lab, guest) = (Lab::load()?, Guest::this());
    let nested = lab.add("untraced threaded=2 marks=3 name=behind_a_bus")?;
    let report = stat(format!("--irq=behind_a_bus -e {MARK}"), || nested.fire(100))?;
    let row = report.of("thread", &nested)?;
    ensure!((row.calls()?, row.count(MARK)?) == (100, 300));
    ensure!(report["untimed"] == json!([]) && report.dropped()? == 0);
    if guest.arm64 {
        let length = |length: u64| {
            nested.set(format!("marks=0 thread={length}"))?;
            let options = format!("--irq-thread=behind_a_bus -e {INSTRUCTIONS}");
            stat(options, || nested.fire(500))?.of("thread", &nested)?.per_call(INSTRUCTIONS)
        };
        let (before, after) = (length(6000)?, length(8000)?);
        figure(format!("6000 reads {before:.0}; {:+.1}", after - before));
        near("its gain", after - before, 2000.0, 20.0)?;
    }
    Ok(())
}
