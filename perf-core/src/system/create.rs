//! Creates files as root without following another user's symbolic link.
//!
//! These functions replace what is there, so call them once the usage is known to be good: after
//! the session has started and before the workload does.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, PROC_SUPER_MAGIC, Stat, fstat, fstatfs, openat, readlinkat,
    renameat, statat,
};
use rustix::io::Errno;

use crate::Error;

const SHARED: Mode = Mode::from_raw_mode(0o666);
const PRIVATE: Mode = Mode::from_raw_mode(0o600);
const SEARCH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
/// The kernel's limit on the symbolic links in one path, `MAXSYMLINKS`.
const MAX_LINKS: u32 = 40;

/// Creates or empties a file for a report.
pub fn create_file(path: &Path) -> Result<File, Error> {
    explain(path, || {
        let file = Place::of(path)?.open(OFlags::WRONLY | OFlags::CREATE, SHARED)?;
        if file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        Ok(file)
    })
}

/// Opens a file to add to, and creates it if need be.
pub fn append_file(path: &Path) -> Result<File, Error> {
    explain(path, || {
        Place::of(path)?.open(OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND, SHARED)
    })
}

/// Creates a recording with mode 0600, for reading and writing. An earlier one becomes `PATH.old`.
pub fn create_data_file(path: &Path) -> Result<File, Error> {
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

/// The message for a file or stream that could not be opened or written.
pub fn cannot_write(name: impl std::fmt::Display, error: &io::Error) -> String {
    format!("cannot write to {name}: {error}")
}

/// The error for a write to an open file.
pub fn write_error(path: &Path, error: io::Error) -> Error {
    Error::machine(cannot_write(path.display(), &error)).with_source(error)
}

fn explain(path: &Path, open: impl FnOnce() -> io::Result<File>) -> Result<File, Error> {
    open().map_err(|error| {
        let message = cannot_write(path.display(), &error);
        match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE | libc::ENOSPC | libc::EDQUOT) => {
                Error::machine(message)
            }
            _ => Error::usage(message),
        }
        .with_source(error)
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
    /// Where `path` leads once the links that are trusted have been followed.
    fn of(path: &Path) -> io::Result<Self> {
        // An absolute path needs no right to the working directory.
        let start = search(if path.is_absolute() { "/" } else { "." })?;
        Self::within(start, path.as_os_str().as_bytes(), &mut 0)
    }

    fn within(directory: OwnedFd, path: &[u8], links: &mut u32) -> io::Result<Self> {
        let directory = if path.starts_with(b"/") { search("/")? } else { directory };
        let mut place = Self { directory, name: ".".into() };
        for step in path.split(|&byte| byte == b'/') {
            let name = OsStr::from_bytes(if step.is_empty() { b"." } else { step }).into();
            let directory = place.open(SEARCH, Mode::empty())?.into();
            place = Self { directory, name }.follow(links)?;
        }
        Ok(place)
    }

    /// One link at a time: the kernel would go on through another user's, further down a chain.
    fn follow(self, links: &mut u32) -> io::Result<Self> {
        match self.link()? {
            Some((link, owner)) if is_trusted(owner) && !self.is_in_proc() => {
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                let target = readlinkat(&link, "", Vec::new())?;
                drop(link);
                Self::within(self.directory, target.as_bytes(), links)
            }
            _ => Ok(self),
        }
    }

    /// The link of that name, if it is one, and its owner.
    fn link(&self) -> io::Result<Option<(OwnedFd, u32)>> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let entry = match openat(&self.directory, &self.name, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            opened => opened?,
        };
        let stat = fstat(&entry)?;
        Ok((kind(&stat) == FileType::Symlink).then_some((entry, stat.st_uid)))
    }

    /// In /proc a link stands for an open file, such as a pipe, and its text is not a path.
    fn is_in_proc(&self) -> bool {
        fstatfs(&self.directory).is_ok_and(|system| system.f_type == PROC_SUPER_MAGIC)
    }

    fn entry(&self) -> rustix::io::Result<Stat> {
        statat(&self.directory, &self.name, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// Follows another user's link only if it leads to something of that user's own.
    fn open(&self, flags: OFlags, mode: Mode) -> io::Result<File> {
        let open = |flags| openat(&self.directory, &self.name, flags | OFlags::CLOEXEC, mode);
        let Some((_, owner)) = self.link()? else {
            return Ok(open(flags | OFlags::NOFOLLOW)?.into());
        };
        if is_trusted(owner) && self.is_in_proc() {
            return Ok(open(flags)?.into());
        }
        let target = open(OFlags::PATH).ok();
        match target.filter(|target| fstat(target).is_ok_and(|t| t.st_uid == owner)) {
            Some(target) if !is_trusted(owner) => {
                let checked = format!("/proc/self/fd/{}", target.as_raw_fd());
                Ok(rustix::fs::open(checked, flags | OFlags::CLOEXEC, mode)?.into())
            }
            _ => Err(io::Error::other(format!(
                "{:?} is a symbolic link of user {owner}; name the real path if you mean it",
                self.name
            ))),
        }
    }
}

fn search(directory: &str) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(directory, SEARCH | OFlags::CLOEXEC, Mode::empty())
}

fn is_trusted(owner: u32) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&owner)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_path_means_what_it_does_to_the_kernel() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        fs::create_dir_all(path("a/b")).unwrap();
        fs::write(path("file"), "kept").unwrap();
        symlink(path("a/b/"), path("deep")).unwrap();
        symlink("deep/../new", path("dangling")).unwrap();
        symlink("circle", path("circle")).unwrap();
        for name in ["file/", "file/.", "missing/", "deep", "a/..", "circle"] {
            assert!(create_file(&path(name)).is_err(), "{name}");
            assert!(create_data_file(&path(name)).is_err(), "{name}");
        }
        assert_eq!(fs::read_to_string(path("file")).unwrap(), "kept");
        assert!(!path("missing").exists());
        create_file(&path("dangling")).unwrap();
        assert!(path("a/new").is_file());

        let (mut reader, writer) = io::pipe().unwrap();
        let through = format!("/dev/fd/{}", writer.as_raw_fd());
        create_file(through.as_ref()).unwrap().write_all(b"x").unwrap();
        let mut byte = [0];
        reader.read_exact(&mut byte).unwrap();
        assert_eq!(&byte, b"x");
    }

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
