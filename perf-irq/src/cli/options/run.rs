//! How long a command measures: for a workload, for `--duration`, or until a signal.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perf_core::{Exit, Workload};
use perf_irq::{Warning, WarningKind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, access};
use rustix::process::Pid;

use super::duration;
use super::ending::Ending;
use super::followed::Followed;
use super::signals::{Signal, Signals};
use crate::exit;

/// How long a workload that was told to stop is waited for.
const GRACE: Duration = Duration::from_secs(2);
/// How often a followed thread is looked up in /proc: it has no pidfd to poll.
const THREAD_CHECK: Duration = Duration::from_millis(100);

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None, next_help_heading = "How long")]
pub struct RunArgs {
    /// Stop after this long, such as 5s or 200ms; a workload then gets SIGTERM
    #[arg(long, value_name = "TIME", value_parser = duration::seconds)]
    pub duration: Option<Duration>,

    /// A command to run while measuring; without one, the run lasts until Ctrl-C
    #[arg(value_name = "WORKLOAD", trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    pub workload: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wake {
    Tick,
    /// One of the descriptors given to [`Run::wait_with`] is readable, or has hung up.
    Readable,
    Done,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    /// The workload, or every followed task, has exited.
    Exited,
    Deadline,
    Signal(Signal),
}

/// In order: `hold`, start the counters, `start`, `wait` until `Done`, read the counters, `finish`.
/// If it is dropped before `start`, the workload never runs; if later, the workload gets SIGTERM.
pub struct Run {
    workload: Option<Workload>,
    followed: Vec<Arc<Followed>>,
    signals: Signals,
    duration: Option<Duration>,
    deadline: Option<Instant>,
    /// The period, and when the next tick is due.
    tick: Option<(Duration, Instant)>,
    end: Option<End>,
    /// Whether `--duration` had passed by the end.
    is_past_deadline: bool,
    allows_early_exit: bool,
}

impl Run {
    /// Forks the workload, if there is one, and keeps it from running. Call it before the session
    /// starts, so that the workload keeps the CPU affinity that we were given.
    pub fn hold(args: &RunArgs) -> anyhow::Result<Self> {
        if let Some(program) = args.workload.first() {
            check_runnable(program.as_ref())?;
        }
        let signals = Signals::catch()?;
        Ending::default().publish();
        let workload = (!args.workload.is_empty()).then(|| Workload::hold(&args.workload));
        Ok(Self {
            workload: workload.transpose()?,
            followed: Vec::new(),
            signals,
            duration: args.duration,
            deadline: None,
            tick: None,
            end: None,
            is_past_deadline: false,
            allows_early_exit: false,
        })
    }

    /// The workload's process id.
    pub fn pid(&self) -> Option<u32> {
        self.workload.as_ref().map(Workload::pid)
    }

    /// Makes a run that has no workload end when all of these processes or threads have, as perf's
    /// `-p` and `-t` do.
    pub fn follow(&mut self, ids: &[u32]) {
        if self.workload.is_none() {
            self.followed.extend(ids.iter().map(|&id| Arc::new(Followed::new(id))));
        }
    }

    /// Lets the workload run. If it can't, the error exits with 126 or 127.
    pub fn start(&mut self, tick: Option<Duration>) -> anyhow::Result<()> {
        // Ctrl-C while the counters were being set up.
        self.end = self.signals.take().map(End::Signal);
        if let Some(workload) = self.workload.as_mut().filter(|_| self.end.is_none()) {
            workload.release().map_err(|error| exit::with_status(error.code(), error))?;
        }
        self.deadline = self.duration.map(|duration| Instant::now() + duration);
        let workload = self.pid().and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
        let (deadline, followed) = (self.deadline, self.followed.clone());
        Ending { has_started: true, deadline, workload, followed }.publish();
        self.set_tick(tick);
        Ok(())
    }

    /// Ticks every `period` from now, without drift. Ticks that were missed are skipped.
    pub fn set_tick(&mut self, period: Option<Duration>) {
        self.tick = period.map(|period| (period, Instant::now() + period));
    }

    pub fn wait(&mut self) -> anyhow::Result<Wake> {
        self.wait_with(&[])
    }

    /// Sleeps until the run ends, a tick is due or one of `others` is readable.
    pub fn wait_with(&mut self, others: &[BorrowedFd]) -> anyhow::Result<Wake> {
        while self.end.is_none() {
            let own: Vec<_> = self.descriptors().collect();
            let has_thread = self.followed.iter().any(|task| task.fd().is_none());
            let check = has_thread.then(|| Instant::now() + THREAD_CHECK);
            let tick = self.tick.map(|(_, next)| next);
            let due = [self.deadline, tick, check].into_iter().flatten().min();
            let ready = readable(own.iter().chain(others), due)?;
            let (own, others) = ready.split_at(own.len());
            self.end = self.check_end(self.workload.is_some() && own[1]);
            if self.end.is_none() && self.take_tick() {
                return Ok(Wake::Tick);
            }
            if self.end.is_none() && others.contains(&true) {
                return Ok(Wake::Readable);
            }
        }
        Ok(Wake::Done)
    }

    /// Whether a signal ended the run.
    pub fn interrupted(&self) -> bool {
        matches!(self.end, Some(End::Signal(_)))
    }

    /// Makes the duration a limit, which a workload that ends sooner does not fall short of.
    pub fn allow_early_exit(&mut self) {
        self.allows_early_exit = true;
    }

    /// A warning if the run ended before the end that was asked for: that of `--duration`, of the
    /// workload or, with `has_count_left`, of a count that the caller keeps. A run with none of
    /// them is meant to end by a signal.
    pub fn cut_short(&self, has_count_left: bool) -> Option<Warning> {
        let has_duration = self.duration.is_some();
        let is_timed = has_count_left || (has_duration && !self.allows_early_exit);
        let cause = match self.end.filter(|_| !self.is_past_deadline)? {
            End::Signal(_) if is_timed || has_duration || self.workload.is_some() => "a signal",
            End::Exited if is_timed && self.workload.is_some() => "the workload's exit",
            End::Exited if is_timed => "the exit of the measured tasks",
            End::Signal(_) | End::Exited | End::Deadline => return None,
        };
        let message =
            format!("{cause} ended the run early, so it does not cover all the time asked");
        Some(Warning::new(WarningKind::CutShort, message))
    }

    /// How the workload ended, if it has.
    pub fn exit(&mut self) -> Option<Exit> {
        self.workload.as_mut()?.try_wait().ok()?
    }

    /// Stops a workload that is still running, and gives the status to exit with: the workload's
    /// own, or 0 without one or when we stopped it.
    pub fn finish(&mut self) -> anyhow::Result<u8> {
        let Some(mut workload) = self.workload.take() else { return Ok(0) };
        if let Some(exit) = workload.try_wait()? {
            return Ok(exit.code);
        }
        let received = match self.end {
            Some(End::Signal(signal)) => Some(signal),
            _ => None,
        };
        if !received.is_some_and(|signal| signal.from_terminal) {
            workload.signal(received.map_or(libc::SIGTERM, |signal| signal.number))?;
        }
        readable([workload.as_fd(), self.signals.fd()].iter(), Some(Instant::now() + GRACE))?;
        let exit = workload.try_wait()?;
        if exit.is_none() {
            workload.signal(libc::SIGTERM)?;
            exit::warn(format_args!(
                "the workload, process {}, has not stopped yet",
                workload.pid()
            ));
        }
        Ok(received.map_or(0, |signal| exit.map_or(128 + signal.number as u8, |exit| exit.code)))
    }

    /// The signals' descriptor, then those of the processes whose exit ends the run.
    fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let followed = self.followed.iter().filter_map(|task| task.fd());
        [self.signals.fd()].into_iter().chain(self.workload.iter().map(AsFd::as_fd)).chain(followed)
    }

    fn check_end(&mut self, workload_exited: bool) -> Option<End> {
        self.is_past_deadline = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        if let Some(signal) = self.signals.take() {
            return Some(End::Signal(signal));
        }
        let follows_any = !self.followed.is_empty();
        self.followed.retain(|task| !task.has_exited());
        if workload_exited || (follows_any && self.followed.is_empty()) {
            return Some(End::Exited);
        }
        self.is_past_deadline.then_some(End::Deadline)
    }

    fn take_tick(&mut self) -> bool {
        let now = Instant::now();
        let Some((period, next)) = self.tick.as_mut().filter(|(_, next)| *next <= now) else {
            return false;
        };
        let late = (now - *next).as_nanos() % period.as_nanos().max(1);
        *next = now + *period - Duration::from_nanos(late as u64);
        true
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(workload) = &self.workload {
            let _ = workload.signal(libc::SIGTERM);
        }
    }
}

/// Catches a mistyped workload before any file is replaced to make room for its results.
fn check_runnable(program: &Path) -> anyhow::Result<()> {
    let places: Vec<_> = match std::env::var_os("PATH") {
        _ if program.as_os_str().as_encoded_bytes().contains(&b'/') => vec![program.into()],
        Some(path) => std::env::split_paths(&path).map(|dir| dir.join(program)).collect(),
        None => return Ok(()),
    };
    let (status, reason) =
        if places.iter().any(|place| place.is_file() && access(place, Access::EXEC_OK).is_ok()) {
            return Ok(());
        } else if places.iter().any(|place| place.exists()) {
            (126, "it is not an executable file")
        } else {
            (127, "there is no such program")
        };
    Err(exit::with_status(
        status,
        format!("cannot run '{}': {reason}", program.to_string_lossy().escape_debug()),
    ))
}

fn readable<'a>(
    descriptors: impl Iterator<Item = &'a BorrowedFd<'a>>,
    until: Option<Instant>,
) -> io::Result<Vec<bool>> {
    let mut polled: Vec<_> = descriptors.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| {
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
    })?;
    Ok(polled.iter().map(|fd| !fd.revents().is_empty()).collect())
}
