//! A command that is running.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use crate::{Cmd, Context, Result, Run, bail, ensure, invariants};

/// A started command, in a process group of its own, which is killed when this is dropped.
pub struct Running {
    child: Child,
    command: String,
    deadline: Instant,
    stdout: File,
    stderr: File,
    output_file: Option<PathBuf>,
    reaped: bool,
}

impl Running {
    pub(crate) fn start(Cmd { mut command, timeout }: Cmd) -> Result<Self> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let (stdout, stderr) = (capture()?, capture()?);
        command.stdin(Stdio::piped()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let child = command.process_group(0).spawn().context(format!("can't start `{line}`"))?;
        let deadline = Instant::now() + timeout;
        let output_file = output_file(&command);
        Ok(Self { child, command: line, deadline, stdout, stderr, output_file, reaped: false })
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal to the process alone.
    pub fn signal(&self, signal: Signal) -> Result {
        Ok(rustix::process::kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Sends a signal to the process and its children, as a terminal does for Ctrl-C.
    pub fn signal_group(&self, signal: Signal) -> Result {
        Ok(rustix::process::kill_process_group(Pid::from_child(&self.child), signal)?)
    }

    /// Writes to its standard input.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result {
        Ok(self.child.stdin.as_mut().context("stdin is closed")?.write_all(bytes.as_ref())?)
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        captured(&self.stdout)
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        captured(&self.stderr)
    }

    /// Waits until `text` is on its standard output or error. Fails if it exits first.
    pub fn wait_for(&mut self, text: &str) -> Result {
        ensure!(self.prints(text)?, "expected {text:?} from {}", self.finish()?);
        Ok(())
    }

    /// Closes its standard input and waits for it to end. Fails if it gave an impossible result.
    pub fn wait(mut self) -> Result<Run> {
        self.child.stdin = None;
        while !self.has_exited()? {
            self.pause()?;
        }
        let run = self.finish()?;
        let file = self.output_file.as_ref().filter(|path| path.is_file());
        let written = file.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
        for output in [&run.stdout, &written] {
            invariants::check(output).with_context(|| format!("from `{}`", run.command))?;
        }
        Ok(run)
    }

    /// Whether `text` appears before the process exits.
    pub(crate) fn prints(&mut self, text: &str) -> Result<bool> {
        loop {
            let exited = self.has_exited()?;
            let found = self.stdout().contains(text) || self.stderr().contains(text);
            if found || exited {
                return Ok(found);
            }
            self.pause()?;
        }
    }

    /// Leaves the process unreaped, so that its id still names its group and no other.
    fn has_exited(&self) -> Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(rustix::process::waitid(WaitId::Pid(Pid::from_child(&self.child)), options)?.is_some())
    }

    fn pause(&mut self) -> Result {
        if Instant::now() > self.deadline {
            bail!("time ran out for {}", self.finish()?);
        }
        thread::sleep(Duration::from_millis(10));
        Ok(())
    }

    fn finish(&mut self) -> Result<Run> {
        if !self.reaped {
            // This fails only if the group is gone already.
            let _ = self.signal_group(Signal::KILL);
            self.reaped = true;
        }
        let code = self.child.wait()?.code();
        let command = self.command.clone();
        Ok(Run { command, code, stdout: self.stdout(), stderr: self.stderr() })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

/// What follows `-o`.
fn output_file(command: &Command) -> Option<PathBuf> {
    let name = command.get_args().skip_while(|word| *word != "-o").nth(1)?;
    Some(command.get_current_dir().unwrap_or(Path::new(".")).join(name))
}

/// A file in memory: it never fills as a pipe does, and raises no disk interrupt.
fn capture() -> Result<File> {
    let file = memfd_create("output", MemfdFlags::CLOEXEC)?;
    fcntl_setfl(&file, OFlags::APPEND)?;
    Ok(file.into())
}

fn captured(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().map_or(0, |file| file.len() as usize)];
    // A writer that reopened the file may have truncated it meanwhile.
    let length = file.read_at(&mut bytes, 0).expect("memory can be read");
    bytes.truncate(length);
    String::from_utf8_lossy(&bytes).into_owned()
}
