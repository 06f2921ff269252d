//! Evidence from files: a copy of /proc and /sys, or what an earlier run saved.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use perf_core::internal::{cannot_write, create_file, write_error};

use super::evidence::Evidence;
use super::gather::{Depth, Files, Reading, tasks};
use super::live::ExaminationBuilder;
use crate::Error;

const EVIDENCE: &str = "evidence.json";
/// What people and other tools look at, and what makes a saved directory do as an earlier copy.
const COPIED: [&str; 10] = [
    "proc/interrupts",
    "proc/softirqs",
    "proc/stat",
    "proc/uptime",
    "proc/diskstats",
    "proc/net/dev",
    "proc/net/snmp",
    "proc/net/snmp6",
    "proc/net/softnet_stat",
    "proc/sys/kernel/random/boot_id",
];

impl Evidence {
    /// Reads a directory that [`save`](Self::save) wrote, or one that holds `proc/interrupts` and any
    /// more of a machine's `proc` and `sys`, such as a sosreport. Its counts are those since boot.
    pub fn read(root: &Path) -> Result<Self, Error> {
        ExaminationBuilder::default().read(root)
    }

    /// Makes sure that [`save`](Self::save) will replace nothing: `directory` must be new or empty.
    pub fn prepare_directory(directory: &Path) -> Result<(), Error> {
        let refuse = |error| Error::usage(cannot_write(directory.display(), &error));
        fs::create_dir_all(directory).map_err(refuse)?;
        match fs::read_dir(directory).map_err(refuse)?.next() {
            None => Ok(()),
            Some(_) => Err(Error::usage(format!(
                "{} is not empty; name a new directory",
                directory.display()
            ))),
        }
    }

    /// Writes all of it into a new or empty directory, so that [`read`](Self::read) gives the same
    /// findings elsewhere. Beside it go /proc/interrupts and some other counters, as `root` has them now.
    pub fn save(&self, directory: &Path, root: &Path) -> Result<(), Error> {
        Self::prepare_directory(directory)?;
        let write = |file: &str, bytes: &[u8]| {
            let path = directory.join(file);
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .map_err(|error| write_error(&path, error))?;
            create_file(&path)?.write_all(bytes).map_err(|error| write_error(&path, error))
        };
        write(EVIDENCE, &serde_json::to_vec(self).map_err(Error::machine)?)?;
        for file in COPIED.into_iter().filter(|file| root.join(file).is_file()) {
            fs::read(root.join(file)).map_or(Ok(()), |bytes| write(file, &bytes))?;
        }
        Ok(())
    }

    fn load(path: &Path) -> Result<Self, Error> {
        let refuse = |why: String| {
            Error::usage(format!(
                "{}: {why}; without it, the files beside it are judged",
                path.display()
            ))
        };
        let file = fs::File::open(path).map_err(|error| refuse(error.to_string()))?;
        let text = std::io::BufReader::new(perf_core::internal::decode_text(file));
        let evidence: Self = serde_json::from_reader(text)
            .map_err(|error| refuse(format!("it is damaged: {error}")))?;
        match evidence.schema {
            crate::model::SCHEMA => Ok(evidence),
            _ => Err(refuse("it was not saved by this release of perf-irq".into())),
        }
    }
}

impl ExaminationBuilder {
    /// As [`Evidence::read`], for the CPUs, processes and cgroups that were named.
    pub fn read(self, root: &Path) -> Result<Evidence, Error> {
        let saved = root.join(EVIDENCE);
        if !saved.is_file() {
            let files = Files::new(root);
            return self.complete(Reading::take(&files, Depth::Whole)?.since_boot(), &files, None);
        }
        if self.cpus.is_some() || !self.pids.is_empty() || !self.cgroups.is_empty() {
            return Err(Error::usage(format!(
                "{} was gathered for the CPUs and tasks that were named then; leave them out now",
                saved.display()
            )));
        }
        Evidence::load(&saved)
    }

    /// The evidence of the time between two copies. They give rates if both have `proc/uptime`, or
    /// if `apart` says how long that time was.
    pub fn read_between(
        self,
        before: &Path,
        root: &Path,
        apart: Option<Duration>,
    ) -> Result<Evidence, Error> {
        let (earlier, files) = (Files::new(before), Files::new(root));
        // A large machine's table has tens of megabytes.
        let (first, second) = std::thread::scope(|scope| {
            let first = scope.spawn(|| Reading::take(&earlier, Depth::Whole));
            let second = Reading::take(&files, Depth::Whole);
            (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
        });
        let (first, second) = (first?, second?);
        self.complete(second.since_copy(&first, apart)?, &files, Some(&earlier))
    }

    fn complete(
        self,
        mut evidence: Evidence,
        files: &Files,
        earlier: Option<&Files>,
    ) -> Result<Evidence, Error> {
        evidence.settings.chosen = self.chosen(&evidence.cpus.iter().copied().collect())?;
        let isolated = evidence.settings.isolation.as_ref().map(|it| it.cpus()).unwrap_or_default();
        let audited = isolated.iter().chain(evidence.settings.chosen.iter()).collect();
        let grown = |scan: &dyn Fn(&Files) -> tasks::Threads| match earlier {
            Some(earlier) => tasks::since(&scan(files), &scan(earlier)),
            None => scan(files).into_values().collect(),
        };
        evidence.residents = grown(&|files| tasks::residents(files, &audited));
        if evidence.residents.is_empty() && !audited.is_empty() {
            evidence.notes.push(
                "The copy has no tasks of the isolated CPUs, so those were not audited.".into(),
            );
        }
        evidence.target = tasks::target(files, &self.pids, &self.cgroups)?;
        if let Some(target) = &mut evidence.target {
            target.threads = grown(&|files| tasks::of_processes(files, &target.pids));
        }
        Ok(evidence)
    }
}
