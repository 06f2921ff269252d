//! Describes a command, and checks how it ended.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::{Context, Result, Running, binary, ensure};

/// The binary under test, with `words` split at white space as its first arguments.
pub fn perf_irq(words: &str) -> Cmd {
    Cmd::new(binary()).words(words)
}

/// A command whose output is captured, and which is killed if it outlasts its time limit.
pub struct Cmd {
    pub(crate) command: Command,
    pub(crate) timeout: Duration,
}

impl Cmd {
    /// Runs `program` in the C locale, with a limit of eight minutes.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.env("LC_ALL", "C");
        // This only ends a hang. In a guest on a busy host, perf-irq can take minutes to start.
        Self { command, timeout: Duration::from_secs(480) }
    }

    /// Adds one argument, as it is.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments, as they are.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds arguments, split at white space.
    pub fn words(self, words: &str) -> Self {
        self.args(words.split_whitespace())
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets the working directory.
    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    /// Replaces the time limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Starts the command, with a pipe as its standard input.
    pub fn spawn(self) -> Result<Running> {
        Running::start(self)
    }

    /// Runs the command to its end, with nothing on its standard input. Any exit status is `Ok`.
    pub fn run(self) -> Result<Run> {
        self.spawn()?.wait()
    }

    /// Runs a measuring command around `load`: appends a workload that only waits, calls `load`
    /// once that has started (so counting has too), then lets it end.
    ///
    /// If the command exits before its workload starts, `load` is not called.
    pub fn around(self, load: impl FnOnce() -> Result) -> Result<Run> {
        const STARTED: &str = "<workload started>\n";
        let script = "echo '<workload' 'started>' >&2; read -r line; exit 0";
        let mut running = self.args(["--", "sh", "-c", script]).spawn()?;
        if running.prints(STARTED)? {
            load()?;
        }
        let mut run = running.wait()?;
        run.stderr = run.stderr.replacen(STARTED, "", 1);
        Ok(run)
    }
}

/// A command that has ended. It displays as the command, its status and all its output.
#[derive(Debug)]
pub struct Run {
    /// The command line.
    pub command: String,
    /// The exit status, or `None` if a signal killed it.
    pub code: Option<i32>,
    /// Standard output, with what is not UTF-8 replaced.
    pub stdout: String,
    /// Standard error, likewise.
    pub stderr: String,
}

impl Run {
    /// Fails, showing all output, unless the exit status is 0.
    pub fn ok(self) -> Result<Self> {
        self.exits(0)
    }

    /// Fails, showing all output, unless the exit status is `code`.
    pub fn exits(self, code: i32) -> Result<Self> {
        ensure!(self.code == Some(code), "expected exit status {code} from {self}");
        Ok(self)
    }

    /// Fails, showing all output, unless standard error contains `text`.
    pub fn stderr_has(self, text: &str) -> Result<Self> {
        ensure!(self.stderr.contains(text), "expected {text:?} on stderr of {self}");
        Ok(self)
    }

    /// Fails, showing all output, unless standard output contains `text`.
    pub fn stdout_has(self, text: &str) -> Result<Self> {
        ensure!(self.stdout.contains(text), "expected {text:?} on stdout of {self}");
        Ok(self)
    }

    /// Standard output as one JSON value.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("expected JSON from {self}"))
    }

    /// Standard output as one JSON value a line.
    pub fn json_lines(&self) -> Result<Vec<Value>> {
        let values: serde_json::Result<_> = self.stdout.lines().map(serde_json::from_str).collect();
        values.with_context(|| format!("expected lines of JSON from {self}"))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        let end = code.map_or("was killed".into(), |code| format!("exited with {code}"));
        write!(f, "`{command}`, which {end}\n--- stdout\n{stdout}--- stderr\n{stderr}---")
    }
}
