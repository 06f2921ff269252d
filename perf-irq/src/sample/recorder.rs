use std::fmt;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use perf_core::CpuSet;
use rustix::event::{PollFd, PollFlags, poll};

use super::drainer::{Drain, Drainer, LONGEST_WAIT, event_descriptor, notify};
use super::output::Output;
use super::stream::Stream;
use super::{Options, packets};
use crate::{Builder, Error, Session, Warning};

/// Samples into a perf.data file, which perf can read too.
///
/// A thread of its own writes the samples at least every 100 ms, so the file can be read even if
/// the process is killed. Dropping it completes the file, as [`finish`](Self::finish) does, which
/// also reports errors and losses.
pub struct Recorder {
    recording: Drainer<Recording>,
    /// It counts the packets.
    session: Option<Session>,
    path: PathBuf,
    warnings: Vec<Warning>,
    news: Arc<OwnedFd>,
}

/// A file that a [`Recorder`] has written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// Where it is.
    pub path: PathBuf,
    /// The samples in it.
    pub samples: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether it reached [`Options::max_size`], which ended the recording.
    pub is_full: bool,
    /// Samples that were left out because they hit perf-irq's own probes.
    pub samples_in_probes: u64,
    /// What went wrong since the start, beside [`Recorder::warnings`].
    pub warnings: Vec<Warning>,
}

struct Recording {
    stream: Stream,
    /// It is gone once the file is complete.
    output: Option<Output>,
    started: Instant,
    /// What the caller has yet to hear of, which makes `news` readable.
    new_cpus: Vec<u32>,
    failure: Option<Error>,
    news: Arc<OwnedFd>,
}

impl Drain for Recording {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn drain(&mut self) {
        let Some(output) = self.output.as_mut().filter(|_| self.failure.is_none()) else { return };
        let was_full = output.full;
        self.new_cpus.extend(self.stream.follow_cpus());
        self.failure = output.take_round(&mut self.stream).err();
        self.stream.vary_periods();
        if self.failure.is_some() || output.full != was_full || !self.new_cpus.is_empty() {
            notify(&self.news);
        }
    }
}

impl Recorder {
    /// Creates the file, with mode 0600, and starts sampling what `builder` selects. A file that
    /// is already at `path` is kept as `PATH.old`.
    pub fn start(
        builder: Builder,
        options: &Options,
        path: impl AsRef<Path>,
    ) -> Result<Self, Error> {
        let (path, news) = (path.as_ref(), Arc::new(event_descriptor()?));
        let mut session = options.packets.then(|| packets::start(builder.clone())).transpose()?;
        let recording = Drainer::start(|| {
            let spelling = builder.spelling;
            let mut stream = Stream::open(builder, options)?;
            let output = Some(Output::create(&mut stream, options, path, spelling)?);
            stream.enable()?;
            let (started, news) = (Instant::now(), news.clone());
            Ok(Recording { stream, output, started, new_cpus: Vec::new(), failure: None, news })
        })?;
        session.iter_mut().try_for_each(Session::reset)?;
        let warnings = recording.lock().stream.warnings.clone();
        Ok(Self { recording, session, path: path.into(), warnings, news })
    }

    /// What was known at the start, such as the contexts that the events can't sample.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Whether the file has reached [`Options::max_size`]. No more samples are stored then.
    pub fn is_full(&self) -> bool {
        self.recording.lock().output.as_ref().is_some_and(|output| output.full)
    }

    /// Waits for this long, or until the file is full or can't be written.
    pub fn record_for(&mut self, duration: Duration) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            self.poll()?;
            let left = duration.saturating_sub(started.elapsed());
            if left.is_zero() || self.is_full() {
                return Ok(());
            }
            let timeout = left.min(LONGEST_WAIT).try_into().unwrap_or_default();
            // A signal only makes the next look come early.
            let _ = poll(&mut [PollFd::new(&self.news, PollFlags::IN)], Some(&timeout));
        }
    }

    /// For a caller with its own event loop: one of these is readable when the file has become
    /// full, and when [`poll`](Self::poll) has a CPU or an error to report.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.news.as_fd()]
    }

    /// Stores the samples that are waiting. Returns the CPUs that have come online since the last
    /// call, which are now sampled too.
    pub fn poll(&mut self) -> Result<CpuSet, Error> {
        let mut recording = self.recording.lock();
        recording.drain();
        let _ = rustix::io::read(&self.news, &mut [0; 8]);
        recording.failure.take().map_or(Ok(()), Err)?;
        Ok(recording.new_cpus.drain(..).collect())
    }

    /// With [`Options::overwrite`], writes the latest samples to the first of `PATH.1`, `PATH.2`…
    /// that is free. Recording goes on, even after an error.
    pub fn dump(&mut self) -> Result<Recorded, Error> {
        let mut recording = self.recording.lock();
        recording.drain();
        let Recording { stream, output, .. } = &mut *recording;
        output.as_mut().ok_or_else(ended)?.dump(stream)
    }

    /// Stops sampling and completes the file.
    pub fn finish(mut self) -> Result<Recorded, Error> {
        self.complete()
    }

    fn complete(&mut self) -> Result<Recorded, Error> {
        self.recording.stop();
        let Recording { stream, output, started, failure, .. } = &mut *self.recording.lock();
        let (mut output, elapsed) = (output.take().ok_or_else(ended)?, started.elapsed());
        stream.disable();
        let packets = self.session.take().as_mut().map(packets::count);
        failure.take().map_or(Ok(()), Err)?;
        output.take_round(stream)?;
        output.finish(stream, elapsed, packets)
    }
}

fn ended() -> Error {
    Error::usage("the recording has ended")
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // After a failure, the file's readers say that it was cut short.
        let _ = self.complete();
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("path", &self.path).finish_non_exhaustive()
    }
}
