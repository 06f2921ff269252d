//! Turns the files of /proc and /sys, on this machine or in a copy, into [`Evidence`].

pub(super) mod cgroups;
mod counters;
mod lines;
pub(super) mod settings;
pub(super) mod sockets;
pub(super) mod tasks;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use perf_core::internal::decode_text;

use super::evidence::{Counters, Evidence, Span, Spurious};
use crate::namespace::Interrupts;
use crate::{Error, Provenance};

/// Far above any file that is read whole. A copy may hold anything.
const LARGEST_FILE: u64 = 64 << 20;

/// The directory that holds `proc` and `sys`.
#[derive(Clone, Debug)]
pub(super) struct Files(PathBuf);

impl Files {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub fn host() -> Self {
        Self::new("/")
    }

    pub fn is_host(&self) -> bool {
        self.0 == Path::new("/")
    }

    pub fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.0.join(file)
    }

    /// A file's text, trimmed. Only a regular file is opened, since a pipe would never end.
    pub fn text(&self, file: impl AsRef<Path>) -> Option<String> {
        let (path, mut bytes) = (self.path(file), Vec::new());
        let file = File::open(Some(&path).filter(|path| self.is_host() || path.is_file())?).ok()?;
        decode_text(file).take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().into())
    }

    pub fn value<T: std::str::FromStr>(&self, file: impl AsRef<Path>) -> Option<T> {
        self.text(file)?.parse().ok()
    }

    /// The names in a directory, sorted.
    pub fn names(&self, directory: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|it| it.file_name().into_string().ok()).collect();
        names.sort_unstable();
        names
    }

    /// The names in a directory that are numbers, such as the processes.
    pub fn numbers(&self, directory: impl AsRef<Path>) -> Vec<u32> {
        let mut numbers: Vec<u32> =
            self.names(directory).iter().filter_map(|it| it.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }
}

/// How much is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Depth {
    /// What takes no walk through processes and cgroups, for those who read again and again.
    Quick,
    Whole,
}

/// The kernel's counters at one moment.
#[derive(Clone, Debug)]
pub(super) struct Reading {
    files: Files,
    depth: Depth,
    at: (Instant, SystemTime),
    interrupts: Interrupts,
    spurious: Vec<(u32, Spurious)>,
    counters: Counters,
}

impl Reading {
    pub fn take(files: &Files, depth: Depth) -> Result<Self, Error> {
        let (interrupts, at) = (Interrupts::read(&files.0)?, (Instant::now(), SystemTime::now()));
        let counters = counters::read(files, &interrupts, depth);
        let spurious = lines::spurious(files, &interrupts);
        Ok(Self { files: files.clone(), depth, at, interrupts, spurious, counters })
    }

    fn uptime_ns(&self) -> Option<u64> {
        let seconds = self.files.text("proc/uptime")?.split_whitespace().next()?.parse().ok()?;
        Duration::try_from_secs_f64(seconds).ok()?.as_nanos().try_into().ok()
    }

    /// The evidence of the time since boot.
    pub fn since_boot(&self) -> Evidence {
        let span = Span { since_boot: true, ns: self.uptime_ns() };
        self.evidence(span, &self.interrupts, self.counters.clone(), None)
    }

    /// The evidence of this machine since an earlier reading.
    pub fn since(&self, earlier: &Self) -> Evidence {
        let ns = self.at.0.saturating_duration_since(earlier.at.0).as_nanos() as u64;
        Evidence { started_at: Some(earlier.at.1), ..self.growth(earlier, Some(ns)) }
    }

    /// The evidence of the time between two copies, which is `apart` unless they say so themselves.
    pub fn since_copy(&self, earlier: &Self, apart: Option<Duration>) -> Result<Evidence, Error> {
        let (first, second) = (earlier.files.0.display(), self.files.0.display());
        let boots = [earlier, self].map(|it| it.files.text("proc/sys/kernel/random/boot_id"));
        if matches!(&boots, [Some(one), Some(other)] if one != other) {
            return Err(Error::usage(format!(
                "{first} and {second} are of different boots; judge one of them alone"
            )));
        }
        let uptimes = earlier.uptime_ns().zip(self.uptime_ns());
        let is_later = match uptimes {
            Some((before, now)) => now > before,
            None => !lines::have_fallen(&earlier.interrupts, &self.interrupts),
        };
        if !is_later {
            return Err(Error::usage(format!(
                "{first} is not earlier than {second}; give two copies of one boot, with the earlier as the one before"
            )));
        }
        let apart = apart.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
        let mut evidence =
            self.growth(earlier, apart.or(uptimes.map(|(before, now)| now - before)));
        evidence.notes.extend(earlier.interrupts.notes.iter().cloned());
        Ok(evidence)
    }

    fn growth(&self, earlier: &Self, ns: Option<u64>) -> Evidence {
        let mut moved = self.interrupts.since(&earlier.interrupts);
        // A row that the earlier paste lacks has no growth that could be known.
        if !self.files.is_host() {
            let known: std::collections::HashSet<_> =
                earlier.interrupts.rows.iter().map(|it| &it.label).collect();
            moved.rows.retain(|row| known.contains(&row.label));
        }
        let counters = counters::since(&self.counters, &earlier.counters, self.files.is_host());
        self.evidence(Span { since_boot: false, ns }, &moved, counters, Some(earlier))
    }

    fn evidence(
        &self,
        span: Span,
        moved: &Interrupts,
        counters: Counters,
        earlier: Option<&Self>,
    ) -> Evidence {
        let (files, mut evidence) = (&self.files, of_interrupts(moved, span));
        lines::describe(files, &mut evidence.lines, self, earlier);
        evidence.settings = settings::read(files, self.depth);
        if self.depth == Depth::Whole {
            evidence.settings.fullest_socket = sockets::fullest(files, &counters.sockets);
        }
        if !files.is_host() {
            evidence.origin = settings::origin(files);
        }
        Evidence { counters, ..evidence }
    }
}

/// What /proc/interrupts alone tells.
pub(super) fn of_interrupts(moved: &Interrupts, span: Span) -> Evidence {
    let lines = lines::of(moved);
    Evidence {
        schema: crate::model::SCHEMA,
        origin: Provenance::here(),
        span,
        cpus: moved.cpus.clone(),
        devices: lines::devices(moved, &lines),
        vectors: lines::vectors(moved, &lines),
        notes: moved.notes.clone(),
        lines,
        ..Evidence::default()
    }
}
