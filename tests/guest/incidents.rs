//! `serve --incidents` finds one slow call among very many.

use std::fs;
use std::time::{Duration, SystemTime};

use perf_irq_tests::{Context, Result, Rows, Signal, Test, ensure, perf_irq, wait_until};
use rustix::time::{ClockId, clock_gettime, clock_settime};
use serde_json::Value;

use crate::machine::Guest;
use crate::measure::noted;
use crate::module::Lab;
use crate::parallel::{ADDRESS, scrape};

pub fn tests(guest: Guest) -> Vec<Test> {
    on![guest.arm64 && !guest.old => [one_slow_call_leaves_one_file_with_the_right_time]]
}

fn step_the_clock(seconds: i64) -> Result {
    let mut now = clock_gettime(ClockId::Realtime);
    now.tv_sec += seconds;
    Ok(clock_settime(ClockId::Realtime, now)?)
}

fn one_slow_call_leaves_one_file_with_the_right_time() -> Result {
    const DIR: &str = "/tmp/incidents";
    let lab = Lab::load()?;
    let action = lab.add("soft0 slow_at=50000 slow_us=2000")?;
    let mut server = perf_irq(&format!("serve --listen {ADDRESS} --incidents {DIR}")).spawn()?;
    server.wait_for("listening on")?;
    action.fire(49_000)?;
    step_the_clock(3600)?;
    // The kernel doesn't tell when a step was, so the server must get the guest's one CPU to note it.
    std::thread::sleep(Duration::from_millis(100));
    action.fire(999)?;
    let before = SystemTime::now();
    action.fire(1)?;
    let after = SystemTime::now();
    action.fire(10)?;
    // This step comes before the incident has been read, and must not move it.
    step_the_clock(3600)?;
    action.fire(49_990)?;
    wait_until("the file", || Ok(scrape()?.contains(r#"incidents_total{outcome="written"} 1"#)))?;
    server.signal(Signal::TERM)?;
    noted(server.wait()?).ok()?;

    let files = fs::read_dir(DIR)?.collect::<std::io::Result<Vec<_>>>()?;
    ensure!(files.len() == 1, "{files:?}");
    let incident: Value = serde_json::from_slice(&fs::read(files[0].path())?)?;
    let call = &incident["call"];
    ensure!(call["name"] == "lab0" && incident["incomplete"] == false, "{call}");
    ensure!((2_000_000..2_010_000).contains(&call.number(&["time_ns"])?), "{call}");
    let at = humantime::parse_rfc3339(incident["at"].as_str().context("no time")?)?;
    let slack = Duration::from_micros(10);
    ensure!(before - slack <= at && at <= after, "{at:?} is not from {before:?} to {after:?}");
    let calls = incident["calls"].as_array().context("no calls")?.iter();
    let starts: Vec<_> =
        calls.filter(|it| it["name"] == "lab0").map(|it| &it["start_ns"]).collect();
    let place =
        starts.iter().position(|start| **start == call["start_ns"]).context("no slow call")?;
    ensure!(place >= 10 && starts.len() > place + 10, "call {place} of {}", starts.len());
    Ok(())
}
