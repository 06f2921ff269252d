//! Runs other programs.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The root of the source tree.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask/ has a parent")
}

/// Cargo's output directory for this checkout.
pub fn target_dir() -> PathBuf {
    checkout().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// `cargo`, in the root of the source tree.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(checkout());
    // Build scripts watch some of the variables that `cargo run` set for us, and would rerun.
    for (name, _) in env::vars_os() {
        let ours =
            |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        if name.to_str().is_some_and(ours) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Finds a program in `$PATH` or an `sbin` directory.
pub fn which(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs = env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    dirs.map(|dir| dir.join(name)).find(|program| program.is_file())
}

pub fn is_root() -> bool {
    Path::new("/proc/self").metadata().is_ok_and(|us| us.uid() == 0)
}

/// `program`, through sudo unless we are root already.
pub fn as_root(program: impl AsRef<OsStr>) -> Result<Command> {
    if is_root() {
        return Ok(Command::new(program));
    }
    let mut sudo = Command::new(which("sudo").context("this needs root, and there is no sudo")?);
    sudo.arg("--").arg(program);
    Ok(sudo)
}

/// Runs a command. Any exit status but 0 is an error that names the command.
pub trait Checked {
    /// Runs it with our standard output and error.
    fn run(&mut self) -> Result<()>;

    /// Runs it and returns its standard output, trimmed. Its standard error goes in the error.
    fn read(&mut self) -> Result<String>;
}

impl Checked for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("can't start {}", describe(self)))?;
        ensure!(status.success(), "{} failed ({status})", describe(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("can't start {}", describe(self)))?;
        let (status, stderr) = (output.status, String::from_utf8_lossy(&output.stderr));
        ensure!(status.success(), "{} failed ({status})\n{}", describe(self), stderr.trim_end());
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    format!("`{}`", words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" "))
}

/// A program that cargo built.
pub struct Executable {
    /// The name of its cargo target.
    pub name: String,
    pub path: PathBuf,
    /// The directory of its package.
    pub package: PathBuf,
    /// Whether it is a test program.
    pub is_test: bool,
}

/// Runs `cargo build` or `cargo test --no-run`, and returns the programs that it made.
pub fn build(cargo: &mut Command) -> Result<Vec<Executable>> {
    executables(cargo.arg(JSON_MESSAGES))
}

pub const JSON_MESSAGES: &str = "--message-format=json-render-diagnostics";

/// The same, for a command that has [`JSON_MESSAGES`] already.
pub fn executables(cargo: &mut Command) -> Result<Vec<Executable>> {
    let messages = cargo.stderr(Stdio::inherit()).read()?;
    let executable = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Executable {
            name: message["target"]["name"].as_str()?.into(),
            path: message["executable"].as_str()?.into(),
            package: Path::new(message["manifest_path"].as_str()?).parent()?.into(),
            is_test: message["profile"]["test"] == true || message["target"]["kind"][0] == "test",
        })
    };
    Ok(messages.lines().filter_map(executable).collect())
}

/// Builds the `perf-irq` binary with a cargo profile, such as `dev` or `release`.
pub fn build_perf_irq(profile: &str) -> Result<PathBuf> {
    let built = build(cargo().args(["build", "--bin", "perf-irq", "--profile", profile]))?;
    Ok(built.into_iter().next().context("cargo built no perf-irq")?.path)
}

/// The regular files below `dir`, sorted, without what tools leave in a source tree.
pub fn files_under(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in dir.read_dir().with_context(|| format!("can't list {}", dir.display()))? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        let is_output = name == "target" || name.as_encoded_bytes().starts_with(b".");
        if kind.is_dir() && !is_output {
            files.extend(files_under(&entry.path())?);
        } else if kind.is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}
