//! Regenerates the committed BPF object.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, Checked};
use crate::{cache, rust_src};

/// The last release that borrows rustc's own LLVM; later ones need a system LLVM.
const LINKER_VERSION: &str = "0.10.3";
const TARGET: &str = "bpfel-unknown-none";

#[derive(clap::Args)]
pub struct Args {
    /// Fail if the committed object is stale or its source has clippy warnings, and change nothing
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<()> {
    let package = shell::checkout().join("perf-ebpf");
    let (object, stamp) = (package.join("programs.o"), package.join("programs.stamp"));
    if args.check {
        ensure!(
            fs::read_to_string(&stamp).ok() == stamp_for(&package, &object).ok(),
            "perf-ebpf/programs.o is stale: run `cargo xtask build-ebpf` and commit the result"
        );
        return cargo("clippy")?.args(["--", "-D", "warnings"]).run();
    }
    cargo("build")?.run()?;
    fs::write(&object, fs::read(build_dir().join(TARGET).join("bpf/programs"))?)?;
    fs::write(&stamp, stamp_for(&package, &object)?)?;
    eprintln!("wrote {}", object.display());
    Ok(())
}

fn build_dir() -> PathBuf {
    shell::target_dir().join("ebpf")
}

fn cargo(subcommand: &str) -> Result<Command> {
    let linker = cache::entry(&format!("bpf-linker-{LINKER_VERSION}"), |root| {
        let package = format!("bpf-linker@{LINKER_VERSION}");
        shell::cargo().args(["install", "--locked", &package, "--root"]).arg(root).run()
    })?;
    let flags = [
        format!("-Clinker={}", linker.join("bin/bpf-linker").display()),
        // aya wants an architecture; the programs use nothing that depends on it.
        "--cfg=bpf_target_arch=\"x86_64\"".to_owned(),
        // Atomics and 32-bit jumps of later versions are missing from some kernels' compilers.
        "-Ctarget-cpu=v2".to_owned(),
        "-Zlocation-detail=none".to_owned(),
    ];
    let mut cargo = rust_src::cargo()?;
    cargo
        .args([subcommand, "--package=perf-ebpf", "--bin=programs", "--features=programs"])
        .args(["--profile=bpf", "-Zbuild-std=core", "--target", TARGET, "--target-dir"])
        .arg(build_dir())
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(cargo)
}

/// Ties the object to its source. Comparing a rebuild instead would fail with every new rustc.
fn stamp_for(package: &Path, object: &Path) -> Result<String> {
    let mut files = vec![package.join("Cargo.toml")];
    list_sources(&package.join("src"), &mut files)?;
    files.sort();
    let mut source = Vec::new();
    for file in files {
        source.extend(fs::read(&file).with_context(|| format!("reading {}", file.display()))?);
    }
    Ok(format!("source {}\nobject {}\n", cache::digest(source), cache::digest(fs::read(object)?)))
}

fn list_sources(dir: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if !path.is_dir() {
            files.push(path);
        } else if !path.ends_with("simulation") {
            list_sources(&path, files)?;
        }
    }
    Ok(())
}
