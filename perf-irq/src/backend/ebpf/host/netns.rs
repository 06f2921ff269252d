//! The names by which people know network namespaces.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The names of namespaces that are gone are forgotten once there are this many.
const MOST_NAMES: usize = 10_000;

#[derive(Default)]
pub(crate) struct NetnsNames {
    /// By inode: the name, and the file that it came from. A name stays while that file leads to the
    /// namespace, so that a device keeps one row, and a new namespace with the inode gets its own.
    given: HashMap<u64, (String, PathBuf)>,
}

impl NetnsNames {
    pub fn learn(&mut self, inodes: impl Iterator<Item = u64>) {
        if self.given.len() >= MOST_NAMES {
            self.given.retain(|known, (_, file)| inode(file) == Some(*known));
        }
        let is_named =
            |it: &u64| self.given.get(it).is_some_and(|(_, file)| inode(file) == Some(*it));
        let mut new: Vec<_> = inodes.filter(|it| is_foreign(*it) && !is_named(it)).collect();
        if new.is_empty() {
            return;
        }
        for file in mounted().chain(of_processes()) {
            if let Some(found) = inode(&file).filter(|found| new.contains(found))
                && let Some(name) = name(&file)
            {
                self.given.insert(found, (name, file));
                new.retain(|it| *it != found);
                if new.is_empty() {
                    return;
                }
            }
        }
        self.given.retain(|known, _| !new.contains(known));
    }

    pub fn name(&self, inode: u64) -> Option<String> {
        self.given.get(&inode).map(|(name, _)| name.clone())
    }
}

/// Whether it is a namespace, and not our own.
pub(crate) fn is_foreign(namespace: u64) -> bool {
    namespace != 0 && inode("/proc/self/ns/net".as_ref()) != Some(namespace)
}

fn inode(file: &Path) -> Option<u64> {
    Some(fs::metadata(file).ok()?.ino())
}

/// Those of `ip netns`.
fn mounted() -> impl Iterator<Item = PathBuf> {
    fs::read_dir("/run/netns").into_iter().flatten().flatten().map(|entry| entry.path())
}

/// /proc lists processes by their ids, so a container's first one tends to come first.
fn of_processes() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter(|it| it.file_name().to_string_lossy().parse::<u32>().is_ok());
    processes.map(|process| process.path().join("ns/net"))
}

/// A process's cgroup names its container. The root, or a cgroup that we are in too, names none.
fn name(file: &Path) -> Option<String> {
    let last = |path: &Path| Some(path.file_name()?.to_string_lossy().into_owned());
    if !file.starts_with("/proc") {
        return last(file);
    }
    let process = file.parent()?.parent()?;
    let own = cgroup_of("/proc/self".as_ref());
    cgroup_of(process).filter(|cgroup| cgroup != "/" && Some(cgroup) != own.as_ref()).or_else(
        || {
            let comm = fs::read(process.join("comm")).ok()?;
            Some(format!("{}/{}", String::from_utf8_lossy(comm.trim_ascii_end()), last(process)?))
        },
    )
}

fn cgroup_of(process: &Path) -> Option<String> {
    let lines = fs::read(process.join("cgroup")).ok()?;
    String::from_utf8_lossy(&lines).lines().find_map(|line| Some(line.strip_prefix("0::")?.into()))
}
