//! The time that each probe adds to a softirq.
//!
//! Timings on shared machines are bimodal, so the contenders take turns over many short rounds,
//! and each is judged by its fastest batch.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{empty_pair, verdict};
use crate::shell::{self, Checked};

const ROUNDS: usize = 50;
const BATCHES: usize = 30;
/// The kernel frees a probe after its owner has gone, at the next contender's expense.
const SETTLE: Duration = Duration::from_millis(60);
const DATAGRAMS: u32 = 500;
/// A workload that says when the probe is up, and ends when its input does.
const WAITER: [&str; 4] = ["--", "sh", "-c", "echo; exec cat"];

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Nothing,
    EmptyPair,
    ClockPair,
    Softirqs,
    PerfRecord,
    Ours(&'static str),
}

use Contender::{ClockPair, EmptyPair, Nothing, Ours, PerfRecord, Softirqs};

const TIME: Contender = Ours("--softirq=all -n");
const ONE_EVENT: Contender = Ours("--softirq=all -e cs");
const UNSELECTED: Contender = Ours("--softirq=BLOCK -n");
const CONTENDERS: [Contender; 10] = [
    Nothing,
    EmptyPair,
    ClockPair,
    Softirqs,
    PerfRecord,
    TIME,
    ONE_EVENT,
    Ours("--softirq=all -e cs,faults,migrations,major-faults"),
    Ours("-n"),
    UNSELECTED,
];
const TARGETS: [(Contender, Contender, f64); 3] =
    [(TIME, Softirqs, 0.85), (ONE_EVENT, PerfRecord, 0.27), (UNSELECTED, EmptyPair, 1.25)];

pub fn run(binary: &Path) -> Result<()> {
    for (tool, package) in [("softirqs", "libbpf-tools"), ("perf", "linux-perf")] {
        shell::which(tool)
            .with_context(|| format!("there is no {tool} to compare with: install {package}"))?;
    }
    let scratch = tempfile::tempdir()?;
    let mut fastest = [f64::MAX; CONTENDERS.len()];
    for _ in 0..ROUNDS {
        for (contender, fastest) in CONTENDERS.iter().zip(&mut fastest) {
            *fastest = fastest.min(contender.time(binary, scratch.path())?);
        }
    }
    let added = |contender| {
        CONTENDERS
            .iter()
            .zip(fastest)
            .find(|(other, _)| **other == contender)
            .map_or(0.0, |(_, time)| time - fastest[0])
    };
    println!("Added ns per softirq; a datagram alone takes {:.0} ns", fastest[0]);
    for contender in &CONTENDERS[1..] {
        println!("{:6.0}  {}", added(*contender), contender.name());
    }
    ensure!(
        0.0 < added(EmptyPair)
            && added(EmptyPair) < added(ClockPair)
            && added(ClockPair) < added(TIME),
        "the floors are out of order, so the machine was too noisy for any ratio: run it again"
    );
    for (ours, peer, target) in TARGETS {
        let ratio = added(ours) / added(peer);
        println!(
            "{ratio:6.2}  {} to {}; at most {target}: {}",
            ours.name(),
            peer.name(),
            verdict(ratio, target)
        );
    }
    Ok(())
}

impl Contender {
    fn name(self) -> String {
        match self {
            Nothing => "nothing".into(),
            EmptyPair => "an empty probe pair".into(),
            ClockPair => "a pair that only reads the clock".into(),
            Softirqs => "libbpf-tools softirqs -N".into(),
            PerfRecord => "perf record with :S groups".into(),
            Ours(options) => format!("stat {options}"),
        }
    }

    /// Nanoseconds per datagram in the fastest batch under this probe.
    fn time(self, binary: &Path, scratch: &Path) -> Result<f64> {
        let mut command = Command::new(binary);
        match self {
            Nothing => return fastest_batch(),
            EmptyPair | ClockPair => {
                let _links = empty_pair::attach(empty_pair::SOFTIRQS, self == ClockPair)?;
                return fastest_batch();
            }
            Softirqs => {
                command = Command::new("stdbuf");
                command.args(["-oL", "softirqs", "-N"]);
            }
            PerfRecord => {
                command = Command::new("perf");
                command
                    .args(["record", "-a", "-q", "-N", "-B", "--no-bpf-event", "--synth=no", "-o"])
                    .arg(scratch.join("perf.data"));
                command
                    .args(["-e", "{irq:softirq_entry,cs}:S", "-e", "{irq:softirq_exit,cs}:S"])
                    .args(WAITER);
            }
            Ours(options) => drop(command.arg("stat").args(options.split(' ')).args(WAITER)),
        }
        let (mut probe, _output) =
            start(&mut command).with_context(|| format!("starting {}", self.name()))?;
        let time = fastest_batch();
        if self == Softirqs {
            probe.kill()?;
        }
        ensure!(probe.wait()?.success() || self == Softirqs, "{} failed", self.name());
        time
    }
}

/// Starts a probe, and waits for its first line.
fn start(command: &mut Command) -> Result<(Child, BufReader<ChildStdout>)> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut output = BufReader::new(child.stdout.take().context("no pipe")?);
    ensure!(output.read_line(&mut String::new())? != 0, "it ended at once");
    Ok((child, output))
}

/// Each datagram to our own socket runs one NET_RX softirq.
fn fastest_batch() -> Result<f64> {
    let load = || -> Result<f64> {
        let thread = std::fs::read_link("/proc/thread-self")?;
        Command::new("taskset")
            .args(["-pc", "0"])
            .arg(thread.file_name().context("no thread id")?)
            .read()?;
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.connect(socket.local_addr()?)?;
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        std::thread::sleep(SETTLE);
        let mut fastest = Duration::MAX;
        for _ in 0..BATCHES {
            let started = Instant::now();
            for _ in 0..DATAGRAMS {
                socket.send(&[0])?;
                socket.recv(&mut [0])?;
            }
            fastest = fastest.min(started.elapsed());
        }
        Ok(fastest.as_nanos() as f64 / f64::from(DATAGRAMS))
    };
    std::thread::spawn(load).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
