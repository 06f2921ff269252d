//! A directory of incidents that stays within bounds.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, Dir, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use crate::thread::privileges::NOBODY;
use crate::{Error, Incident};

const PREFIX: &str = "incident-";
const SUFFIX: &str = ".json";
/// A file has this name until it is whole.
const UNFINISHED: &str = ".incident.tmp";

fn name_for(at: SystemTime) -> String {
    let at = humantime::format_rfc3339_nanos(at).to_string();
    format!("{PREFIX}{}{SUFFIX}", at.replace([':', '-'], ""))
}

/// Whether a file has the name of a stored incident.
pub(super) fn is_incident(name: &str) -> bool {
    let time = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
    time.is_some_and(|it| it.ends_with('Z') && it.chars().all(|c| "0123456789.TZ".contains(c)))
}

/// Stores each [`Incident`] as a JSON file, and removes the oldest to stay within its bounds. A file
/// is there whole or not at all. Other files in the directory are left alone.
#[derive(Debug)]
pub struct IncidentDir {
    dir: OwnedFd,
    path: PathBuf,
    max_files: usize,
    max_bytes: u64,
}

impl IncidentDir {
    /// Opens the directory, which one process at a time can do. If root has to create it, it goes
    /// to `nobody`, so that it can be written after
    /// [`Session::drop_privileges`](crate::Session::drop_privileges).
    pub fn open(path: impl AsRef<Path>, max_files: usize, max_bytes: u64) -> Result<Self, Error> {
        let path = path.as_ref();
        if max_files == 0 || max_bytes < 4096 {
            return Err(Error::usage("incidents need room for one file and 4096 bytes at least"));
        }
        let open = || {
            let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
            match fs::mkdir(path, Mode::RWXU) {
                Err(Errno::EXIST) => return fs::open(path, flags, Mode::empty()),
                made => made?,
            }
            let dir = fs::open(path, flags | OFlags::NOFOLLOW, Mode::empty())?;
            if rustix::process::geteuid().is_root() {
                fs::fchown(&dir, Some(Uid::from_raw(NOBODY)), Some(Gid::from_raw(NOBODY)))?;
            }
            Ok(dir)
        };
        let failed = |why: &dyn std::fmt::Display| {
            Error::usage(format!("cannot keep incidents in {}: {why}", path.display()))
        };
        let dir = open().map_err(|error| failed(&error).with_source(io::Error::from(error)))?;
        if fs::flock(&dir, fs::FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
            return Err(failed(&"another process does; give each a directory of its own"));
        }
        Ok(Self { dir, path: path.into(), max_files, max_bytes })
    }

    /// Tries whether the calling thread can write there.
    pub fn check(&self) -> Result<(), Error> {
        let written = self.write_unfinished(b"").and_then(|()| self.remove_unfinished());
        written.map_err(|error| {
            let (path, user) = (self.path.display(), rustix::process::geteuid().as_raw());
            Error::usage(format!(
                "cannot write incidents to {path} as user {user}: {error}; run `chown {user} {path}`, or name a new directory"
            ))
            .with_source(error)
        })
    }

    /// Writes a file, and returns its path. An incident that is larger than the directory may be
    /// loses its farthest calls, and is marked as incomplete. The file of the one that it
    /// [replaces](Incident::replaces) is removed.
    pub fn store(&self, mut incident: Incident) -> Result<PathBuf, Error> {
        let name = name_for(incident.at.unwrap_or(std::time::UNIX_EPOCH));
        let replaced = incident.replaces.map(name_for);
        let mut store = || -> io::Result<()> {
            let mut json = serde_json::to_vec(&incident)?;
            while json.len() as u64 >= self.max_bytes {
                let count = incident.calls.len().max(incident.switches.len());
                if count == 0 {
                    return Err(io::ErrorKind::FileTooLarge.into());
                }
                incident.keep_nearest(count / 2);
                json = serde_json::to_vec(&incident)?;
            }
            json.push(b'\n');
            self.make_room(json.len() as u64, replaced.as_deref())?;
            self.write_unfinished(&json)?;
            // By way of the old name, so that a crash leaves one of the two, and never both.
            if let Some(replaced) = &replaced {
                fs::renameat(&self.dir, UNFINISHED, &self.dir, replaced)?;
                return Ok(fs::renameat(&self.dir, replaced, &self.dir, &name)?);
            }
            Ok(fs::renameat(&self.dir, UNFINISHED, &self.dir, &name)?)
        };
        store().map(|()| self.path.join(&name)).map_err(|error| {
            let _ = self.remove_unfinished();
            let message = format!("cannot write an incident to {}: {error}", self.path.display());
            Error::machine(message).with_source(error)
        })
    }

    fn remove_unfinished(&self) -> io::Result<()> {
        match fs::unlinkat(&self.dir, UNFINISHED, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn write_unfinished(&self, bytes: &[u8]) -> io::Result<()> {
        self.remove_unfinished()?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file =
            File::from(fs::openat(&self.dir, UNFINISHED, flags, Mode::RUSR | Mode::WUSR)?);
        file.write_all(bytes)?;
        file.sync_all()
    }

    /// Removes the oldest files until one of this size fits, in the place of the `replaced` one.
    fn make_room(&self, bytes: u64, replaced: Option<&str>) -> io::Result<()> {
        let mut files = Vec::<(CString, u64)>::new();
        for entry in Dir::read_from(&self.dir)? {
            let name = entry?.file_name().to_owned();
            let text = name.to_string_lossy();
            if is_incident(&text)
                && replaced != Some(&*text)
                && let Ok(stat) = fs::statat(&self.dir, &name, AtFlags::SYMLINK_NOFOLLOW)
            {
                files.push((name, stat.st_size as u64));
            }
        }
        files.sort_by(|a, b| b.cmp(a));
        let mut total = files.iter().fold(bytes, |sum, (_, size)| sum.saturating_add(*size));
        while (files.len() >= self.max_files || total > self.max_bytes)
            && let Some((name, size)) = files.pop()
        {
            fs::unlinkat(&self.dir, &name, AtFlags::empty())?;
            total -= size;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;
    use crate::Invocation;

    fn incident(second: u64, calls: usize) -> Incident {
        let at = Some(UNIX_EPOCH + Duration::from_secs(second));
        Incident { at, calls: vec![Invocation::default(); calls], ..Incident::default() }
    }

    #[test]
    fn the_oldest_incidents_make_room_and_other_files_stay() {
        let scratch = tempfile::tempdir().unwrap();
        std::fs::write(scratch.path().join("incident-notes.json"), "mine").unwrap();
        let dir = IncidentDir::open(&scratch, 3, 20_000).unwrap();
        assert!(IncidentDir::open(&scratch, 3, 20_000).is_err());
        let paths: Vec<_> = (0..5).map(|second| dir.store(incident(second, 1)).unwrap()).collect();
        assert_eq!(
            Vec::from_iter(paths.iter().map(|it| it.exists())),
            [false, false, true, true, true]
        );

        let worse = dir.store(Incident { replaces: incident(4, 1).at, ..incident(5, 1) }).unwrap();
        assert_eq!([&paths[2], &paths[4], &worse].map(|it| it.exists()), [true, false, true]);
        assert_eq!(Incident::load(&scratch).unwrap().len(), 3);

        let large = std::fs::read(dir.store(incident(9, 1000)).unwrap()).unwrap();
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&large).unwrap()["incomplete"],
            true
        );
        let sizes =
            std::fs::read_dir(&scratch).unwrap().map(|it| it.unwrap().metadata().unwrap().len());
        assert!(
            sizes.sum::<u64>() <= 20_004 && scratch.path().join("incident-notes.json").exists()
        );
    }
}
