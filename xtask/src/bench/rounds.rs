//! Times one load under each of several probes.
//!
//! Timings on shared machines are bimodal, so the contenders take turns over many short rounds,
//! and each is judged by its fastest batch.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::empty_pair;
use super::loads::{Load, UNITS};
use crate::shell::{self, Checked};

const BATCHES: usize = 30;
/// The kernel frees a probe after its owner has gone, at the next contender's expense.
const SETTLE: Duration = Duration::from_millis(60);
/// A workload that echoes a line once the probe is up, and ends when its input does.
pub const WAITER: &str = "/bin/cat";

#[derive(Clone, PartialEq)]
pub enum Probe {
    Nothing,
    /// Programs on the softirq tracepoints that do nothing, or only read the clock.
    Pair {
        reads_clock: bool,
    },
    /// A command that runs [`WAITER`].
    Around(Vec<OsString>),
    /// A command that prints a line once it is up, and runs until it is killed.
    Endless(Vec<OsString>),
}

pub fn words(text: &str) -> Vec<OsString> {
    text.split(' ').map(OsString::from).collect()
}

/// Takes pairs of a program and its Debian package.
pub fn need_peers(peers: &[(&str, &str)]) -> Result<()> {
    for (tool, package) in peers {
        shell::which(tool).with_context(|| {
            format!("there is no {tool} to compare with: run `apt-get install {package}`")
        })?;
    }
    Ok(())
}

/// Each probe's nanoseconds per unit of the load, in its fastest batch.
pub fn fastest(probes: &[Probe], load: Load, rounds: usize) -> Result<Vec<f64>> {
    let mut fastest = vec![f64::MAX; probes.len()];
    for _ in 0..rounds {
        for (probe, fastest) in probes.iter().zip(&mut fastest) {
            *fastest = fastest.min(probe.round(load)?.0);
        }
    }
    Ok(fastest)
}

impl Probe {
    pub fn stat(binary: &Path, options: &str) -> Self {
        Self::ours(binary, &format!("stat {options}"))
    }

    pub fn ours(binary: &Path, command: &str) -> Self {
        Self::Around([vec![binary.into()], words(&format!("{command} -- {WAITER}"))].concat())
    }

    /// How many units of the load a round has.
    pub const UNITS: u64 = BATCHES as u64 * UNITS as u64;

    /// Nanoseconds per unit in the fastest batch of one round, and what the probe printed.
    pub fn round(&self, load: Load) -> Result<(f64, String)> {
        let silent = || Ok((fastest_batch(load)?, String::new()));
        let command = match self {
            Self::Nothing => return silent(),
            Self::Pair { reads_clock } => {
                let _links = empty_pair::attach(empty_pair::SOFTIRQS, *reads_clock)?;
                return silent();
            }
            Self::Around(command) | Self::Endless(command) => command,
        };
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut input = child.stdin.take().context("no pipe")?;
        let mut output = BufReader::new(child.stdout.take().context("no pipe")?);
        let is_up = input.write_all(b"\n").is_ok() && output.read_line(&mut String::new())? != 0;
        ensure!(is_up, "{command:?} ended at once");

        let time = fastest_batch(load);
        let is_endless = matches!(self, Self::Endless(_));
        if is_endless {
            child.kill()?;
        }
        drop(input);
        let mut printed = Vec::new();
        output.read_to_end(&mut printed)?;
        ensure!(child.wait()?.success() || is_endless, "{command:?} failed");
        Ok((time?, String::from_utf8_lossy(&printed).into_owned()))
    }
}

fn fastest_batch(load: Load) -> Result<f64> {
    let pinned = move || -> Result<f64> {
        let thread = std::fs::read_link("/proc/thread-self")?;
        Command::new("taskset")
            .args(["-pc", "0"])
            .arg(thread.file_name().context("no thread id")?)
            .read()?;
        let mut batch = load()?;
        thread::sleep(SETTLE);
        let mut fastest = Duration::MAX;
        for _ in 0..BATCHES {
            fastest = fastest.min(batch()?);
        }
        Ok(fastest.as_nanos() as f64 / f64::from(UNITS))
    };
    thread::spawn(pinned).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
