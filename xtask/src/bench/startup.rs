//! The wall time and peak memory of the shortest run there is.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::verdict;
use crate::shell::Checked;

const RUNS: usize = 11;
/// Attaching again at once waits in the kernel for a grace period.
const PAUSE: Duration = Duration::from_millis(500);
const TARGET_MS: f64 = 100.0;
const TARGET_MB: f64 = 45.0;

pub fn run(binary: &Path) -> Result<()> {
    let (mut ours, mut perf) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        ours.push(milliseconds(Command::new(binary).args(["stat", "--", "true"]))?);
        perf.push(milliseconds(Command::new("perf").args(["stat", "-a", "--", "true"]))?);
    }
    let [ours, perf] = [ours, perf].map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[RUNS / 2]
    });
    println!(
        "stat -- true: {ours:.0} ms, {:.1} times `perf stat -a`; under {TARGET_MS} ms: {}",
        ours / perf,
        verdict(ours, TARGET_MS)
    );
    // Everything is loaded by the time that the workload runs.
    let status = Command::new(binary)
        .args(["stat", "--", "sh", "-c", "grep VmHWM /proc/$PPID/status"])
        .read()?;
    let megabytes = status.split_whitespace().nth(1).context("no VmHWM")?.parse::<f64>()? / 1024.0;
    println!(
        "stat -- true: {megabytes:.1} MB at most; under {TARGET_MB} MB: {}",
        verdict(megabytes, TARGET_MB)
    );
    Ok(())
}

fn milliseconds(command: &mut Command) -> Result<f64> {
    std::thread::sleep(PAUSE);
    let started = Instant::now();
    ensure!(command.stderr(Stdio::null()).status()?.success(), "{command:?} failed");
    Ok(started.elapsed().as_secs_f64() * 1000.0)
}
