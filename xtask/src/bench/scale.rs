//! Whether listing and rendering grow faster than the data, between two made-up machines.

#[path = "../../../tests/faults/made_up.rs"]
pub(super) mod made_up;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use made_up::MACHINES;

use super::verdict;
use crate::shell::Checked;

const ROUNDS: usize = 3;
/// Sorting, and caches that the larger data misses, take a little more than in proportion.
const TOLERANCE: f64 = 1.5;

const TABLE: &str = "proc/interrupts";
const RUN: &str = "perf.data";

/// Each command, with the file whose size is its data.
const COMMANDS: [(&str, &str); 12] = [
    ("diagnose --root .", TABLE),
    ("diagnose --root . --format json", TABLE),
    ("list irqs --root .", TABLE),
    ("list irqs --root . --format json", TABLE),
    ("list irqs --root . --format csv", TABLE),
    ("stat report", RUN),
    ("stat report --no-fold", RUN),
    ("stat report --per-core", RUN),
    ("stat report --format json", RUN),
    ("stat report --format csv", RUN),
    ("stat report -x,", RUN),
    ("stat report -j", RUN),
];

struct Cost {
    milliseconds: f64,
    megabytes: f64,
}

pub fn run(binary: &Path) -> Result<()> {
    let (binary, dirs) = (binary.canonicalize()?, [tempfile::tempdir()?, tempfile::tempdir()?]);
    for (machine, dir) in MACHINES.iter().zip(&dirs) {
        machine.write_root(dir.path())?;
        machine.write_run(&dir.path().join(RUN))?;
    }
    let [from, to] = MACHINES.map(|it| format!("{} CPUs and {} lines", it.cpus, it.lines));
    println!("From {from} to {to}: CPU time, best of {ROUNDS}, and peak memory.");
    println!(
        "A ratio is the growth of the cost over that of the data; at most {TOLERANCE} is met."
    );
    println!(
        "{:33} {:>5} {:>7} {:>7} {:>5} {:>6} {:>6} {:>5}",
        "", "data", "ms", "ms", "ratio", "MB", "MB", "ratio"
    );
    for (words, data) in COMMANDS {
        let measure = |dir: &Path| -> Result<_> {
            Ok((cost(&binary, words, dir)?, dir.join(data).metadata()?.len() as f64))
        };
        let (small, small_bytes) = measure(dirs[0].path())?;
        let (large, large_bytes) = measure(dirs[1].path())?;
        let growth = large_bytes / small_bytes;
        let time = large.milliseconds / small.milliseconds / growth;
        let memory = large.megabytes / small.megabytes / growth;
        println!(
            "{words:33} {growth:4.0}x {:7.1} {:7.1} {time:5.2} {:6.1} {:6.1} {memory:5.2}  {}",
            small.milliseconds,
            large.milliseconds,
            small.megabytes,
            large.megabytes,
            verdict(time.max(memory), TOLERANCE)
        );
    }
    diagnose(&binary, dirs[1].path(), &to)
}

/// The time on the clock that judging the larger machine takes, from one copy and from two.
fn diagnose(binary: &Path, root: &Path, machine: &str) -> Result<()> {
    const AT_MOST_SECONDS: f64 = 2.0;
    for words in ["diagnose --root .", "diagnose --root . --before . --duration 10s"] {
        let mut best = f64::MAX;
        for _ in 0..ROUNDS {
            best = best.min(super::report::measure(binary, words, root)?.0);
        }
        let verdict = verdict(best, AT_MOST_SECONDS);
        println!("`{words}` on {machine}: {best:.2} s, of at most {AT_MOST_SECONDS}  {verdict}");
    }
    Ok(())
}

/// Time on the CPU, which other work on the machine disturbs far less than time on the clock.
fn cost(binary: &Path, words: &str, dir: &Path) -> Result<Cost> {
    let measure = |script: &str| -> Result<f64> {
        let mut bash = Command::new("bash");
        bash.args(["-c", script, "bash"]).arg(binary).args(words.split(' '));
        let figures = bash.current_dir(dir).env("LC_ALL", "C").read()?;
        figures.split_whitespace().map(|figure| Ok(figure.parse::<f64>()?)).sum()
    };
    let mut seconds = f64::MAX;
    for _ in 0..ROUNDS {
        let script = r#"TIMEFORMAT='%3U %3S'; { time "$@" &>/dev/null; } 2>&1"#;
        seconds = seconds.min(measure(script)?);
    }
    let kilobytes = measure(r#"command time -f %M -o peak "$@" &>/dev/null && cat peak"#)
        .context("peak memory is read with GNU time, from the package `time`")?;
    Ok(Cost { milliseconds: seconds * 1000.0, megabytes: kilobytes / 1024.0 })
}
