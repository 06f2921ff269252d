//! The `#name` facts about a machine.

use std::collections::BTreeSet;
use std::path::Path;

use crate::{CpuSet, Root};

pub(crate) const NAMES: [&str; 10] = [
    "core_wide",
    "has_pmem",
    "num_cores",
    "num_cpus",
    "num_cpus_online",
    "num_dies",
    "num_packages",
    "slots",
    "smt_on",
    "system_tsc_freq",
];

/// Reads one of [`NAMES`] from the /sys and /proc under `root`.
pub(crate) fn read(root: &Path, name: &str) -> Option<f64> {
    let text = |path: &str| Some(std::fs::read_to_string(root.join(path)).ok()?.trim().to_owned());
    // Only an online CPU has a topology.
    let distinct = |files: &[&str]| {
        let cpus = std::fs::read_dir(root.join("sys/devices/system/cpu")).ok()?;
        let values: BTreeSet<String> = cpus
            .flatten()
            .filter_map(|cpu| {
                let cpu = cpu.file_name().into_string().ok()?;
                let read = |file| text(&format!("sys/devices/system/cpu/{cpu}/topology/{file}"));
                files.iter().find_map(read)
            })
            .collect();
        (!values.is_empty()).then_some(values.len() as f64)
    };
    let count = |cpus: CpuSet| (!cpus.is_empty()).then_some(cpus.len() as f64);
    match name {
        "num_cpus" => count(CpuSet::present(&Root::new(root)).ok()?),
        "num_cpus_online" => count(CpuSet::online(&Root::new(root)).ok()?),
        "num_cores" => distinct(&["thread_siblings_list"]),
        "num_dies" => distinct(&["die_cpus_list", "core_siblings_list"]),
        "num_packages" => distinct(&["core_siblings_list"]),
        "smt_on" => Some(f64::from(read(root, "num_cores")? < read(root, "num_cpus_online")?)),
        // A row is one context on one thread, so it covers a whole core only without SMT.
        "core_wide" => Some(1.0 - read(root, "smt_on")?),
        "has_pmem" => Some(f64::from(root.join("sys/firmware/acpi/tables/NFIT").exists())),
        "slots" => {
            let pmus = std::fs::read_dir(root.join("sys/bus/event_source/devices")).ok()?;
            let slots = pmus
                .flatten()
                .find_map(|pmu| std::fs::read_to_string(pmu.path().join("caps/slots")).ok())?;
            let slots = u32::from_str_radix(slots.trim().trim_start_matches("0x"), 16).ok()?;
            (slots > 0).then_some(f64::from(slots))
        }
        "system_tsc_freq" => {
            let base_khz = text("sys/devices/system/cpu/cpu0/cpufreq/base_frequency");
            nominal_hz(&text("proc/cpuinfo")?)
                .or_else(|| Some(base_khz?.parse::<f64>().ok()? * 1e3))
        }
        _ => None,
    }
}

/// The frequency in a model name that ends like `@ 2.10GHz`.
fn nominal_hz(cpuinfo: &str) -> Option<f64> {
    let model = cpuinfo.lines().find(|line| line.starts_with("model name"))?;
    Some(model.rsplit_once('@')?.1.trim().strip_suffix("GHz")?.parse::<f64>().ok()? * 1e9)
}
