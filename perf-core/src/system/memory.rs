//! How much memory can be taken without the kernel killing a process for it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::mounts::mount_points;
use crate::{Error, ErrorKind};

/// The files of a cgroup that hold its limit and its use, and the prefix of its statistics.
type Accounting = [&'static str; 3];
const V2: Accounting = ["memory.max", "memory.current", ""];
const V1: Accounting = ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"];

/// What the machine, or the tightest of our cgroups, has to spare.
#[derive(Debug)]
pub struct Spare {
    bytes: u64,
    place: String,
}

impl Spare {
    /// It is unlimited where neither /proc nor a cgroup tells.
    pub fn now() -> Self {
        let machine = number_after(Path::new("/proc/meminfo"), "MemAvailable:");
        let machine = machine.map(|kibibytes| (kibibytes << 10, "this machine".to_owned()));
        let cgroups = own_cgroups().into_iter().filter_map(|(directory, files)| {
            Some((spare_in(&directory, files)?, format!("the cgroup {}", directory.display())))
        });
        let (bytes, place) =
            machine.into_iter().chain(cgroups).min().unwrap_or((u64::MAX, String::new()));
        Self { bytes, place }
    }

    /// The most that one table or buffer should take, so that there is room for the others, and
    /// for the machine's own work.
    pub fn share(&self) -> u64 {
        self.bytes / 4
    }

    /// Whether an eighth would be left.
    pub fn holds(&self, bytes: u64) -> bool {
        bytes <= self.usable()
    }

    fn usable(&self) -> u64 {
        self.bytes - self.bytes / 8
    }

    /// Refuses a size that it does not hold. `what` is the subject of "need", and `fix` the advice.
    pub fn check(
        &self,
        kind: ErrorKind,
        bytes: u64,
        what: impl Display,
        fix: impl Display,
    ) -> Result<(), Error> {
        if self.holds(bytes) {
            return Ok(());
        }
        Err(Error::new(
            kind,
            format_args!(
                "{what} need {} MiB of memory, and {} can spare {} MiB; {fix}",
                bytes.div_ceil(1 << 20),
                self.place,
                self.usable() >> 20
            ),
        ))
    }
}

/// [`Spare::check`], for a size that the user chose.
pub fn check_memory(bytes: u64, what: impl Display, fix: impl Display) -> Result<(), Error> {
    Spare::now().check(ErrorKind::Usage, bytes, what, fix)
}

/// How many items a collection that grows may hold: `most`, or fewer where memory is short.
pub fn within_memory(most: usize, bytes_each: u64) -> usize {
    static SHARE: LazyLock<u64> = LazyLock::new(|| Spare::now().share());
    (*SHARE / bytes_each).clamp(most as u64 / 256, most as u64) as usize
}

/// The cgroups that are charged for our memory, with their ancestors.
fn own_cgroups() -> Vec<(PathBuf, Accounting)> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let mut cgroups = Vec::new();
    for line in std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (trees, path, files) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => (mount_points(|kind, _| kind == "cgroup2"), path, V2),
            [_, controllers, path] if has_memory(controllers) => {
                (mount_points(|kind, options| kind == "cgroup" && has_memory(options)), path, V1)
            }
            _ => continue,
        };
        for tree in trees {
            let ancestors = Path::new(path.trim_start_matches('/')).ancestors();
            cgroups.extend(ancestors.map(|ancestor| (tree.join(ancestor), files)));
        }
    }
    cgroups
}

/// `None` without a limit. The page cache and the kernel's caches count as spare, since they can be reclaimed.
fn spare_in(cgroup: &Path, [limit, usage, prefix]: Accounting) -> Option<u64> {
    let [limit, usage] = [limit, usage].map(|file| number_after(&cgroup.join(file), ""));
    let cached = ["active_file ", "inactive_file ", "slab_reclaimable "]
        .map(|name| number_after(&cgroup.join("memory.stat"), &format!("{prefix}{name}")));
    // cgroup v1 does not tell the kernel's caches from the rest of its memory.
    let kernel = number_after(&cgroup.join("memory.kmem.usage_in_bytes"), "");
    let reclaimable = cached.into_iter().chain([kernel]).flatten().sum();
    Some(limit?.saturating_sub(usage?.saturating_sub(reclaimable)))
}

fn number_after(path: &Path, label: &str) -> Option<u64> {
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_spares_its_limit_less_what_cannot_be_reclaimed() {
        let cgroup = tempfile::tempdir().unwrap();
        let write = |file, text| std::fs::write(cgroup.path().join(file), text).unwrap();
        write("memory.current", "700\n");
        write("memory.stat", "anon 400\ninactive_file 200\nactive_file 50\nslab_reclaimable 50\n");
        write("memory.max", "max\n");
        assert_eq!(spare_in(cgroup.path(), V2), None);
        write("memory.max", "1000\n");
        assert_eq!(spare_in(cgroup.path(), V2), Some(600));
    }
}
