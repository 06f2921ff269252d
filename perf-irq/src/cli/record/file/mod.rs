//! Stores what a sampler yields as perf.data.

mod events;
mod kernel;
mod past;
mod tasks;
mod window;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use events::FileEvents;
use kernel::Kernel;
use perf_core::Root;
use perf_core::data::Writer;
use perf_core::data::tracepoint::Format;
use perf_core::sampling::abi::kind;
use perf_core::sampling::{Layout, RawRecord, SampleId, encode};
use perf_core::symbols::KERNEL_SYMBOLS_NOTE;
use window::Window;

use super::Args;
use super::sampler::{Sampler, Taken, tracker};
use crate::exit;
use crate::output::{create_data_file, number};
use crate::report::RECORDED_WARNINGS;

/// A round of large rings is written in parts, so as not to be in memory twice.
const MOST_UNWRITTEN: u64 = 4 << 20;
/// What the records that close a round can take, beside the text of its symbols.
const ROUND_END: u64 = 256;

pub struct Recording {
    path: PathBuf,
    file: OpenFile,
    description: Description,
    /// With `--overwrite`, where records go instead of the file.
    window: Option<Window>,
    max_size: u64,
    full: bool,
    samples: u64,
    /// Samples left out for having hit the probes.
    pub in_probes: u64,
}

/// What a file needs beside the records. All but the warnings only ever grows.
struct Description {
    events: FileEvents,
    kernel: Kernel,
    tracepoints: Option<(PathBuf, Vec<Format>)>,
    warnings: Vec<String>,
}

/// A writer, and how much of the description it has been given.
struct OpenFile {
    writer: Writer,
    symbols: usize,
    kernel_maps: usize,
    warnings: Vec<String>,
}

impl OpenFile {
    fn create(path: &Path, description: &Description) -> anyhow::Result<Self> {
        let file = create_data_file(path)?;
        let is_pipe = rustix::fs::tell(&file).is_err();
        if is_pipe {
            return Err(exit::usage(format!(
                "{} is a pipe or a terminal; name a file",
                path.display()
            )));
        }
        let mut writer = Writer::new(file);
        if let Some((tracefs, formats)) = &description.tracepoints {
            writer.set_tracepoints(tracefs, formats)?;
        }
        let mut file = Self { writer, symbols: 0, kernel_maps: 0, warnings: Vec::new() };
        file.catch_up(description).map_err(|error| unwritable(path, &error))?;
        Ok(file)
    }

    fn catch_up(&mut self, description: &Description) -> io::Result<()> {
        let Description { events, kernel, warnings, .. } = description;
        if self.warnings != *warnings {
            self.warnings.clone_from(warnings);
            self.writer.set_extra(RECORDED_WARNINGS, warnings.clone().into());
        }
        for event in &events.all[self.writer.events().len()..] {
            self.writer.add_event(event.clone());
        }
        if self.kernel_maps < kernel.maps.len() {
            self.writer.write(&kernel.maps[self.kernel_maps..]);
            kernel
                .build_ids
                .iter()
                .for_each(|(name, id)| self.writer.add_build_id(name, id.clone()));
        }
        if self.symbols < kernel.symbols.len() {
            self.writer.note(KERNEL_SYMBOLS_NOTE, &kernel.symbols.as_bytes()[self.symbols..])?;
        }
        (self.symbols, self.kernel_maps) = (kernel.symbols.len(), kernel.maps.len());
        Ok(())
    }

    /// Writes the window, if there is one, and returns its samples and the file's size.
    fn finish(
        mut self,
        description: &Description,
        window: Option<&mut Window>,
        max_size: u64,
    ) -> io::Result<(u64, u64)> {
        self.catch_up(description)?;
        self.writer.flush()?;
        let room = max_size.saturating_sub(self.writer.size());
        let samples = window.map_or(Ok(0), |window| window.write_to(&mut self.writer, room))?;
        let size = self.writer.size();
        self.writer.finish().map(|()| (samples, size))
    }
}

fn unwritable(path: &Path, error: &io::Error) -> anyhow::Error {
    anyhow!("cannot write to {}: {error}", path.display())
}

/// A failure after the file's head has reached the disk.
fn cut_short(error: anyhow::Error) -> anyhow::Error {
    anyhow!("{error}; what was written until now can be read")
}

/// The trailer of a record that we make up: no time, and the id that stands for the first event.
fn blank_trailer() -> Vec<u8> {
    encode::trailer(&Layout::of(&tracker(false, false)), &SampleId::default())
}

impl Recording {
    /// Creates the file and describes what is running. The sampler must be tracking by now.
    pub fn create(args: &Args, sampler: &Sampler) -> anyhow::Result<Self> {
        let names: Vec<_> =
            sampler.events.iter().filter_map(|e| e.event.tracepoint()?.split_once(':')).collect();
        let tracepoints = if names.is_empty() {
            None
        } else {
            let tracefs = perf_core::system::tracefs(&Root::host())?;
            let formats = names.iter().map(|(system, name)| Format::load(&tracefs, system, name));
            Some((tracefs.clone(), formats.collect::<io::Result<_>>()?))
        };
        let kernel =
            Kernel::describe(sampler.events.iter().any(|event| !event.attr.exclude_kernel));
        let events = FileEvents::new(sampler);
        let description =
            Description { events, kernel, tracepoints, warnings: sampler.warnings.clone() };
        let max_size = args.window().or(args.max_size).unwrap_or(u64::MAX);
        let mut recording = Self {
            path: args.output.clone(),
            file: OpenFile::create(&args.output, &description)?,
            description,
            window: args.window().map(Window::new),
            max_size,
            full: false,
            samples: 0,
            in_probes: 0,
        };
        recording.flush()?;
        tasks::describe(sampler, &mut |record| recording.store(&record));
        recording.flush()?;
        Ok(recording)
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    fn store(&mut self, record: &[u8]) {
        if let Some(window) = &mut self.window {
            return window.push(record);
        }
        let symbols = self.description.kernel.symbols.len() - self.file.symbols;
        let needed = self.file.writer.size() + (record.len() + symbols) as u64 + ROUND_END;
        self.full |= needed > self.max_size;
        if !self.full {
            self.samples +=
                u64::from(RawRecord::first_in(record).is_ok_and(|r| r.kind() == kind::SAMPLE));
            self.file.writer.write(record);
        }
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        let flushed = self.file.catch_up(&self.description).and_then(|()| self.file.writer.flush());
        flushed.map_err(|error| unwritable(&self.path, &error))
    }

    /// Moves what is in the sampler's rings to the disk, or into the window.
    pub fn take_round(&mut self, sampler: &mut Sampler) -> anyhow::Result<()> {
        let (mut record, mut unwritten, mut written) = (Vec::new(), 0, Ok(()));
        sampler.drain(&mut |taken| {
            record.clear();
            match taken {
                _ if self.full || written.is_err() => return,
                Taken::Sample(kept) if self.description.kernel.inspect(&kept) => {
                    return self.in_probes += 1;
                }
                Taken::Sample(kept) => self.description.events.translate(&kept, &mut record),
                Taken::Other(raw) if tasks::is_outside_namespace(raw) => return,
                Taken::Other(raw) => events::translate_other(raw, &mut record),
                Taken::Lost(lost) => record = encode::lost(0, lost, &blank_trailer()),
            }
            self.store(&record);
            unwritten += record.len() as u64;
            if unwritten > MOST_UNWRITTEN && self.window.is_none() {
                (unwritten, written) = (0, self.flush());
            }
        });
        written.map_err(cut_short)?;
        // With each round, so that a killed recording has them too.
        self.description.warnings = [sampler.warnings.clone(), sampler.hidden_losses()].concat();
        if self.full {
            self.description
                .warnings
                .push("the file reached --max-size, which ended the run".into());
        }
        if record.capacity() > 0 {
            self.description.kernel.follow_modules();
            self.store(&encode::finished_round());
        }
        if self.window.is_some() { Ok(()) } else { self.flush().map_err(cut_short) }
    }

    /// Writes the window to the first of `FILE.1`, `FILE.2`… that is free. A failure is said,
    /// and recording goes on.
    pub fn dump(&mut self) {
        if self.window.is_none() {
            return exit::warn("SIGUSR2 asks for a dump, which needs --overwrite");
        }
        let mut paths = (1u64..).map(|number| self.path.with_added_extension(number.to_string()));
        let path = paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        let dumped = OpenFile::create(&path, &self.description).and_then(|file| {
            let written = file.finish(&self.description, self.window.as_mut(), self.max_size);
            written.map_err(|error| unwritable(&path, &error))
        });
        match dumped {
            Ok((samples, _)) => {
                exit::say(
                    "record",
                    format_args!("wrote {} samples to {}", number::count(samples), path.display()),
                );
            }
            Err(error) => exit::warn(error),
        }
    }

    /// Returns the number of samples in the file, and its size.
    pub fn finish(mut self) -> anyhow::Result<(u64, u64)> {
        let written = self.file.finish(&self.description, self.window.as_mut(), self.max_size);
        let (dumped, size) = written.map_err(|error| cut_short(unwritable(&self.path, &error)))?;
        Ok((self.samples + dumped, size))
    }
}
