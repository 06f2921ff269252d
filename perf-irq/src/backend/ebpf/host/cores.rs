//! Sorts CPUs into kinds of core, on which the probe's cost can differ.

use std::collections::BTreeMap;
use std::fs;

use perf_core::{CpuSet, Root};

/// The CPUs of each kind: those with the same capacity and the same core PMU.
pub(crate) fn kinds(root: &Root, cpus: &CpuSet) -> Vec<CpuSet> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let pmus =
        fs::read_dir(root.path("sys/bus/event_source/devices")).into_iter().flatten().flatten();
    // Only a core PMU has this file.
    let pmus: Vec<CpuSet> =
        pmus.filter_map(|pmu| read(pmu.path().join("cpus")).trim().parse().ok()).collect();
    let mut kinds = BTreeMap::<_, Vec<u32>>::new();
    for cpu in cpus.iter() {
        let capacity = read(root.path(format!("sys/devices/system/cpu/cpu{cpu}/cpu_capacity")));
        // Cores of one design differ a little in their top speed, and so in capacity.
        let capacity = capacity.trim().parse::<u32>().ok().map(|capacity| capacity.div_ceil(128));
        kinds
            .entry((pmus.iter().position(|pmu| pmu.contains(cpu)), capacity))
            .or_default()
            .push(cpu);
    }
    kinds.into_values().map(CpuSet::from_iter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds_with(files: &[(&str, &str)]) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = dir.path().join("sys").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let mut kinds: Vec<_> = kinds(&Root::new(dir.path()), &"0-3".parse().unwrap())
            .iter()
            .map(CpuSet::to_string)
            .collect();
        kinds.sort();
        kinds
    }

    #[test]
    fn kinds_follow_capacities_and_pmus() {
        assert_eq!(kinds_with(&[]), ["0-3"]);
        let pmus = [
            ("bus/event_source/devices/cpu_core/cpus", "0-1\n"),
            ("bus/event_source/devices/cpu_atom/cpus", "2-3\n"),
        ];
        assert_eq!(kinds_with(&pmus), ["0-1", "2-3"]);
        let capacities = [
            ("devices/system/cpu/cpu0/cpu_capacity", "446\n"),
            ("devices/system/cpu/cpu1/cpu_capacity", "1005\n"),
            ("devices/system/cpu/cpu2/cpu_capacity", "1024\n"),
            ("devices/system/cpu/cpu3/cpu_capacity", "1024\n"),
        ];
        assert_eq!(kinds_with(&capacities), ["0", "1-3"]);
    }
}
