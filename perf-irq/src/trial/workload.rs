//! One run of the workload, and the score in its output.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use perf_core::Workload;
use perf_core::internal::hold_redirected;
use regex_lite::{Regex, RegexBuilder};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group, setpgid};

use super::change::{ends_within, last_words};
use crate::Error;

/// How often the caller hears of progress, and can stop the trial.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// How long a workload that was told to stop is waited for, before it is killed.
const GRACE: Duration = Duration::from_secs(2);
/// At least this much of the output's end is kept.
const KEPT_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
#[error("status {0}")]
struct Status(u8);

/// The workload's status, if its failure is what stopped a trial.
pub fn exit_status(error: &Error) -> Option<u8> {
    let mut causes = std::iter::successors(std::error::Error::source(error), |it| (*it).source());
    causes.find_map(|cause| Some(cause.downcast_ref::<Status>()?.0))
}

/// A workload that is held, in a process group of its own. Dropping it ends the group.
pub(super) struct Held {
    process: Workload,
    /// `None` once the workload has been reaped, after which its id can be used again.
    group: Option<Pid>,
    /// Its standard output and error.
    pipe: Option<PipeReader>,
    output: Vec<u8>,
}

impl Held {
    pub fn new(command: &[OsString]) -> Result<Self, Error> {
        let streams = || -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            Ok((File::open("/dev/null")?, reader, writer))
        };
        let (input, pipe, writer) = streams()
            .map_err(|error| Error::machine(format!("cannot start the workload: {error}")))?;
        let process = hold_redirected(command, [input.as_fd(), writer.as_fd(), writer.as_fd()])?;
        let group = Pid::from_raw(process.pid() as i32);
        setpgid(group, group)
            .map_err(|error| Error::machine(format!("cannot start the workload: {error}")))?;
        Ok(Self { process, group, pipe: Some(pipe), output: Vec::new() })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Its wall time, or `None` if `goes_on` said no. It is then still running.
    /// At `limit` it gets SIGTERM, and may print its score as it ends.
    pub fn run(
        &mut self,
        limit: Option<Duration>,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Duration>, Error> {
        let start = Instant::now();
        self.process
            .release()
            .map_err(|error| Error::machine(&error).with_source(Status(error.code())))?;
        let (mut asked, mut is_ended) = (start, false);
        let time = loop {
            let left =
                limit.filter(|_| !is_ended).map_or(TICK, |it| it.saturating_sub(start.elapsed()));
            let tick = Timespec::try_from(left.min(TICK)).ok();
            let watched =
                [self.process.as_fd()].into_iter().chain(self.pipe.iter().map(AsFd::as_fd));
            let mut polled: Vec<_> =
                watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let has_exited =
                poll(&mut polled, tick.as_ref()).is_ok() && !polled[0].revents().is_empty();
            let time = start.elapsed();
            self.read();
            if has_exited {
                break time;
            }
            match limit.and_then(|limit| time.checked_sub(limit)) {
                Some(_) if !is_ended => {
                    self.signal(Signal::TERM);
                    is_ended = true;
                }
                Some(over) if over > GRACE => self.signal(Signal::KILL),
                _ => {}
            }
            if asked.elapsed() >= TICK {
                asked = Instant::now();
                if !goes_on() {
                    return Ok(None);
                }
            }
        };
        self.end_group();
        let exit = self.process.wait()?;
        let end = match exit.signal {
            _ if exit.code == 0 || is_ended => return Ok(Some(time)),
            // A signal for our whole cgroup reaches the workload too.
            _ if !goes_on() => return Ok(None),
            Some(signal) => format!("was killed by signal {signal}"),
            None => format!("failed with status {}", exit.code),
        };
        let message = format!("the workload {end}{}", last_words(&self.output));
        Err(Error::machine(message).with_source(Status(exit.code)))
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            let _ = kill_process_group(group, signal);
        }
        // It may have left the group.
        let _ = self.process.signal(signal.as_raw());
    }

    /// What a run leaves behind would load the next one. The pipe closes when all have ended.
    fn end_group(&mut self) {
        self.signal(Signal::TERM);
        let start = Instant::now();
        while let Some(pipe) = &self.pipe
            && ends_within(pipe.as_fd(), GRACE.saturating_sub(start.elapsed()))
            && start.elapsed() < GRACE
        {
            self.read();
        }
        ends_within(self.process.as_fd(), GRACE.saturating_sub(start.elapsed()));
        self.signal(Signal::KILL);
        self.group = None;
    }

    /// Takes what the pipe holds, and no more than it can hold: a child may write for ever.
    fn read(&mut self) {
        const LARGEST_PIPE: u64 = 1 << 20;
        let Some(pipe) = &self.pipe else { return };
        if pipe.take(LARGEST_PIPE).read_to_end(&mut self.output).is_ok_and(|it| it == 0) {
            self.pipe = None;
        }
        if self.output.len() > 2 * KEPT_BYTES {
            self.output.drain(..self.output.len() - KEPT_BYTES);
        }
    }

    pub fn score(&self, pattern: &Pattern) -> Result<f64, Error> {
        pattern.score(&self.output)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.group.is_some() {
            self.end_group();
            ends_within(self.process.as_fd(), GRACE);
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Pattern(Regex);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, Error> {
        let regex = RegexBuilder::new(text).multi_line(true).crlf(true).build();
        match regex.map_err(|error| {
            Error::usage(format!("the score '{text}' is no regular expression: {error}"))
        })? {
            regex if regex.captures_len() > 1 => Ok(Self(regex)),
            _ => Err(Error::usage(format!(
                "the score '{text}' has no group; put the number in brackets, as in 'p99: ([0-9.]+)'"
            ))),
        }
    }

    /// The last match counts, since a summary comes after any progress.
    fn score(&self, output: &[u8]) -> Result<f64, Error> {
        let text = String::from_utf8_lossy(output);
        let Some(found) = self.0.captures_iter(&text).filter_map(|it| it.get(1)).last() else {
            let (pattern, words) = (&self.0, last_words(output));
            return Err(Error::machine(format!(
                "the workload gave no score that matches '{pattern}'{words}"
            )));
        };
        let is_cut = |rest: &[u8]| match rest {
            [b'.', digit, ..] => digit.is_ascii_digit(),
            [b'e' | b'E', b'+' | b'-', digit, ..] => digit.is_ascii_digit(),
            _ => false,
        };
        let (number, rest) = (found.as_str().trim(), &text[found.end()..]);
        if is_cut(rest.as_bytes()) {
            return Err(Error::machine(format!(
                "the score's group takes only {number:?} of a longer number; widen it, as in ([-+0-9.e]+)"
            )));
        }
        // `[0-9.]+` takes the full stop of a sentence too.
        let value = number.trim_end_matches('.').parse().ok().filter(|it: &f64| it.abs() < 1e100);
        value.ok_or_else(|| {
            Error::machine(format!(
                "the workload's score, {number:?}, is no plain number; have the group match only one, such as 1234.5"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_whole_number_is_the_score() {
        let score =
            |pattern, output: &str| Pattern::new(pattern).unwrap().score(output.as_bytes()).ok();
        assert_eq!(score("p99: ([0-9.]+)", "p99: 7\np99: 12.5.\n"), Some(12.5));
        assert_eq!(score(r"^(\S+)$", "done in 3 s\r\n-1e3\r\n"), Some(-1000.0));
        for bad in ["", "p99: 1.2.3", "p99: 1.5e-05"] {
            assert_eq!(score("p99: ([0-9.]+)", bad), None, "{bad}");
        }
        for bad in ["NaN", "inf", "1,234", "5ms"] {
            assert_eq!(score(r"(\S+)", bad), None, "{bad}");
        }
        assert_eq!(score(r"= (\d+)", "= 12.9"), None);
        assert!(Pattern::new("p99").is_err() && Pattern::new("(").is_err());
    }
}
