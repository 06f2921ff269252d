//! Where a recorder's records go: a file, or a window in memory.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perf_core::Root;
use perf_core::internal::create_data_file;
use perf_core::internal::data::Writer;
use perf_core::internal::sampling::abi::kind;
use perf_core::internal::sampling::{RawRecord, encode};
use perf_core::internal::symbols::{KERNEL_SYMBOLS_NOTE, carry_user_symbols};
use perf_core::internal::write_error;
use perf_core::system::tracefs;
use perf_core::tracepoint::Format;

use super::file::{Converter, Window, describe_tasks};
use super::stream::{Stream, failed};
use super::{COVERAGE, ELAPSED_NS, Options, PACKETS, Packets, Recorded, STARTED_AT, packets};
use crate::model::{Coverage, warnings_json};
use crate::{Error, Setting, Spelling, Warning, WarningKind, message};

/// A round of large rings is written in parts, so as not to be in memory twice.
const MOST_UNWRITTEN: u64 = 4 << 20;
/// What the records that close a round can take, beside the text of its symbols.
const ROUND_END: u64 = 256;

pub(super) struct Output {
    path: PathBuf,
    file: OpenFile,
    description: Description,
    /// If there is one, records go here instead of the file.
    window: Option<Window>,
    max_size: u64,
    pub full: bool,
    samples: u64,
}

/// What a file needs beside the records. All but the warnings only ever grows.
struct Description {
    started_at: SystemTime,
    coverage: Coverage,
    converter: Converter,
    tracepoints: Option<(PathBuf, Vec<Format>)>,
    warnings: Vec<Warning>,
    /// A file holds sentences alone, so they get the program's names before they are stored.
    spelling: Option<Spelling>,
}

/// A writer, and how much of the description it has been given.
struct OpenFile {
    writer: Writer,
    symbols: usize,
    kernel_maps: usize,
    warnings: Vec<Warning>,
}

impl OpenFile {
    fn create(path: &Path, description: &Description) -> Result<Self, Error> {
        let file = create_data_file(path)?;
        let is_pipe = rustix::fs::tell(&file).is_err();
        if is_pipe {
            return Err(Error::usage(format!(
                "{} is a pipe or a terminal; name a file",
                path.display()
            )));
        }
        let mut writer = Writer::new(file);
        let started_at = humantime::format_rfc3339_nanos(description.started_at);
        writer.set_extra(STARTED_AT, started_at.to_string().into());
        writer.set_extra(COVERAGE, serde_json::json!(description.coverage));
        if let Some((tracefs, formats)) = &description.tracepoints {
            writer.set_tracepoints(tracefs, formats).map_err(failed)?;
        }
        let mut file = Self { writer, symbols: 0, kernel_maps: 0, warnings: Vec::new() };
        file.catch_up(description).map_err(|error| write_error(path, error))?;
        Ok(file)
    }

    fn catch_up(&mut self, description: &Description) -> io::Result<()> {
        let Description { converter: Converter { events, kernel, .. }, warnings, .. } = description;
        if self.warnings != *warnings {
            self.warnings.clone_from(warnings);
            let mut warnings = warnings.clone();
            Warning::spell_all(&mut warnings, description.spelling);
            let keys = warnings_json::serialize(&warnings, serde_json::value::Serializer)?;
            for (key, value) in keys.as_object().into_iter().flatten() {
                self.writer.set_extra(key, value.clone());
            }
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

    /// Writes the window, if there is one, and the functions in user space. Returns the window's
    /// samples, the file's size, and a warning if it lacks some of those functions.
    fn finish(
        mut self,
        description: &Description,
        window: Option<&mut Window>,
        max_size: u64,
    ) -> io::Result<(u64, u64, Option<Warning>)> {
        self.catch_up(description)?;
        self.writer.flush()?;
        let room = max_size.saturating_sub(self.writer.size());
        let samples = window.map_or(Ok(0), |window| window.write_to(&mut self.writer, room))?;
        self.writer.flush()?;
        let has_user_code = description.converter.kernel.has_seen_user_code;
        let carried = has_user_code.then(|| carry_user_symbols(&mut self.writer, max_size));
        let warning = match carried {
            None => None,
            Some(Ok((0, failures))) => failures.first().map(|why| {
                message!(
                    "the file lacks the functions of {} of its programs and libraries; {why}",
                    failures.len()
                )
            }),
            Some(Ok((left_out, _))) => Some(message!(
                "{} or the disk left no room for the names of the {left_out} rarest functions in user space, so only this machine can give them",
                Setting::MaxSize
            )),
            Some(Err(error)) => Some(message!(
                "only this machine can name the functions in user space, as the file could not be read back: {error}"
            )),
        };
        let warning = warning.map(|message| Warning::new(WarningKind::NoSymbols, message));
        Ok((samples, self.writer.finish()?, warning))
    }
}

/// A failure after the file's header has reached the disk.
fn cut_short(error: Error) -> Error {
    Error::machine(format!("{error}; what was written until now can be read")).with_source(error)
}

fn tracepoint_formats(stream: &Stream) -> Result<Option<(PathBuf, Vec<Format>)>, Error> {
    let names: Vec<_> =
        stream.events.iter().filter_map(|e| e.event.tracepoint()?.split_once(':')).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let tracefs = tracefs(&Root::host())?;
    let formats = names.iter().map(|(system, name)| Format::load(&tracefs, system, name));
    let formats = formats.collect::<io::Result<_>>().map_err(failed)?;
    Ok(Some((tracefs, formats)))
}

impl Output {
    pub fn create(
        stream: &mut Stream,
        options: &Options,
        path: &Path,
        spelling: Option<Spelling>,
    ) -> Result<Self, Error> {
        let mut description = Description {
            started_at: SystemTime::now(),
            coverage: stream.coverage.clone(),
            tracepoints: tracepoint_formats(stream)?,
            converter: Converter::new(stream),
            spelling,
            warnings: Vec::new(),
        };
        stream.warnings.append(&mut description.converter.kernel.warnings);
        description.warnings.clone_from(&stream.warnings);
        let mut output = Self {
            path: path.into(),
            file: OpenFile::create(path, &description)?,
            description,
            window: options.window().map(Window::new),
            max_size: options.window().or(options.max_size).unwrap_or(u64::MAX),
            full: false,
            samples: 0,
        };
        output.flush()?;
        describe_tasks(stream, &mut |record| output.store(&record));
        output.flush()?;
        Ok(output)
    }

    pub fn dump(&mut self, stream: &Stream) -> Result<Recorded, Error> {
        let Self { path, description, window, max_size, .. } = self;
        if window.is_none() {
            return Err(Error::usage(message!("a dump needs {}", Setting::Overwrite)));
        }
        let mut paths = (1u64..).map(|number| path.with_added_extension(number.to_string()));
        let path = paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        let file = OpenFile::create(&path, description)?;
        let written = file.finish(description, window.as_mut(), *max_size);
        let (samples, bytes, unnamed) = written.map_err(|error| write_error(&path, error))?;
        let samples_in_probes = description.converter.in_probes;
        let warnings = stream.losses().into_iter().chain(unnamed).collect();
        Ok(Recorded { path, samples, bytes, is_full: false, samples_in_probes, warnings })
    }

    pub fn finish(
        self,
        stream: &Stream,
        elapsed: Duration,
        packets: Option<Result<Packets, Warning>>,
    ) -> Result<Recorded, Error> {
        let Self { path, mut file, mut description, mut window, max_size, full, samples } = self;
        if window.is_none() && !full {
            file.writer.set_extra(ELAPSED_NS, (elapsed.as_nanos() as u64).into());
        }
        let mut uncounted = None;
        match packets {
            // Packets went on being counted when the samples had stopped.
            Some(Ok(_)) if full => uncounted = Some(packets::warning("the file became full")),
            Some(Ok(packets)) => file.writer.set_extra(PACKETS, serde_json::json!(packets)),
            Some(Err(warning)) => uncounted = Some(warning),
            None => {}
        }
        description.warnings.extend(uncounted.clone());
        let written = file.finish(&description, window.as_mut(), max_size);
        let (dumped, bytes, unnamed) =
            written.map_err(|error| cut_short(write_error(&path, error)))?;
        let Converter { kernel, in_probes: samples_in_probes, .. } = description.converter;
        let (samples, mut warnings) = (samples + dumped, kernel.warnings);
        warnings.extend(stream.losses().into_iter().chain(uncounted).chain(unnamed));
        if samples == 0 {
            warnings.push(Warning::new(WarningKind::NothingMeasured, stream.why_empty()));
        }
        Ok(Recorded { path, samples, bytes, is_full: full, samples_in_probes, warnings })
    }

    fn store(&mut self, record: &[u8]) {
        if let Some(window) = &mut self.window {
            return window.push(record);
        }
        let symbols = self.description.converter.kernel.symbols.len() - self.file.symbols;
        let needed = self.file.writer.size() + (record.len() + symbols) as u64 + ROUND_END;
        self.full |= needed > self.max_size;
        if !self.full {
            self.samples +=
                u64::from(RawRecord::first_in(record).is_ok_and(|r| r.kind() == kind::SAMPLE));
            self.file.writer.write(record);
        }
    }

    fn flush(&mut self) -> Result<(), Error> {
        let flushed = self.file.catch_up(&self.description).and_then(|()| self.file.writer.flush());
        flushed.map_err(|error| write_error(&self.path, error))
    }

    /// Moves what is in the rings to the disk, or into the window.
    pub fn take_round(&mut self, stream: &mut Stream) -> Result<(), Error> {
        let (mut record, mut unwritten, mut written) = (Vec::new(), 0, Ok(()));
        stream.drain(&mut |drained| {
            if self.full
                || written.is_err()
                || !self.description.converter.convert(drained, &mut record)
            {
                return;
            }
            self.store(&record);
            unwritten += record.len() as u64;
            if unwritten > MOST_UNWRITTEN && self.window.is_none() {
                (unwritten, written) = (0, self.flush());
            }
        });
        written.map_err(cut_short)?;
        // The warnings are written with each round, so that a killed recording has them too.
        self.description.warnings = [stream.warnings.clone(), stream.hidden_losses()].concat();
        if self.full {
            let message = message!("the file reached {}, which ended the run", Setting::MaxSize);
            self.description.warnings.push(Warning::new(WarningKind::SamplingLimit, message));
        }
        if record.capacity() > 0 {
            self.description.converter.kernel.follow_modules();
            self.store(&encode::finished_round());
        }
        if self.window.is_some() { Ok(()) } else { self.flush().map_err(cut_short) }
    }
}
