//! CPU quotas, in either version of cgroups.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::Files;
use super::counters::field;
use crate::Error;
use crate::diagnosis::evidence::Quota;

const TOP: &str = "sys/fs/cgroup";
/// Where v1 mounts the controller for CPUs. Otherwise it is in the unified hierarchy, at the top.
const V1: [&str; 3] = ["cpu", "cpu,cpuacct", "cpuacct,cpu"];

/// A directory and all below it, but not through links.
fn tree(top: PathBuf) -> Vec<PathBuf> {
    let (mut all, mut at) = (vec![top], 0);
    while let Some(directory) = all.get(at) {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        all.extend(
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
        );
        at += 1;
    }
    all
}

/// The hierarchy that holds the quotas.
fn hierarchy(files: &Files) -> Option<PathBuf> {
    let top = std::path::absolute(files.path(TOP)).ok()?;
    let is_unified = top.join("cgroup.controllers").exists();
    let v1 = V1.iter().map(|name| top.join(name)).filter(|_| !is_unified);
    v1.chain([top.clone()]).find(|directory| directory.is_dir())
}

fn name(directory: &Path, top: &Path) -> String {
    format!("/{}", directory.strip_prefix(top).unwrap_or(directory).display())
}

pub(super) fn quotas(files: &Files) -> Option<BTreeMap<String, Quota>> {
    let top = hierarchy(files)?;
    let stats: Vec<_> = tree(top.clone())
        .into_iter()
        .filter_map(|it| Some((files.text(it.join("cpu.stat"))?, it)))
        .collect();
    let quota = |(stat, directory): &(String, PathBuf)| {
        let of_v2 = field(stat, "throttled_usec").map(|micros| micros.saturating_mul(1000));
        let quota = Quota {
            periods: field(stat, "nr_periods").filter(|periods| *periods > 0)?,
            throttled: field(stat, "nr_throttled")?,
            throttled_ns: of_v2.or(field(stat, "throttled_time"))?,
        };
        Some((name(directory, &top), quota))
    };
    (!stats.is_empty()).then(|| stats.iter().filter_map(quota).collect())
}

/// The cgroup whose quota, and whose parents', hold for a process.
pub(in crate::diagnosis) fn of_process(files: &Files, pid: u32) -> Option<String> {
    let text = files.text(format!("proc/{pid}/cgroup"))?;
    let memberships = || text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let of_v1 = memberships().find(|(controllers, _)| controllers.split(',').any(|it| it == "cpu"));
    Some(of_v1.or(memberships().find(|(controllers, _)| controllers.is_empty()))?.1.into())
}

/// A cgroup that the user named, by its path in its hierarchy or in full: that path, and its processes.
pub(in crate::diagnosis) fn find(
    files: &Files,
    typed: &str,
) -> Result<(String, BTreeSet<u32>), Error> {
    let top = std::path::absolute(files.path(TOP)).unwrap_or_default();
    let hierarchies = hierarchy(files).into_iter().chain([top.join("unified"), top.clone()]);
    let place = |hierarchy: PathBuf| {
        let relative =
            Path::new(typed).strip_prefix(&hierarchy).unwrap_or(typed.trim_matches('/').as_ref());
        let directory = hierarchy.join(relative);
        ["cgroup.procs", "cpu.stat"]
            .iter()
            .any(|file| directory.join(file).exists())
            .then_some((directory, hierarchy))
    };
    let places: Vec<_> = hierarchies.filter_map(place).collect();
    let Some((directory, hierarchy)) = places.first() else {
        return Err(Error::usage(format!(
            "there is no cgroup '{}' under {}",
            typed.escape_debug(),
            top.display()
        )));
    };
    let lists = places
        .iter()
        .flat_map(|(directory, _)| tree(directory.clone()))
        .filter_map(|it| files.text(it.join("cgroup.procs")));
    let pids =
        lists.flat_map(|list| Vec::from_iter(list.lines().filter_map(|pid| pid.parse().ok())));
    Ok((name(directory, hierarchy), pids.filter(|pid| *pid != 0).collect()))
}
