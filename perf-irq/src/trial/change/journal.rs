//! The old values, in a file that only root can write, and the lock that admits one trial.
//!
//! The file's first line has the old values. A line is added before each write and another after
//! it, so that whoever finds the file can tell our values from those of others.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::knob::Knob;
use crate::{Error, ErrorKind};

/// A reboot empties /run, and resets the settings too.
const DIRECTORY: &str = "/run/perf-irq-try";
const LOCK: &str = "/run/perf-irq-try/lock";
pub(super) const JOURNAL: &str = "/run/perf-irq-try/journal";
const UNFINISHED: &str = "/run/perf-irq-try/journal.new";
/// It is not empty while the user's command may be in effect.
pub(super) const APPLIED: &str = "/run/perf-irq-try/applied";

/// The guardian of a trial that was just killed needs a moment.
const LOCK_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Lock(File);

impl Lock {
    pub fn take() -> Result<Self, Error> {
        if !rustix::process::geteuid().is_root() {
            return Err(Error::new(
                ErrorKind::Permission,
                "a trial changes the machine, which takes root; use sudo",
            ));
        }
        DirBuilder::new().recursive(true).mode(0o755).create("/run").map_err(failed)?;
        DirBuilder::new().recursive(true).mode(0o700).create(DIRECTORY).map_err(failed)?;
        let directory = fs::symlink_metadata(DIRECTORY).map_err(failed)?;
        if !directory.is_dir() || directory.uid() != 0 || directory.mode() & 0o022 != 0 {
            return Err(Error::machine(format!(
                "{DIRECTORY} must be a directory that only root can write; remove it"
            )));
        }
        let (file, start) = (private_file(LOCK).map_err(failed)?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_WAIT => {
                    return Err(Error::machine(
                        "another trial is running, or is still putting its changes back; wait for it to end",
                    ));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_WAIT / 50),
            }
        }
    }

    /// The lock for a new trial, which must not take a dead one's values for the machine's own.
    pub fn take_clean() -> Result<Self, Error> {
        let lock = Self::take()?;
        if Journal::load(&lock)?.is_some() {
            return Err(Error::machine(
                "an earlier trial has not put its changes back; run `perf-irq try --undo` first",
            ));
        }
        Ok(lock)
    }

    /// Closing is not enough: a child that the program forked may share the descriptor.
    pub(super) fn release(&self) {
        let _ = self.0.unlock();
    }
}

impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.release();
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub knob: Knob,
    pub old: String,
    /// Where a line was delivered, if that is only a part of its list. A line that gets its list
    /// back stays where it is, so it has to be sent here first.
    pub home: Option<String>,
    /// What it read after our last write. It is `None` during a write, when any value may be ours.
    pub expected: Option<String>,
}

impl Entry {
    pub fn new(knob: Knob, old: String, home: Option<String>) -> Self {
        Self { knob, expected: Some(old.clone()), old, home }
    }

    pub fn is_untouched(&self) -> bool {
        self.expected.as_ref() == Some(&self.old)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Commands {
    pub apply: String,
    pub revert: String,
    pub directory: OsString,
}

/// Indexes of devices and ids of threads mean something in one boot and one namespace only.
#[derive(Debug, Serialize, Deserialize)]
struct Place {
    boot: String,
    network: String,
    processes: String,
}

impl Place {
    fn here() -> Self {
        let namespace = |kind| {
            let link = fs::read_link(format!("/proc/thread-self/ns/{kind}"));
            link.unwrap_or_default().display().to_string()
        };
        Self {
            boot: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
            network: namespace("net"),
            processes: namespace("pid"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    place: Place,
    pub entries: Vec<Entry>,
    pub commands: Option<Commands>,
}

pub(super) struct Journal {
    pub header: Header,
    file: File,
}

impl Journal {
    pub fn create(
        _: &Lock,
        entries: Vec<Entry>,
        commands: Option<Commands>,
    ) -> Result<Self, Error> {
        let header = Header { place: Place::here(), entries, commands };
        let write = || -> io::Result<File> {
            private_file(APPLIED)?.set_len(0)?;
            let mut file = private_file(UNFINISHED)?;
            file.set_len(0)?;
            file.write_all(&serde_json::to_vec(&header)?)?;
            fs::rename(UNFINISHED, JOURNAL)?;
            Ok(file)
        };
        Ok(Self { file: write().map_err(failed)?, header })
    }

    /// The journal that a trial has left, if any.
    pub fn load(_: &Lock) -> Result<Option<Self>, Error> {
        let text = match fs::read(JOURNAL) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(failed)?,
        };
        let mut header = replay(&text).map_err(|error| {
            Error::machine(format!(
                "cannot read {JOURNAL}: {error}; put back the old values that it lists, and remove it"
            ))
        })?;
        // Where /run is on a disk, the file outlives the settings.
        let boots = [&header.place.boot, &Place::here().boot];
        if boots[0] != boots[1] && boots.iter().all(|boot| !boot.is_empty()) {
            header.entries.clear();
        }
        Ok(Some(Self { header, file: private_file(JOURNAL).map_err(failed)? }))
    }

    /// Refuses a namespace in which the journal's devices or threads would be others.
    pub fn check_place(&self) -> Result<(), Error> {
        let (then, now) = (&self.header.place, Place::here());
        for entry in self.header.entries.iter().filter(|entry| !entry.is_untouched()) {
            let (then, now) = match &entry.knob {
                Knob::Thread(_) => (&then.processes, &now.processes),
                Knob::Net(..) => (&then.network, &now.network),
                Knob::Sysctl(name) if name.starts_with("net.") => (&then.network, &now.network),
                _ => continue,
            };
            if then != now {
                return Err(Error::machine(format!(
                    "the trial ran in the namespace {then}; undo it there or, if that is gone, remove {JOURNAL}"
                )));
            }
            if let Knob::Net(device, _) = &entry.knob
                && let Err(error) = device.check_sysfs()
                && error.raw_os_error() != Some(libc::ENODEV)
            {
                return Err(Error::machine(error));
            }
        }
        Ok(())
    }

    /// Sets an entry's `expected`, in memory even if the file can't be written.
    pub fn note(&mut self, index: usize, expected: Option<String>) -> Result<(), Error> {
        // The newline comes first, so that a line that was cut short spoils no other.
        let line = format!("\n{}", serde_json::json!([index, expected]));
        self.header.entries[index].expected = expected;
        self.file.write_all(line.as_bytes()).map_err(failed)
    }

    pub fn is_applied(&self) -> bool {
        self.header.commands.is_some() && fs::metadata(APPLIED).is_ok_and(|file| file.len() > 0)
    }

    pub fn remove(&self) -> Result<(), Error> {
        match fs::remove_file(JOURNAL) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed(error)),
            _ => Ok(()),
        }
    }
}

fn replay(text: &[u8]) -> serde_json::Result<Header> {
    let mut lines = text.split(|byte| *byte == b'\n');
    let mut header: Header = serde_json::from_slice(lines.next().unwrap_or_default())?;
    for (index, expected) in lines.filter_map(|it| serde_json::from_slice::<(usize, _)>(it).ok()) {
        if let Some(entry) = header.entries.get_mut(index) {
            entry.expected = expected;
        }
    }
    Ok(header)
}

fn private_file(path: &str) -> io::Result<File> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
}

fn failed(error: io::Error) -> Error {
    Error::machine(format!("cannot write the journal in {DIRECTORY}: {error}")).with_source(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_that_is_cut_anywhere_still_knows_our_values() {
        let entries = vec![Entry::new(Knob::Workqueue, "0-3".into(), None)];
        let header = Header { place: Place::here(), entries, commands: None };
        let mut text = serde_json::to_string(&header).unwrap();
        let mut before = Some("0-3".to_owned());
        for (line, after) in [("\n[0,null]", None), ("\n[0,\"1\"]", Some("1".to_owned()))] {
            for length in 0..line.len() {
                let cut = replay((text.clone() + &line[..length]).as_bytes()).unwrap();
                assert_eq!((&cut.entries[0].expected, &*cut.entries[0].old), (&before, "0-3"));
            }
            text += line;
            assert_eq!(replay(text.as_bytes()).unwrap().entries[0].expected, after);
            before = after;
        }
    }
}
