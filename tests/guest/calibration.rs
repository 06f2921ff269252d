//! Calibration on a machine that changes, or whose clock is poor.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use perf_irq_tests::{Result, Rows, Test, perf_irq};

use crate::machine::{Guest, Setting};
use crate::measure::{INSTRUCTIONS, Report, Row, close, noted};
use crate::module::Lab;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.arm64 && guest.debian => [a_long_run_calibrates_again_and_stays_exact],
        guest.x86 && !guest.forced && guest.old => [a_slow_clock_source_is_named],
    ]
}

/// This guest skips the time for which it sleeps.
fn a_long_run_calibrates_again_and_stays_exact() -> Result {
    let lab = Lab::load()?;
    let (action, bare) = (lab.add("pci0")?, lab.add("pci0 bare=1 work=2000")?);
    let stat = perf_irq("stat -v --format json --hardirq=lab1 -e").arg(INSTRUCTIONS);
    let run = stat.timeout(Duration::from_secs(600)).around(|| {
        action.fire(100)?;
        thread::sleep(Duration::from_secs(62));
        // One loop can keep in step with the 16 ns clock, which would then round every call the same way.
        (0..90).try_for_each(|batch| {
            (0..batch).for_each(|turn| _ = black_box(turn));
            action.fire(10)
        })
    });
    let report = noted(run?).ok()?.stderr_has("is now")?.json()?;
    let row = report.of("hardirq", &bare)?;
    close("the count", row.per_call(INSTRUCTIONS)?, 2003.0, 0.01)?;
    close("the time", row.number(&["time_ns"])? as f64 / 1000.0, 2003.0, 0.01)
}

fn a_slow_clock_source_is_named() -> Result {
    let _slow = Setting::new(
        "/sys/devices/system/clocksource/clocksource0/current_clocksource",
        "acpi_pm",
    )?;
    noted(perf_irq("doctor").run()?).ok()?.stdout_has("acpi_pm takes a microsecond")?;
    noted(perf_irq("stat -n true").run()?).ok()?.stderr_has("acpi_pm takes a microsecond").map(drop)
}
