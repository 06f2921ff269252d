//! Writes to a pipe in such a way that a stalled reader can't keep the probes attached.
//!
//! While a run lasts, a write blocks as usual. Before and after it, whatever the pipe has no room for
//! is queued in a backlog, and [`finish`] writes that just before the command exits.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;

use crate::options::Ending;

/// How long to wait for a reader that reads nothing, once `--duration` or a signal has ended the command.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a blocked write checks whether the run is over.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// One queue for all streams, since two of them may lead to the same reader.
static BACKLOG: Mutex<VecDeque<Chunk>> = Mutex::new(VecDeque::new());

/// An unbuffered stream or file whose errors say which it is.
#[derive(Clone)]
pub struct Stream {
    fd: Arc<dyn AsFd + Send + Sync>,
    name: Arc<str>,
    can_stall: bool,
}

/// At most `PIPE_BUF` bytes, which a pipe that polls as writable takes without blocking; see pipe(7).
struct Chunk {
    stream: Stream,
    bytes: Vec<u8>,
}

impl Stream {
    pub fn new(fd: impl AsFd + Send + Sync + 'static, name: &str) -> Self {
        let is_file = fstat(&fd).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file());
        Self { fd: Arc::new(fd), name: name.into(), can_stall: !is_file }
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr(), "standard error")
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), perf_core::internal::cannot_write(&self.name, &error))
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(ending) = Ending::current().filter(|_| self.can_stall) else {
            return rustix::io::write(&self.fd, bytes).map_err(|error| self.named(error.into()));
        };
        let mut backlog = backlog();
        let chunk = |bytes: &[u8]| Chunk { stream: self.clone(), bytes: bytes.into() };
        backlog.extend(bytes.chunks(libc::PIPE_BUF).map(chunk));
        let mut may_wait = ending.is_running();
        while let Some(first) = backlog.front().map(|chunk| chunk.stream.clone()) {
            match advance(&mut backlog, if may_wait { POLL_INTERVAL } else { Timespec::default() })
            {
                Ok(false) if !may_wait => break,
                Ok(_) => may_wait = may_wait && ending.is_running(),
                Err(error) if first.name == self.name => return Err(discard(&mut backlog, error)),
                // The other stream's failure is left for `finish` to report.
                Err(_) => break,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the backlog. It fails if any of that is lost, unless to a reader that has left.
pub fn finish() -> io::Result<()> {
    let (mut backlog, ending) = (backlog(), Ending::current().unwrap_or_default());
    let (mut result, mut last_progress) = (Ok(()), Instant::now());
    while !backlog.is_empty() {
        let error = match advance(&mut backlog, POLL_INTERVAL) {
            Ok(true) => {
                last_progress = Instant::now();
                continue;
            }
            Ok(false) if !ending.stop_requested() || last_progress.elapsed() < STALL_TIMEOUT => {
                continue;
            }
            Ok(false) => io::Error::other(
                "its reader has stalled, so the rest is lost; write to a file with -o",
            ),
            Err(error) => error,
        };
        let error = discard(&mut backlog, error);
        if error.kind() != io::ErrorKind::BrokenPipe {
            result = result.and(Err(error));
        }
    }
    result
}

/// Writes from the first chunk, if its reader makes room within `timeout`.
fn advance(backlog: &mut VecDeque<Chunk>, timeout: Timespec) -> io::Result<bool> {
    let Some(Chunk { stream, bytes }) = backlog.front_mut() else { return Ok(false) };
    let written = match poll(&mut [PollFd::new(&stream.fd, PollFlags::OUT)], Some(&timeout)) {
        Ok(0) => return Ok(false),
        ready => ready.and_then(|_| rustix::io::write(&stream.fd, bytes)),
    };
    match written {
        Ok(length) if length == bytes.len() => drop(backlog.pop_front()),
        Ok(length) => drop(bytes.drain(..length)),
        Err(Errno::INTR | Errno::AGAIN) => return Ok(false),
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}

/// Drops the backlog of the first chunk's stream, and puts that stream's name in `error`.
fn discard(backlog: &mut VecDeque<Chunk>, error: io::Error) -> io::Error {
    let Some(Chunk { stream, .. }) = backlog.pop_front() else { return error };
    backlog.retain(|chunk| chunk.stream.name != stream.name);
    stream.named(error)
}

fn backlog() -> MutexGuard<'static, VecDeque<Chunk>> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}
