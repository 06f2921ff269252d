//! `--on-breach`: the user's command, which gets what happened as data.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use serde::Serialize;

use super::signals;
use crate::exit;
use crate::output::escape;

const POLL: Duration = Duration::from_millis(10);

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
pub struct BreachArgs {
    /// Run this shell command for what is slower than the threshold, one at a time, with its JSON on standard input
    #[arg(long, value_name = "COMMAND", help_heading = "Questions")]
    on_breach: Option<OsString>,
}

impl BreachArgs {
    pub fn is_set(&self) -> bool {
        self.on_breach.is_some()
    }

    pub fn action(&self) -> Action {
        Action { command: self.on_breach.clone(), ..Action::default() }
    }
}

/// Without a command, it does nothing.
#[derive(Default)]
pub struct Action {
    command: Option<OsString>,
    running: Option<Child>,
    pub has_run: bool,
    has_failed: bool,
    /// How often it was not started, because it was still running.
    skipped: u64,
}

impl Action {
    /// Starts the command, unless it is still running. `file` is where the breach is stored.
    pub fn run(&mut self, breach: &impl Serialize, file: Option<&Path>) {
        if self.is_running() {
            self.skipped += 1;
        } else if let Some(command) = &self.command {
            self.has_run = true;
            match start(command, breach, file) {
                Ok(child) => self.running = Some(child),
                Err(error) => self.fail(format_args!("could not start: {error}")),
            }
        }
    }

    pub fn is_running(&mut self) -> bool {
        if let Some(Ok(Some(status))) = self.running.as_mut().map(Child::try_wait) {
            self.running = None;
            if !status.success() {
                self.fail(format_args!("ended with {status}"));
            }
        }
        self.running.is_some()
    }

    /// Only the first failure is told.
    fn fail(&mut self, how: std::fmt::Arguments) {
        if !std::mem::replace(&mut self.has_failed, true) {
            exit::warn(format_args!("the command of --on-breach {how}"));
        }
    }

    /// Waits for the command, unless a signal has told us to end.
    pub fn finish(&mut self) {
        while self.is_running() && !signals::any_received() {
            std::thread::sleep(POLL);
        }
        if self.skipped > 0 {
            let note = "the command of --on-breach was still running";
            exit::say(
                "note",
                format_args!("{note} {} times, and was not started again", self.skipped),
            );
        }
    }
}

/// The shell sees only the user's own text. What the command prints stays out of our results.
fn start(command: &OsString, breach: &impl Serialize, file: Option<&Path>) -> io::Result<Child> {
    // A pipe would hold us up if the command did not read it.
    let mut input = File::from(memfd_create("breach", MemfdFlags::CLOEXEC)?);
    let mut json = Vec::new();
    escape::json_line(&mut json, breach)?;
    io::Write::write_all(&mut input, &json)?;
    input.rewind()?;
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(command).envs(file.map(|file| ("PERF_IRQ_INCIDENT", file)));
    shell.stdin(input).stdout(io::stderr()).spawn()
}
