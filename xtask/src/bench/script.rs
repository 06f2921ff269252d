//! A counting Python script over a million tracepoint samples, under `perf-irq script` and under
//! `perf script`.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

const SAMPLES: u64 = 1_000_000;
const ROUNDS: usize = 5;

const COUNTING_SCRIPT: &str = "
from collections import Counter

calls = Counter()

def raw_syscalls__sys_enter(name, context, cpu, secs, nsecs, pid, comm, callchain, id, args):
    calls[comm, id] += 1

def trace_end():
    print(sum(calls.values()), sorted(calls.items()))
";

pub fn run(binary: &Path) -> anyhow::Result<()> {
    let directory = tempfile::tempdir()?;
    let (data, script) = (directory.path().join("perf.data"), directory.path().join("count.py"));
    std::fs::write(&script, COUNTING_SCRIPT)?;
    // Each block is one read and one write.
    timed(
        Command::new("perf")
            .args(["record", "-q", "-m", "64M", "-e", "raw_syscalls:sys_enter", "-o"])
            .arg(&data)
            .args(["--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1"])
            .arg(format!("count={}", SAMPLES / 2)),
    )?;

    let count_with = |program: &Path| {
        // The system's Python is the one that perf embeds, so both run the same interpreter.
        let mut command = Command::new(program);
        command.args(["script", "-i"]).arg(&data).arg("-s").arg(&script);
        timed(command.env("PATH", "/usr/bin:/bin"))
    };
    let (mut ours, mut theirs, mut samples) = (Duration::MAX, Duration::MAX, 0);
    for _ in 0..ROUNDS {
        let (our_time, our_counts) = count_with(binary)?;
        let (their_time, their_counts) = count_with(Path::new("perf"))?;
        ensure!(our_counts == their_counts, "the counts differ:\n{our_counts}{their_counts}");
        (ours, theirs) = (ours.min(our_time), theirs.min(their_time));
        samples = our_counts.split(' ').next().unwrap_or_default().parse()?;
    }
    ensure!(samples >= SAMPLES, "perf record lost samples, and kept only {samples}");

    println!("A counting Python script over {samples} tracepoint samples, best of {ROUNDS}:");
    println!("  perf-irq script  {:.3} s", ours.as_secs_f64());
    println!("  perf script      {:.3} s", theirs.as_secs_f64());
    println!("  perf-irq is {:.2} times as fast", theirs.div_duration_f64(ours));
    Ok(())
}

fn timed(command: &mut Command) -> anyhow::Result<(Duration, String)> {
    let start = Instant::now();
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let time = start.elapsed();
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint}");
    Ok((time, String::from_utf8(output.stdout)?))
}
