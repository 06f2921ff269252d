//! Creates files as root without being led astray by another user's symbolic link.
//!
//! These functions replace what is there, so call them once the usage is known to be good: after
//! the session has started and before the workload does.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, fstat, openat, renameat, statat};
use rustix::io::Errno;

use crate::exit;

const SHARED: Mode = Mode::from_raw_mode(0o666);
const PRIVATE: Mode = Mode::from_raw_mode(0o600);

/// Creates or empties a file for a report.
pub(super) fn create_file(path: &Path) -> anyhow::Result<File> {
    explain(path, || {
        let file = Place::of(path)?.open(OFlags::WRONLY | OFlags::CREATE, SHARED)?;
        if file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        Ok(file)
    })
}

pub(super) fn append_file(path: &Path) -> anyhow::Result<File> {
    explain(path, || {
        Place::of(path)?.open(OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND, SHARED)
    })
}

/// Creates a recording with mode 0600, for reading and writing. An earlier one becomes `PATH.old`.
pub fn create_data_file(path: &Path) -> anyhow::Result<File> {
    explain(path, || replace_data(path))
}

fn replace_data(path: &Path) -> io::Result<File> {
    let place = Place::of(path)?;
    match place.entry() {
        Ok(entry) if kind(&entry) == FileType::RegularFile && entry.st_size == 0 => {
            rustix::fs::unlinkat(&place.directory, &place.name, AtFlags::empty())?;
        }
        Ok(entry) if kind(&entry) == FileType::RegularFile => {
            let mut old = place.name.clone();
            old.push(".old");
            renameat(&place.directory, &place.name, &place.directory, &old)?;
        }
        // A device, a pipe or a link stays where it is.
        Ok(_) => {
            let file = place.open(OFlags::RDWR, PRIVATE)?;
            let target = file.metadata()?;
            if target.is_file() && target.len() > 0 {
                let opened = format!("/proc/self/fd/{}", file.as_raw_fd());
                return replace_data(&fs::read_link(opened)?);
            }
            if target.is_file() {
                rustix::fs::fchmod(&file, PRIVATE)?;
            }
            return Ok(file);
        }
        Err(_) => {}
    }
    place.open(OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, PRIVATE)
}

fn explain(path: &Path, open: impl FnOnce() -> io::Result<File>) -> anyhow::Result<File> {
    open().map_err(|error| {
        let message = format!("cannot write to {}: {error}", path.display());
        match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => anyhow::anyhow!("{message}; raise `ulimit -n`"),
            Some(libc::ENOSPC | libc::EDQUOT) => {
                anyhow::anyhow!("{message}; make room, or write elsewhere")
            }
            _ => exit::usage(message),
        }
    })
}

fn kind(entry: &Stat) -> FileType {
    FileType::from_raw_mode(entry.st_mode)
}

/// A name in a directory that is held open, so that the path can't change under us.
struct Place {
    directory: OwnedFd,
    name: OsString,
}

impl Place {
    fn of(path: &Path) -> io::Result<Self> {
        const SEARCH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
        let name = path.file_name().ok_or(Errno::ISDIR)?;
        let start = if path.is_absolute() { "/" } else { "." };
        let mut directory = rustix::fs::open(start, SEARCH | OFlags::CLOEXEC, Mode::empty())?;
        for step in path.parent().into_iter().flatten() {
            directory = Self::at(directory, step).open(SEARCH, Mode::empty())?.into();
        }
        Ok(Self::at(directory, name))
    }

    fn at(directory: OwnedFd, name: &OsStr) -> Self {
        Self { directory, name: name.into() }
    }

    fn entry(&self) -> rustix::io::Result<Stat> {
        statat(&self.directory, &self.name, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// Follows a link only if it is ours or root's, or leads to something of its own owner's.
    fn open(&self, flags: OFlags, mode: Mode) -> io::Result<File> {
        let open = |flags| openat(&self.directory, &self.name, flags | OFlags::CLOEXEC, mode);
        let Some(link) = self.entry().ok().filter(|entry| kind(entry) == FileType::Symlink) else {
            return Ok(open(flags | OFlags::NOFOLLOW)?.into());
        };
        if [0, rustix::process::geteuid().as_raw()].contains(&link.st_uid) {
            return Ok(open(flags)?.into());
        }
        let target = open(OFlags::PATH).ok();
        match target.filter(|target| fstat(target).is_ok_and(|t| t.st_uid == link.st_uid)) {
            Some(target) => {
                let checked = format!("/proc/self/fd/{}", target.as_raw_fd());
                Ok(rustix::fs::open(checked, flags | OFlags::CLOEXEC, mode)?.into())
            }
            None => Err(io::Error::other(format!(
                "{:?} is a symbolic link of user {}; name the real path if you mean it",
                self.name, link.st_uid
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_recording_is_private_and_keeps_the_last_one() {
        let directory = tempfile::tempdir().unwrap();
        let (path, link) = (directory.path().join("run"), directory.path().join("link"));
        fs::write(&path, "first").unwrap();
        symlink("run", &link).unwrap();
        for (through, text, old) in [(&path, "second", "first"), (&link, "third", "second")] {
            create_data_file(through).unwrap().write_all(text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
            assert_eq!(fs::read_to_string(path.with_extension("old")).unwrap(), old);
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}
