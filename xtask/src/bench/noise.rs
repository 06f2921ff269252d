//! The time that a loop loses to each disk interrupt: by `noise`, and by a loop of our own.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_setaffinity};
use serde_json::Value;

use super::verdict;
use crate::shell::{Checked, checkout};

const READS: u32 = 20_000;
const ROUNDS: usize = 7;
const THRESHOLD: Duration = Duration::from_micros(1);
/// A longer gap is another task's turn or the hypervisor's. Both sides leave those out.
const LONGEST: Duration = Duration::from_micros(200);

pub fn run(binary: &Path) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(checkout())?;
    fs::write(&file, vec![0x5a; 512 * READS as usize])?;
    file.as_file().sync_all()?;
    let reads = |cpu: usize| {
        let mut dd = Command::new("taskset");
        dd.args(["-c", &cpu.to_string(), "dd", "bs=512", "iflag=direct", "of=/dev/null"]);
        dd.args(["status=none", &format!("if={}", file.path().display())]);
        dd
    };
    // The reader must be on another CPU than its interrupts, or it would be most of the noise.
    let mut place = None;
    for reader in [0, 1] {
        let report = noise(binary, 1 - reader, &reads(reader))?;
        let rows = report["rows"].as_array().context("no rows")?;
        let is_disk = |it: &Value| {
            it["context"] == "hardirq" && it["hits"].as_u64() > Some(u64::from(READS) / 2)
        };
        place = place.or(rows.iter().any(is_disk).then_some(reader));
    }
    let reader = place.context("no disk's interrupts reach CPU 0 or 1 from the other")?;

    let (mut ours, mut plain) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let report = noise(binary, 1 - reader, &reads(reader))?;
        let worst = report["worst"].as_array().context("no gaps")?.iter();
        let long = worst.filter_map(|gap| gap["lost_ns"].as_f64());
        let long: f64 = long.filter(|ns| *ns >= LONGEST.as_nanos() as f64).sum();
        ours.push((report["lost_ns"].as_f64().context("no total")? - long) / f64::from(READS));
        plain.push(plain_loop(1 - reader, reads(reader))?.as_nanos() as f64 / f64::from(READS));
    }
    let [ours, plain] = [ours, plain].map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    ensure!(plain > 0.0, "the loop lost nothing");
    let error = (ours / plain - 1.0).abs();
    println!(
        "Lost ns per direct read: {ours:.0} by noise, {plain:.0} by a loop with no probe attached"
    );
    println!("They differ by {:.0}%; at most 25%: {}", error * 100.0, verdict(error, 0.25));
    Ok(())
}

fn noise(binary: &Path, cpu: usize, load: &Command) -> Result<Value> {
    let mut noise = Command::new(binary);
    noise.args(["noise", "--format", "json", "--worst", "1000", "-C", &cpu.to_string(), "--"]);
    Ok(noise.arg(load.get_program()).args(load.get_args()).read()?.parse()?)
}

fn plain_loop(cpu: usize, mut load: Command) -> Result<Duration> {
    let is_done = AtomicBool::new(false);
    let spin = || {
        let mut cpus = CpuSet::new();
        cpus.set(cpu);
        sched_setaffinity(None, &cpus)?;
        let (mut last, mut lost) = (Instant::now(), Duration::ZERO);
        while !is_done.load(Ordering::Relaxed) {
            let now = Instant::now();
            lost += Some(now - last)
                .filter(|gap| (THRESHOLD..LONGEST).contains(gap))
                .unwrap_or_default();
            last = now;
        }
        Ok(lost)
    };
    thread::scope(|scope| {
        let (spinner, loaded) = (scope.spawn(spin), load.run());
        is_done.store(true, Ordering::Relaxed);
        loaded.and(spinner.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
