//! `perf-irq report` against `perf report --stdio`, on one recording of a million stacks.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

const SAMPLES: u64 = 1_000_000;
const ROUNDS: usize = 3;

/// Many short processes, system calls and some computing, for stacks of every kind.
const LOAD: &str = "while :; do
    find /usr/share -name '*.h' | sort | gzip >/dev/null
    perf bench sched messaging -g 1 -l 200 >/dev/null
done";

pub fn run(binary: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let directory = directory.path();
    let samples = record(binary, directory)?;
    println!("report on {samples} samples with stacks, recorded by perf; best of {ROUNDS}");
    println!("the target, with callers, is 3 times as fast in under 50% of the memory");
    for (job, perfs, ours) in [
        ("with callers", "report --stdio", "report --children"),
        ("flat", "report --stdio --no-children -g none", "report"),
    ] {
        let mut best = [(f64::MAX, f64::MAX); 2];
        for _ in 0..ROUNDS {
            for (best, (program, words)) in
                best.iter_mut().zip([(Path::new("perf"), perfs), (binary, ours)])
            {
                let (seconds, megabytes) = measure(program, words, directory)?;
                *best = (best.0.min(seconds), best.1.min(megabytes));
            }
        }
        let [(perf_seconds, perf_memory), (seconds, memory)] = best;
        println!("  perf {perfs:<42} {perf_seconds:6.2} s {perf_memory:6.0} MiB");
        println!("  perf-irq {ours:<38} {seconds:6.2} s {memory:6.0} MiB");
        println!(
            "  {job}: {:.1} times as fast, in {:.0}% of the memory",
            perf_seconds / seconds,
            100.0 * memory / perf_memory
        );
    }
    Ok(())
}

/// Records for longer and longer until there are enough samples, and returns how many.
fn record(binary: &Path, directory: &Path) -> Result<u64> {
    let mut seconds = 20;
    for _ in 0..3 {
        Command::new("perf")
            .args("record -q -N -o perf.data -m 8M -g -e cpu-clock -F 49999 -- timeout".split(' '))
            .args([&seconds.to_string(), "sh", "-c", LOAD])
            .current_dir(directory)
            .status()
            .context("cannot run perf; install linux-perf")?;
        let mut report = Command::new(binary);
        let report =
            report.args(["report", "--format=json", "--sort=context"]).current_dir(directory);
        let report: serde_json::Value = serde_json::from_slice(&report.output()?.stdout)
            .context("perf recorded nothing; run as root")?;
        let samples = report["samples"].as_u64().unwrap_or(0);
        if samples >= SAMPLES {
            return Ok(samples);
        }
        seconds = (seconds * SAMPLES * 6 / 5 / samples.max(1)).min(300);
    }
    anyhow::bail!("too few samples; raise kernel.perf_event_max_sample_rate")
}

/// Seconds, and peak resident memory in MiB.
pub(super) fn measure(program: &Path, words: &str, directory: &Path) -> Result<(f64, f64)> {
    let start = Instant::now();
    let status = Command::new("time")
        .args(["-f", "%M", "-o", "peak"])
        .arg(program)
        .args(words.split(' '))
        .current_dir(directory)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .context("cannot run GNU time; install the package time")?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(status.success(), "`{} {words}` failed", program.display());
    let kilobytes: f64 = std::fs::read_to_string(directory.join("peak"))?.trim().parse()?;
    Ok((seconds, kilobytes / 1024.0))
}
