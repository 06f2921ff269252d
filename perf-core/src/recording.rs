//! Reads the samples of a perf.data file, with their threads and functions named.
//!
//! ```no_run
//! use perf_core::recording::{Recording, SearchPaths};
//!
//! let mut recording = Recording::open("perf.data", SearchPaths::default())?;
//! while let Some(sample) = recording.next_sample()? {
//!     println!("{} in {:?}: {:?}", sample.event, sample.comm, sample.frames[0].function);
//! }
//! println!("{} records were lost", recording.lost());
//! # Ok::<(), perf_core::Error>(())
//! ```

use std::collections::VecDeque;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::data::{Losses, Members, Reader};
use crate::sampling::{self, Record};
use crate::symbols::Machine;
pub use crate::symbols::SearchPaths;
use crate::tracepoint::Format;

/// A perf.data file, read in time order and in memory that does not grow with its samples.
pub struct Recording {
    path: PathBuf,
    reader: Reader,
    machine: Machine,
    members: Members,
    losses: Losses,
    /// One record of a sampled group holds a sample of each member.
    pending: VecDeque<Sample>,
}

/// One sample. What the file does not hold is `None`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// Its event's name, as perf shows it.
    pub event: String,
    /// When it was taken, in nanoseconds.
    pub time: Option<u64>,
    /// The CPU.
    pub cpu: Option<u32>,
    /// The process that was running.
    pub pid: Option<u32>,
    /// The thread that was running.
    pub tid: Option<u32>,
    /// That thread's name.
    pub comm: Option<String>,
    /// How many events it stands for.
    pub period: u64,
    /// Its call chain from the leaf up, or else the leaf alone. There is at least one frame.
    pub frames: Vec<Frame>,
    /// A tracepoint's data, which [`Recording::tracepoint`] describes.
    pub raw: Vec<u8>,
}

/// An address, and what is known of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// The address, as it was sampled.
    pub address: u64,
    /// The demangled name of its function.
    pub function: Option<String>,
    /// The path of its binary.
    pub binary: Option<String>,
}

impl Recording {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: impl AsRef<Path>, search: SearchPaths) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        let reader = Reader::open(&path).map_err(|error| error.in_file(&path))?;
        let machine = Machine::with_search_paths(reader.header(), search);
        let (members, losses, pending) = Default::default();
        Ok(Self { path, reader, machine, members, losses, pending })
    }

    /// The next sample, or `None` at the end of the file.
    pub fn next_sample(&mut self) -> Result<Option<Sample>, Error> {
        let Self { path, reader, machine, members, losses, pending } = self;
        while pending.is_empty()
            && let Some(item) = reader.next_record().map_err(|error| error.in_file(path))?
        {
            losses.add(&item);
            machine.update(&item);
            if let (Record::Sample(sample), Some(event)) = (&item.record, item.event) {
                let Ok(()) = members.expand(item.header, event, sample, |event, sample| {
                    pending.push_back(resolve(&item.header.events[event].name, sample, machine));
                    Ok::<_, Infallible>(())
                });
            }
        }
        Ok(pending.pop_front())
    }

    /// The format of the event with this name, if it is a tracepoint.
    pub fn tracepoint(&self, event: &str) -> Option<&Format> {
        self.reader.header().events.iter().find(|known| known.name == event)?.tracepoint.as_ref()
    }

    /// How many records the kernel reported as lost, in what has been read so far.
    pub fn lost(&self) -> u64 {
        self.losses.lost()
    }

    /// The damage that was skipped so far, and why symbols were missing.
    pub fn warnings(&self) -> Vec<crate::Warning> {
        [&self.reader.warnings(), self.machine.warnings()].concat()
    }
}

fn resolve(event: &str, sample: &sampling::Sample<'_>, machine: &mut Machine) -> Sample {
    let sampling::Sample { time, cpu, pid, tid, period, .. } = *sample;
    let leaf = sample.frames().next().is_none().then(|| (sample.mode, sample.ip.unwrap_or(0)));
    let frames = leaf.into_iter().chain(sample.frames()).map(|(mode, address)| {
        let location = machine.resolve(pid.unwrap_or(u32::MAX), mode, address);
        let function = machine.function(location.function);
        let binary = function.dso.map(|dso| machine.dso(dso).path.clone());
        Frame { address, function: function.name.clone(), binary }
    });
    let (frames, comm) = (frames.collect(), tid.map(|tid| machine.comm(tid).into_owned()));
    Sample {
        event: event.into(),
        time,
        cpu,
        pid,
        tid,
        comm,
        period,
        frames,
        raw: sample.raw.into(),
    }
}
