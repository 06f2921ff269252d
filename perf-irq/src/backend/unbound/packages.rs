//! Events that count for a whole package, and so are opened on one CPU of each.

use std::collections::HashSet;

use perf_core::{CounterSet, CpuSet, Event, EventClass, Instance, OpenOptions, Root};

use super::counting::{Place, is_package_wide};
use crate::Error;
use crate::backend::Request;

/// Opens the package-wide events, for each package that holds one of `cpus`.
pub(super) fn open(request: &Request, cpus: &CpuSet, root: &Root) -> Result<Vec<Place>, Error> {
    if !request.events.events().any(is_package_wide) {
        return Ok(Vec::new());
    }
    let package = |cpu: u32| {
        root.read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id")).ok()
    };
    let mut packages = HashSet::new();
    let firsts: CpuSet = cpus.iter().filter(|cpu| packages.insert(package(*cpu))).collect();

    let mut places = Vec::new();
    for cpu in CpuSet::online(root)?.iter().filter(|cpu| packages.contains(&package(*cpu))) {
        let keep = |event: &Event, instance: &Instance| match (event.class(), instance.cpus()) {
            (EventClass::PackageWide, Some(readers)) => readers.contains(cpu),
            _ => is_package_wide(event) && firsts.contains(cpu),
        };
        let counters = CounterSet::open(request.events.groups(), OpenOptions::cpu(cpu), keep)?;
        if counters.counters().next().is_some() {
            places.push(Place::whole_cpu(cpu, counters));
        }
    }
    Ok(places)
}
