//! The user's `python3` or `perl`, running our runner, and the socket that feeds it.
//!
//! The socket blocks when it is full, which is all the back-pressure that a slow script needs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process};

use super::language::{Script, identifier, perf_exec_path};
use crate::exit;
use crate::options::Signals;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Whether the user has pressed Ctrl-C, to stop reading and see the script's summary.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// A function of the script. Perl does not tell its parameters.
#[derive(Clone)]
pub struct Handler {
    pub name: String,
    pub parameters: Vec<String>,
    /// How many of them have no default.
    pub required: usize,
}

#[derive(Default)]
pub struct Handlers(HashMap<String, Handler>);

impl Handlers {
    /// The handler with this exact name, or else with the name made into an identifier.
    pub fn get(&self, name: &str) -> Option<&Handler> {
        self.0.get(name).or_else(|| self.0.get(&identifier(name)))
    }
}

pub struct Interpreter {
    child: Child,
    channel: UnixStream,
}

impl Interpreter {
    /// If the data arrives on standard input (`live`), the script has none, and sees all events.
    pub fn start(script: &Script, live: bool) -> anyhow::Result<Self> {
        let program = script.language.interpreter();
        // A file in memory needs no writable directory and, unlike `-c`, never puts the working
        // directory on the interpreter's search path.
        let mut runner = File::from(
            memfd_create("perf-irq-runner", MemfdFlags::empty())
                .context("cannot create a file in memory for the script's runner")?,
        );
        runner.write_all(script.language.runner().as_bytes())?;
        let (channel, theirs) = UnixStream::pair()?;
        let theirs: OwnedFd = rustix::io::dup(theirs)?;
        let signals = Signals::catch()?;
        let runner_path = format!("/proc/self/fd/{}", runner.as_raw_fd());
        let child = Command::new(program)
            .args(script.language.arguments(&runner_path, theirs.as_raw_fd()))
            .arg(&script.path)
            .args(&script.arguments)
            .env("PERF_EXEC_PATH", perf_exec_path())
            .stdin(if live { Stdio::null() } else { Stdio::inherit() })
            .spawn()
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => anyhow::anyhow!(
                    "{} needs {program}, which is not on PATH; install it, or add its directory",
                    script.path.display()
                ),
                _ => anyhow::anyhow!("cannot start {program}: {error}"),
            })?;
        let pid = Pid::from_child(&child);
        std::thread::spawn(move || watch(&signals, pid, live));
        Ok(Self { child, channel })
    }

    /// Has the script loaded and `trace_begin` called.
    pub fn load(&mut self, script: &Script) -> io::Result<Handlers> {
        let main = script.source.map(|source| ("__main__", source));
        let mut sources = Vec::new();
        for (name, source) in script.language.helpers().iter().chain(&main) {
            put_counted(&mut sources, name.as_bytes());
            put_counted(&mut sources, source.as_bytes());
        }
        put_counted(&mut sources, b"");
        self.send(&sources)?;

        let mut length = [0; 4];
        self.channel.read_exact(&mut length)?;
        let mut reply = Vec::new();
        (&self.channel).take(u32::from_le_bytes(length).into()).read_to_end(&mut reply)?;
        let reply = String::from_utf8_lossy(&reply);
        let handlers = reply.lines().filter_map(|line| {
            let mut words = line.split('\t').map(str::to_owned);
            let name = words.next()?;
            let required = words.next().and_then(|count| count.parse().ok()).unwrap_or(0);
            Some((name.clone(), Handler { name, parameters: words.collect(), required }))
        });
        Ok(Handlers(handlers.collect()))
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.channel.write_all(bytes)
    }

    /// Waits for the script, and returns its exit status.
    pub fn finish(mut self) -> anyhow::Result<u8> {
        drop(self.channel);
        let status = self.child.wait()?;
        match status.signal() {
            None => Ok(status.code().unwrap_or(1) as u8),
            // The reader of the script's output has closed its pipe.
            Some(libc::SIGPIPE) if stdout_has_no_reader() => Ok(0),
            Some(signal) => {
                let message = format!("the script was killed by signal {signal}");
                Err(exit::with_status(128 + signal as u8, message))
            }
        }
    }
}

fn stdout_has_no_reader() -> bool {
    let stdout = io::stdout();
    let mut fds = [PollFd::new(&stdout, PollFlags::empty())];
    let _ = poll(&mut fds, Some(&Timespec::default()));
    fds[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

pub fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend(bytes);
}

/// The first Ctrl-C ends the events. Any other signal ends the script and us.
fn watch(signals: &Signals, script: Pid, live: bool) {
    loop {
        let _ = poll(&mut [PollFd::from_borrowed_fd(signals.fd(), PollFlags::IN)], None);
        let Some(signal) = signals.take() else { continue };
        if signal.number == libc::SIGINT && !INTERRUPTED.swap(true, Ordering::Relaxed) {
            // The runner skips the events in the socket. It may not have had the SIGINT, and
            // this signal is harmless before it is ready.
            if !live {
                let _ = kill_process(script, Signal::URG);
            }
            exit::say("note", "letting the script finish; press Ctrl-C again to end it at once");
            continue;
        }
        if !signal.from_terminal {
            let _ = kill_process(script, Signal::TERM);
        }
        std::process::exit(128 + signal.number);
    }
}
