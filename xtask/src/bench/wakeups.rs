//! The time that `late` adds to each wake-up of a watched task, against `runqslower`'s.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::rounds::{self, Probe, words};
use super::{loads, verdict};

const ROUNDS: usize = 25;

pub fn run(binary: &Path) -> Result<()> {
    rounds::need_peers(&[("runqslower", "libbpf-tools")])?;
    let pid = std::process::id();
    let late = |options| Probe::ours(binary, &format!("late -p {pid} --format json{options}"));
    // Both tools watch this process, and report what takes 10 ms.
    let probes = [
        Probe::Nothing,
        Probe::Endless(words(&format!("stdbuf -oL runqslower -p {pid} 10000"))),
        late(" --slower-than 10ms"),
        late(""),
    ];
    let printed = probes[2].round(loads::wakeups)?.1;
    let summary: Value = printed.lines().last().context("no summary")?.parse()?;
    let waits = ["wakeups", "preemptions"].map(|key| summary[key].as_u64().unwrap_or(0));
    ensure!(waits[0] + waits[1] >= Probe::UNITS, "late timed only {waits:?} waits");

    let times = rounds::fastest(&probes, loads::wakeups, ROUNDS)?;
    let (bare, peer) = (times[0], times[1] - times[0]);
    ensure!(peer > 0.0, "runqslower seems to cost nothing; run this on a quiet machine");
    println!("Nanoseconds added to a wake-up and its task switch, which take {bare:.0}");
    println!("  {:<24}{peer:6.0}", "runqslower");
    for (name, time) in ["late --slower-than 10ms", "late"].iter().zip(&times[2..]) {
        let (added, ratio) = (time - bare, (time - bare) / peer);
        println!("  {name:<24}{added:6.0}  {ratio:.2} of it; at most 1: {}", verdict(ratio, 1.0));
    }
    Ok(())
}
