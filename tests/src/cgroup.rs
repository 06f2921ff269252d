//! Cgroups of a test's own.

use std::fs;
use std::path::PathBuf;

use crate::{Context, Result, skip};

/// An empty cgroup of the unified hierarchy, which is removed when this is dropped.
pub struct Cgroup {
    mount: PathBuf,
    /// From the hierarchy's root, as perf-irq prints it.
    pub path: String,
}

impl Cgroup {
    /// Skips the test if cgroup2 is not mounted.
    pub fn new(name: &str) -> Result<Self> {
        let mounts = fs::read_to_string("/proc/self/mounts")?;
        let unified = mounts.lines().find(|line| line.contains(" cgroup2 "));
        let Some(mount) = unified.and_then(|line| line.split(' ').nth(1)) else {
            return skip("needs cgroup2");
        };
        let path = format!("/perf-irq-test-{}-{name}", std::process::id());
        fs::create_dir(format!("{mount}{path}"))?;
        Ok(Self { mount: mount.into(), path })
    }

    /// Runs `work` with this whole process in the cgroup. Sockets that it makes stay there.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let before = own.lines().find_map(|line| line.strip_prefix("0::")).context("no cgroup")?;
        fs::write(self.dir(&self.path).join("cgroup.procs"), "0")?;
        let result = work();
        fs::write(self.dir(before).join("cgroup.procs"), "0")?;
        result
    }

    /// The file that takes a process.
    pub fn processes(&self) -> PathBuf {
        self.dir(&self.path).join("cgroup.procs")
    }

    fn dir(&self, path: &str) -> PathBuf {
        self.mount.join(path.trim_start_matches('/'))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.dir(&self.path));
    }
}
