//! A measuring command, held against /proc/softirqs and against what it leaves in the kernel.

use std::fs;
use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::{Duration, Instant};

use perf_irq_tests::{Cmd, Interrupts, Result, Rows, Run, Running, binary, ensure, load};
use serde_json::Value;

use crate::kernel::Objects;
use crate::processes;

/// The run that [`Ended::counted_right`] checks.
pub const STAT: &str = "stat --softirq=NET_RX -e cs --format json";
pub const DATAGRAMS: u64 = 1000;

const STARTED: &str = "<started>\n";
/// Thousands of forks take minutes on a busy machine.
const LIMIT: Duration = Duration::from_secs(500);

/// `perf-irq WORDS`, run by a command that ends with the program to run, such as `unshare -m`.
pub fn under(wrapper: Cmd, words: &str) -> Cmd {
    wrapper.arg(binary()).words(words)
}

/// Runs `script` in a mount namespace of its own, and then the arguments that are added.
pub fn with_mounts(script: &str) -> Cmd {
    let script = format!("set -e; {script}; exec \"$@\"");
    Cmd::new("unshare").words("--mount --propagation private sh -c").arg(script).arg("sh")
}

/// Runs the arguments that are added as root, without one capability such as `sys_admin`.
pub fn without(capability: &str) -> String {
    format!("setpriv --inh-caps -{capability} --bounding-set -{capability}")
}

pub struct Trial {
    pub running: Running,
    objects: Objects,
    /// How many of the objects the kernel had while the workload ran.
    were_there: usize,
    at_launch: u64,
    /// `None` if the command ended without starting its workload.
    at_start: Option<u64>,
}

pub struct Ended {
    pub run: Run,
    /// The NET_RX softirqs from while the workload ran, to while the command did. `None` if the
    /// workload never ran.
    pub expected: Option<RangeInclusive<u64>>,
}

fn net_rx() -> Result<u64> {
    Ok(Interrupts::read_softirqs()?.line("NET_RX")?.total())
}

impl Trial {
    /// Starts the command with a workload that waits, and returns once that runs.
    pub fn start(command: Cmd) -> Result<Self> {
        Self::start_with(command, ":")
    }

    /// The same, with a bash script for the workload to run first.
    pub fn start_with(command: Cmd, script: &str) -> Result<Self> {
        let script = format!("{script}\necho '<start''ed>' >&2; read -r line; exit 0");
        let at_launch = net_rx()?;
        let running = command.args(["--", "bash", "-c", &script]).timeout(LIMIT).spawn()?;
        let has_started = || running.stderr().contains(STARTED);
        let launched = Instant::now();
        while !has_started() && processes::is_alive(running.pid()) {
            ensure!(launched.elapsed() < LIMIT, "no workload started: {}", running.stderr());
            sleep(Duration::from_millis(10));
        }
        let at_start = has_started().then(net_rx).transpose()?;
        let objects = Objects::of_group(running.pid());
        Ok(Self { running, were_there: objects.left()?, objects, at_launch, at_start })
    }

    /// Starts the command, sends datagrams and ends it.
    pub fn whole(command: Cmd) -> Result<Ended> {
        let trial = Self::start(command)?;
        load::loopback(DATAGRAMS)?;
        trial.end()
    }

    /// Lets the workload end, and waits for the command and for the kernel to be clean.
    pub fn end(self) -> Result<Ended> {
        let at_end = net_rx()?;
        let mut run = self.running.wait()?;
        let at_exit = net_rx()?;
        run.stderr = run.stderr.replacen(STARTED, "", 1);
        ensure!(!run.stderr.contains("panicked"), "a panic in {run}");
        let uses_bpf = self.at_start.is_some() && !run.command.contains("--unbound");
        ensure!(self.were_there > 0 || !uses_bpf, "saw no BPF objects of {run}");
        self.objects.wait_until_gone()?;
        // The kernel counts at entry and we at exit, so one may be under way on each CPU.
        let cpus = fs::read_to_string("/proc/stat")?.matches("\ncpu").count() as u64;
        let expected = self.at_start.map(|at_start| {
            (at_end - at_start).saturating_sub(cpus)..=at_exit - self.at_launch + cpus
        });
        Ok(Ended { run, expected })
    }
}

impl Ended {
    /// Fails unless the command succeeded and `calls` is what the kernel counted.
    pub fn agrees_with(&self, calls: u64) -> Result {
        let Self { run, expected } = self;
        ensure!(run.code == Some(0), "expected success from {run}");
        let agrees = expected.as_ref().is_some_and(|expected| expected.contains(&calls));
        ensure!(agrees, "the kernel counted {expected:?} NET_RX calls, not the {calls} of {run}");
        Ok(())
    }

    /// Checks the output of [`STAT`], however it is split, and returns the calls.
    pub fn counted_right(&self) -> Result<u64> {
        let mut calls = 0;
        for report in self.run.json_lines()? {
            calls += calls_in(&report).map_err(|error| error.context(self.run.to_string()))?;
        }
        self.agrees_with(calls)?;
        Ok(calls)
    }

    /// Fails unless the machine was blamed, with one of these words, before the workload ran.
    pub fn refused(&self, words: &[&str]) -> Result {
        let Self { run, expected } = self;
        let is_named = words.iter().any(|word| run.stderr.contains(word));
        ensure!(run.code == Some(1) && is_named, "expected status 1 and one of {words:?}: {run}");
        ensure!(expected.is_none() && run.stdout.is_empty(), "the workload ran in {run}");
        Ok(())
    }
}

fn calls_in(report: &Value) -> Result<u64> {
    let mut calls = 0;
    for row in report.rows()? {
        // No task switch happens inside a softirq.
        let switches = &row["events"]["cs"];
        ensure!(switches["state"] == "counted" && switches["value"] == 0, "cs is {switches}");
        calls += row.number(&["calls"])?;
    }
    Ok(calls)
}
