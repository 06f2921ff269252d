//! What a short interrupt reads on a warm, a cold and an idle CPU, against a pair of programs that
//! only read the clock. That pair's time from entry to exit, less its empty window, is the truth.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::hint::black_box;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_setaffinity};
use serde_json::Value;

use super::clock_pair::ClockPair;
use super::verdict;

const CPU: usize = 1;
const ROUNDS: usize = 5;
/// Every thread of the load ends by itself after this long.
const LENGTH: Duration = Duration::from_millis(400);
const BUFFER_BYTES: usize = 64 << 20;
const LINE_BYTES: usize = 64;

/// What the measured CPU does between two interrupts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Between {
    Spins,
    Sweeps,
    Idles,
}

/// Each with the microseconds between two interrupts.
const CASES: [(Between, u64); 5] = [
    (Between::Spins, 20),
    (Between::Sweeps, 200),
    (Between::Sweeps, 1000),
    (Between::Sweeps, 5000),
    (Between::Idles, 5000),
];

pub fn run(binary: &Path) -> Result<()> {
    let mut buffer = vec![1; BUFFER_BYTES];
    println!("Mean ns for each call on CPU {CPU}, the median of {ROUNDS} rounds");
    println!("The CPU   Gap us  Vector  Empty  Truth    Raw  Probe   Ours  Error  Probe left");
    for (between, gap_us) in CASES {
        // An idle CPU is woken by a function call.
        let (vector, entry, exit): (_, &CStr, &CStr) = match between {
            Between::Idles => ("CAL", c"call_function_single_entry", c"call_function_single_exit"),
            _ => ("RES", c"reschedule_entry", c"reschedule_exit"),
        };
        let mut load = || wake(between, Duration::from_micros(gap_us), &mut buffer);
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let empty = ClockPair::attach([entry, entry], CPU)?.mean_during(&mut load)?;
            let whole = ClockPair::attach([entry, exit], CPU)?.mean_during(&mut load)?;
            let Some((empty, whole)) = empty.zip(whole) else { break };
            let [raw, probe, ours, error] = stat(binary, vector, &mut load)?;
            rounds.push([empty, whole - empty, raw, probe, ours, error]);
        }
        if rounds.len() < ROUNDS {
            println!("{between:?}: not measured, since the load raised no {vector}");
            continue;
        }
        let [empty, truth, raw, probe, ours, error] = std::array::from_fn(|figure| {
            rounds.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
            rounds[ROUNDS / 2][figure]
        });
        let (off, between_name) = ((ours - truth).abs(), format!("{between:?}"));
        print!(
            "{between_name:8} {gap_us:7} {vector:>7} {empty:6.0} {truth:6.0} {raw:6.0} {probe:6.0} {ours:6.0} {error:6.0} {:10.0}%",
            100.0 * (ours - truth) / (raw - truth)
        );
        print!("  within the error: {}", verdict(off, error));
        if between == Between::Spins {
            println!("; above 0: {}", verdict(1.0, ours));
        } else {
            println!("; at most 10% left: {}", verdict(off, 0.1 * (raw - truth)));
        }
    }
    Ok(())
}

/// A call's raw time while `load` runs, the probe's part, the corrected time and its stated error.
fn stat(binary: &Path, vector: &str, load: impl FnOnce() -> Result<()>) -> Result<[f64; 4]> {
    let output = tempfile::NamedTempFile::new()?;
    let mut stat = Command::new(binary);
    stat.args(["stat", "-n", "--format", "json", "-C", &CPU.to_string()]);
    stat.arg(format!("--hardirq={vector}")).arg("-o").arg(output.path());
    stat.args(["--", "sh", "-c", "echo; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut stat = stat.spawn()?;
    let started = stat.stdout.as_mut().context("no pipe")?.read_exact(&mut [0]);
    let loaded = started.context("perf-irq did not start").and_then(|()| load());
    // This closes the input of `cat`, which ends the run.
    ensure!(stat.wait()?.success(), "perf-irq failed");
    loaded?;
    let report: Value = fs::read_to_string(output.path())?.parse()?;
    let number = |value: &Value| value.as_f64().context("the report lacks a figure");
    let row = &report["rows"][0];
    let calls = number(&row["calls"])?;
    let [raw, ours] = [number(&row["raw_time_ns"])? / calls, number(&row["time_ns"])? / calls];
    let probe = &report["probe"];
    Ok([raw, number(&probe["time_ns"])?, ours, number(&probe["noise_ns"])?])
}

/// CPU 0 wakes a thread on the measured CPU after each `gap`.
fn wake(between: Between, gap: Duration, buffer: &mut [u8]) -> Result<()> {
    let end = Instant::now() + LENGTH;
    let goes_on = || Instant::now() < end;
    thread::scope(|scope| {
        let sleeper = scope.spawn(|| {
            run_fifo(CPU, 2)?;
            while goes_on() {
                thread::park_timeout(end.saturating_duration_since(Instant::now()));
            }
            Ok(())
        });
        let busy = scope.spawn(|| {
            run_fifo(CPU, 1)?;
            while between != Between::Idles && goes_on() {
                if between == Between::Sweeps {
                    buffer.iter_mut().step_by(LINE_BYTES).for_each(|byte| *byte ^= 1);
                    black_box(&mut *buffer);
                }
            }
            Ok(())
        });
        let woken = sleeper.thread().clone();
        let waker = scope.spawn(move || {
            // The other two may have to start on this CPU.
            thread::sleep(Duration::from_millis(5));
            run_fifo(0, 1)?;
            while goes_on() {
                let due = Instant::now() + gap;
                woken.unpark();
                while Instant::now() < due {}
            }
            Ok(())
        });
        [sleeper, busy, waker].into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

fn run_fifo(cpu: usize, sched_priority: i32) -> Result<()> {
    let mut cpus = CpuSet::new();
    cpus.set(cpu);
    let param = libc::sched_param { sched_priority };
    // SAFETY: `param` outlives the call.
    let result = unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &param) };
    ensure!(result == 0, "no real-time priority: {}", io::Error::last_os_error());
    sched_setaffinity(None, &cpus).with_context(|| format!("can't run on CPU {cpu}"))
}
