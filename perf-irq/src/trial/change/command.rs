//! The user's own commands, which apply and revert a change.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use perf_core::Workload;
use perf_core::internal::hold_redirected;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group, setpgid};

use super::journal::{APPLIED, Commands};
use crate::Error;

/// How long a command that applies a change may go on after the trial has ended.
pub(super) const GRACE: Duration = Duration::from_secs(10);

/// The shell keeps the mark itself, so the mark is right whenever we are killed.
const APPLY: &str = r#"cd -- "$1" && echo yes >"$3" && /bin/sh -c "$2""#;
const REVERT: &str = r#"cd -- "$1" && /bin/sh -c "$2" && : >"$3""#;

/// A command that is held. It has its own process group, so that Ctrl-C can't stop it half-way.
pub(super) struct Command {
    pub process: Workload,
    text: String,
    /// A file, since a daemon that the command starts would die of a closed pipe.
    output: File,
}

impl Command {
    pub fn apply(commands: &Commands) -> Result<Self, Error> {
        Self::hold(APPLY, &commands.apply, &commands.directory)
    }

    pub fn revert(commands: &Commands) -> Result<Self, Error> {
        Self::hold(REVERT, &commands.revert, &commands.directory)
    }

    fn hold(script: &str, text: &str, directory: &OsStr) -> Result<Self, Error> {
        let failed = |error: io::Error| Error::machine(format!("cannot run `{text}`: {error}"));
        let output = memfd_create("output", MemfdFlags::CLOEXEC).map_err(|it| failed(it.into()))?;
        let input = File::open("/dev/null").map_err(failed)?;
        let words = ["/bin/sh", "-c", script, "sh"].map(OsStr::new).into_iter();
        let words = words.chain([directory, text.as_ref(), APPLIED.as_ref()]);
        let process = hold_redirected(words, [input.as_fd(), output.as_fd(), output.as_fd()])?;
        let pid = pid_of(&process);
        setpgid(pid, pid).map_err(|error| failed(error.into()))?;
        Ok(Self { process, text: text.into(), output: output.into() })
    }

    /// Runs it to its end. Once `goes_on` is false, it has [`GRACE`] left.
    pub fn run(mut self, goes_on: &mut dyn FnMut() -> bool) -> Result<(), Error> {
        self.process.release().map_err(Error::machine)?;
        while !ends_within(self.process.as_fd(), Duration::from_millis(100)) && goes_on() {}
        if let Some(group) =
            pid_of(&self.process).filter(|_| !ends_within(self.process.as_fd(), GRACE))
        {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let code = self.process.wait()?.code;
        if code == 0 {
            return Ok(());
        }
        let mut tail = [0; 4096];
        let length = self.output.metadata().map_or(0, |file| file.len());
        let read = self.output.read_at(&mut tail, length.saturating_sub(4096)).unwrap_or(0);
        let words = last_words(&tail[..read]);
        Err(Error::machine(format!("`{}` failed with status {code}{words}", self.text)))
    }
}

fn pid_of(process: &Workload) -> Option<Pid> {
    Pid::from_raw(process.pid() as i32)
}

/// Whether a process's descriptor says within this time that it has exited.
pub(crate) fn ends_within(process: BorrowedFd, time: Duration) -> bool {
    let time = Timespec::try_from(time).ok();
    let ended = || poll(&mut [PollFd::new(&process, PollFlags::IN)], time.as_ref());
    rustix::io::retry_on_intr(ended) == Ok(1)
}

/// The end of a command's output, to go after a message about it.
pub(crate) fn last_words(output: &[u8]) -> String {
    const LINES: usize = 5;
    let text = String::from_utf8_lossy(&output[output.len().saturating_sub(1000)..]);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    match &lines[lines.len().saturating_sub(LINES)..] {
        [] => ", and printed nothing".into(),
        last => format!("; its output ends:\n    {}", last.join("\n    ")),
    }
}
