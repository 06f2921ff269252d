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
    let mount = cpu_mount()?;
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

fn has_cpu(controllers: &str) -> bool {
    controllers.split(',').any(|it| it == "cpu")
}

fn cpu_mount() -> Option<PathBuf> {
    let is_it = |kind: &str, options: &str| kind == "cgroup" && has_cpu(options);
    perf_core::internal::mount_points(is_it).into_iter().next().or_else(mount)
}

/// Whether a quota has ever held a thread's cgroup, or one above it; `None` if the thread is gone.
pub(crate) fn has_been_throttled(tid: u32) -> Option<bool> {
    let list = fs::read_to_string(format!("/proc/{tid}/cgroup")).ok()?;
    let entries = || list.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let entry = entries().find(|(controllers, _)| has_cpu(controllers));
    let entry = entry.or_else(|| entries().find(|(controllers, _)| controllers.is_empty()));
    let Some(((_, path), mount)) = entry.zip(cpu_mount()) else { return Some(false) };
    let stats = Path::new(path.trim_start_matches('/')).ancestors();
    let mut stats = stats.filter_map(|it| fs::read_to_string(mount.join(it).join("cpu.stat")).ok());
    let counts = |line: &str| line.strip_prefix("nr_throttled ").is_some_and(|it| it != "0");
    Some(stats.any(|stat| stat.lines().any(counts)))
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
