use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Error;
use crate::text::read_text;

/// Far above any sysfs attribute. A captured tree may hold anything, even a link to a device.
const LARGEST_ATTRIBUTE: u64 = 1 << 20;

/// The directory that holds `proc` and `sys`: this machine's `/`, or a copy such as a sosreport.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root {
    dir: PathBuf,
}

impl Default for Root {
    fn default() -> Self {
        Self::host()
    }
}

impl Root {
    /// The running machine.
    pub fn host() -> Self {
        Self::new("/")
    }

    /// A directory with another machine's `proc` and `sys`, or the parts of them that are needed.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// Whether this is the running machine.
    pub fn is_host(&self) -> bool {
        self.dir == Path::new("/")
    }

    /// Where a file such as `/proc/interrupts` lies under this root.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.dir.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// A small file's text, without the white space around it.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<String, Error> {
        let path = self.path(path);
        read_trimmed(&path).map_err(|error| Error::reading(&path, error))
    }
}

pub(crate) fn read_trimmed(path: &Path) -> io::Result<String> {
    let is_padding = |c: char| c.is_whitespace() || c == '\0';
    Ok(read_text(path, LARGEST_ATTRIBUTE)?.trim_matches(is_padding).to_owned())
}

/// The sorted names in a directory; none if it can't be read.
pub(crate) fn file_names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

/// The process that a running thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    let status = read_trimmed(Path::new(&format!("/proc/{tid}/status"))).ok()?;
    status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
}

/// The threads of a running process.
pub fn threads_of(pid: u32) -> Result<Vec<u32>, Error> {
    let ours = std::process::id().to_string();
    if !std::fs::read_link("/proc/self").is_ok_and(|id| id == Path::new(&ours)) {
        return Err(Error::machine(
            "/proc does not list the processes of our pid namespace; mount one that does",
        ));
    }
    let names = file_names(Path::new(&format!("/proc/{pid}/task")));
    let mut threads: Vec<u32> = names.iter().filter_map(|name| name.parse().ok()).collect();
    threads.sort_unstable();
    if threads.is_empty() {
        return Err(Error::usage(format_args!("there is no process {pid}")));
    }
    Ok(threads)
}
