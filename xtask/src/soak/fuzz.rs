//! Runs the targets of fuzz/ under libFuzzer. What they learn is kept in fuzz/corpus, and an input
//! that breaks one in fuzz/artifacts.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::seeds;
use crate::cache;
use crate::shell::{self, Checked, cargo, checkout};

const CARGO_FUZZ: &str = "0.13.2";

pub fn run(
    binary: &Path,
    only: &[String],
    jobs: Option<NonZeroUsize>,
    duration: Duration,
) -> Result<()> {
    let known = cargo_fuzz()?.arg("list").read()?;
    let known: Vec<_> = known.lines().collect();
    for name in only {
        ensure!(known.contains(&&**name), "no target {name}; there are {}", known.join(", "));
    }
    let wanted = |name: &&str| only.is_empty() || only.iter().any(|only| only == name);
    let targets: Vec<_> = known.into_iter().filter(wanted).collect();
    let programs = build(&targets)?;

    let (queue, failed) = (Mutex::new(targets.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("no worker panics").next();
    let jobs = jobs.map_or_else(thread::available_parallelism, Ok)?;
    thread::scope(|scope| {
        for _ in 0..jobs.get() {
            scope.spawn(|| {
                while let Some(&target) = next() {
                    match fuzz(&programs.join(target), target, binary, duration) {
                        Ok(summary) => println!("{target:12} {summary}"),
                        Err(error) => {
                            println!("{target:12} FAILED: {error:#}");
                            failed.lock().expect("no worker panics").push(target);
                        }
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().expect("no worker panics");
    ensure!(failed.is_empty(), "these fuzz targets failed: {}", failed.join(", "));
    Ok(())
}

fn cargo_fuzz() -> Result<Command> {
    let installed = cache::entry(&format!("cargo-fuzz-{CARGO_FUZZ}"), |root| {
        let install = ["install", "cargo-fuzz", "--locked", "--debug", "--version", CARGO_FUZZ];
        cargo().args(install).arg("--root").arg(root).run()
    })?;
    let mut command = Command::new(installed.join("bin/cargo-fuzz"));
    // It passes -Z options, which stable Rust takes with this.
    command.current_dir(checkout()).env("RUSTC_BOOTSTRAP", "1");
    Ok(command)
}

/// Returns the directory of the programs. The parsers are safe Rust, so a sanitizer would only
/// slow them; overflow checks and debug assertions are on.
fn build(targets: &[&str]) -> Result<PathBuf> {
    // The product's versions of the dependencies are the ones to test.
    fs::copy(checkout().join("Cargo.lock"), checkout().join("fuzz/Cargo.lock"))?;
    let host = Command::new("rustc").args(["--print", "host-tuple"]).read()?;
    let dir = shell::target_dir().join("fuzz");
    for target in targets {
        let options = ["--sanitizer=none", "--debug-assertions", "--codegen-units=16"];
        let mut build = cargo_fuzz()?;
        build.arg("build").args(options).args(["--target", &host, "--target-dir"]).arg(&dir);
        build.arg(target).run()?;
    }
    Ok(dir.join(host).join("release"))
}

fn fuzz(program: &Path, target: &str, binary: &Path, duration: Duration) -> Result<String> {
    let [corpus, artifacts] =
        ["corpus", "artifacts"].map(|kind| checkout().join("fuzz").join(kind).join(target));
    fs::create_dir_all(&corpus)?;
    fs::create_dir_all(&artifacts)?;
    for seed in seeds::of(target, binary)? {
        fs::write(corpus.join(format!("seed-{}", cache::digest(&seed))), seed)?;
    }
    // The parsers that read files get them from memory.
    let files = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
    let log = artifacts.join("log");
    let status = Command::new("nice")
        .args(["-n", "19"])
        .arg(program)
        .arg(format!("-max_total_time={}", duration.as_secs()))
        .arg(format!("-artifact_prefix={}/", artifacts.display()))
        .args(["-timeout=60", "-print_final_stats=1"])
        .arg(&corpus)
        .env("TMPDIR", files.path())
        .stderr(File::create(&log)?)
        .status()?;

    let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let last = |key| text.rsplit_once(key).and_then(|(_, rest)| rest.split_whitespace().next());
    ensure!(
        status.success(),
        "see {}; to repeat it: {} {}",
        log.display(),
        program.display(),
        last("Test unit written to ").unwrap_or_default()
    );
    let (runs, edges) =
        last("number_of_executed_units:").zip(last(" cov: ")).context("no totals")?;
    Ok(format!("{runs:>10} executions, {edges:>5} edges covered, nothing found"))
}
