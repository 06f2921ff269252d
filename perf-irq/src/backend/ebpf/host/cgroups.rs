//! Cgroups of the unified hierarchy, the only one that BPF sees.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::Error;

const CGROUP2_MAGIC: u64 = 0x6367_7270;

fn is_unified(dir: &Path) -> bool {
    rustix::fs::statfs(dir).is_ok_and(|filesystem| filesystem.f_type as u64 == CGROUP2_MAGIC)
}

fn mount() -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
    let mut points = mounts
        .lines()
        .filter(|line| line.contains(" cgroup2 "))
        .filter_map(|line| line.split(' ').nth(1));
    points.find(|point| is_unified(point.as_ref())).map(PathBuf::from)
}

/// The directory of a cgroup that is named by its whole path, or from the hierarchy's root.
pub(crate) fn dir(name: &str) -> Result<PathBuf, Error> {
    if Path::new(name).is_absolute() && is_unified(name.as_ref()) {
        return Ok(name.into());
    }
    let mount = mount().ok_or_else(|| {
        Error::machine("watching a cgroup takes cgroup2: `mount -t cgroup2 none DIR`")
    })?;
    let dir = mount.join(name.trim_start_matches('/'));
    if is_unified(&dir) && dir.is_dir() {
        return Ok(dir);
    }
    perf_core::internal::check_not_v1(name, &mount)?;
    Err(Error::usage(format!("there is no cgroup '{name}' under {}", mount.display())))
}

/// The threads in a cgroup and in those below it.
pub(crate) fn threads(dir: PathBuf) -> Vec<u32> {
    let list = |path: String| {
        fs::read_to_string(dir.join(path.trim_start_matches('/')).join("cgroup.threads")).ok()
    };
    let lists: String = cgroup_paths(dir.clone()).into_values().filter_map(list).collect();
    lists.lines().filter_map(|line| line.parse().ok()).collect()
}

/// The path of the nearest cgroup with a CPU quota, from the one with this id up. The id is in the
/// hierarchy that has the CPU controller, which can be one of cgroup v1.
pub(crate) fn quota_holder(id: u64) -> Option<String> {
    let has_cpu =
        |kind: &str, options: &str| kind == "cgroup" && options.split(',').any(|it| it == "cpu");
    let mount = perf_core::internal::mount_points(has_cpu).into_iter().next().or_else(mount)?;
    let path = cgroup_paths(mount.clone()).remove(&id)?;
    let has_quota = |path: &&Path| {
        let dir = mount.join(path.strip_prefix("/").unwrap_or(path));
        let read = |file| fs::read_to_string(dir.join(file)).ok();
        let quota = read("cpu.max").or_else(|| read("cpu.cfs_quota_us"));
        quota.is_some_and(|quota| quota.starts_with(|first: char| first.is_ascii_digit()))
    };
    let holder = Path::new(&path).ancestors().find(has_quota);
    Some(holder.map_or(path.clone(), |holder| holder.to_string_lossy().into()))
}

/// The names of cgroups that are gone are forgotten once there are this many.
const MOST_NAMES: usize = 10_000;

/// The names of the cgroups that rows have been seen for.
#[derive(Default)]
pub(crate) struct CgroupNames {
    /// The cgroups that existed at the last scan.
    listed: HashMap<u64, String>,
    /// A name stays as it was first given, so that a cgroup never has two rows.
    given: HashMap<u64, String>,
}

impl CgroupNames {
    pub fn learn(&mut self, ids: impl Iterator<Item = u64>) {
        if self.given.len() >= self.listed.len() + MOST_NAMES {
            self.given.retain(|id, _| self.listed.contains_key(id));
        }
        let mut new: Vec<_> = ids.filter(|id| !self.given.contains_key(id)).collect();
        new.retain(|id| {
            self.listed.get(id).map(|path| self.given.insert(*id, path.clone())).is_none()
        });
        if !new.is_empty() {
            self.listed = mount().map(cgroup_paths).unwrap_or_default();
        }
        for id in new {
            self.given
                .insert(id, self.listed.get(&id).cloned().unwrap_or_else(|| format!("id:{id}")));
        }
    }

    /// The path, or `id:N` for a cgroup that was gone before we could look.
    pub fn name(&self, id: u64) -> String {
        self.given.get(&id).cloned().unwrap_or_default()
    }
}

/// The path of each cgroup of a hierarchy by its id, which is its directory's inode number.
pub(crate) fn cgroup_paths(mount: PathBuf) -> HashMap<u64, String> {
    let mut paths = HashMap::new();
    paths.extend(fs::metadata(&mount).map(|root| (root.ino(), "/".to_owned())));
    let mut pending = vec![(mount, String::new())];
    while let Some((dir, path)) = pending.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let path = format!("{path}/{}", entry.file_name().to_string_lossy());
                paths.insert(entry.ino(), path.clone());
                pending.push((entry.path(), path));
            }
        }
    }
    paths
}
