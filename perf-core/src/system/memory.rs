//! How much memory can be taken without the kernel killing a process for it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::mounts::mount_points;
use crate::Error;

/// The files of a cgroup that hold its limit and its use, and the prefix of its statistics.
type Accounting = [&'static str; 3];
const V2: Accounting = ["memory.max", "memory.current", ""];
const V1: Accounting = ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"];

/// Refuses a size that would leave the machine, or one of our cgroups, less than an eighth of
/// the memory that it has to spare. `what` is the subject of "need", and `fix` the advice.
pub fn check_memory(bytes: u64, what: impl Display, fix: impl Display) -> Result<(), Error> {
    let machine = number_after(Path::new("/proc/meminfo"), "MemAvailable:");
    let machine = machine.map(|kibibytes| (kibibytes << 10, "this machine".to_owned()));
    let cgroups = own_cgroups().into_iter().filter_map(|(directory, files)| {
        Some((spare_in(&directory, files)?, format!("the cgroup {}", directory.display())))
    });
    match machine.into_iter().chain(cgroups).min() {
        Some((spare, place)) if bytes > spare - spare / 8 => Err(Error::usage(format_args!(
            "{what} need {} MiB of memory, and {place} can spare {} MiB; {fix}",
            bytes.div_ceil(1 << 20),
            (spare - spare / 8) >> 20
        ))),
        _ => Ok(()),
    }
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

/// `None` without a limit. The page cache counts as spare, since it can be reclaimed.
fn spare_in(cgroup: &Path, [limit, usage, prefix]: Accounting) -> Option<u64> {
    let [limit, usage] = [limit, usage].map(|file| number_after(&cgroup.join(file), ""));
    let cached = ["active_file ", "inactive_file "]
        .map(|name| number_after(&cgroup.join("memory.stat"), &format!("{prefix}{name}")));
    Some(limit?.saturating_sub(usage?.saturating_sub(cached.into_iter().flatten().sum())))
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
        write("memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
        write("memory.max", "max\n");
        assert_eq!(spare_in(cgroup.path(), V2), None);
        write("memory.max", "1000\n");
        assert_eq!(spare_in(cgroup.path(), V2), Some(600));
    }
}
