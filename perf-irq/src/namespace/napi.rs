//! Finds the network devices that are polled by threads, `napi/DEV-ID` and `backlog_napi/CPU`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::interrupts::read;
use super::threads::kernel_threads;

/// The name under which the `backlog_napi` threads are selected and reported.
pub(crate) const BACKLOG: &str = "backlog";

/// A network device, or `backlog`, as threaded NAPI knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NapiDevice {
    /// Its name. It comes from outside: escape it for display.
    pub name: String,
    /// Whether threads poll it, in place of NET_RX.
    pub threaded: bool,
    /// The process ids of its threads; `None` where kernel threads can't be seen, or where several
    /// devices were renamed after their threads had started.
    pub threads: Option<Vec<u32>>,
}

impl NapiDevice {
    /// Lists, by name, the devices in `root`/sys/class/net, and those of any network namespace
    /// that have threads. `root` is `/` for this machine.
    pub fn all(root: &Path) -> Vec<Self> {
        let threads = kernel_threads(root);
        let new = |name: &str| Self {
            name: name.into(),
            threaded: false,
            threads: threads.as_ref().map(|_| Vec::new()),
        };
        let (mut devices, mut unmatched) = (BTreeMap::new(), false);
        for entry in fs::read_dir(root.join("sys/class/net")).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            // A thread keeps the name that its device had when it started, so the switch counts too.
            let threaded = read(&entry.path().join("threaded")).is_some_and(|mode| mode != "0");
            if entry.path().is_dir() {
                devices.insert(name.clone(), Self { threaded, ..new(&name) });
            }
        }
        let named =
            || threads.iter().flatten().filter_map(|(comm, pids)| Some((device_of(comm)?, pids)));
        let renamed = renamed(root, &devices, named().map(|(name, _)| name).collect());
        for (name, pids) in named() {
            let name = match renamed.get(name) {
                Some(Some(new_name)) => new_name,
                Some(None) => {
                    unmatched = true;
                    continue;
                }
                None => name,
            };
            let device = devices.entry(name.into()).or_insert_with(|| new(name));
            device.threaded = true;
            device.threads.get_or_insert_default().extend(pids);
        }
        if unmatched {
            for device in devices.values_mut().filter(|it| it.threaded) {
                device.threads.take_if(|pids| pids.is_empty());
            }
        }
        devices.into_values().collect()
    }
}

/// The names that threads have kept from before their devices were renamed, each with the new name
/// if that can be told. Such a device is threaded, and no thread has its name.
fn renamed<'a>(
    root: &Path,
    devices: &BTreeMap<String, NapiDevice>,
    mut in_threads: BTreeSet<&'a str>,
) -> BTreeMap<&'a str, Option<String>> {
    let lacks_threads = |it: &&NapiDevice| it.threaded && !in_threads.contains(&*it.name);
    let new: Vec<_> = devices.values().filter(lacks_threads).map(|it| it.name.clone()).collect();
    in_threads.retain(|name| *name != BACKLOG && !devices.contains_key(*name));
    if new.is_empty() || in_threads.is_empty() {
        return BTreeMap::new();
    }
    let elsewhere = in_any_namespace(root);
    in_threads.retain(|name| !elsewhere.contains(*name));
    if in_threads.len() > new.len() {
        return BTreeMap::new();
    }
    let only = new.first().filter(|_| new.len() == 1);
    in_threads.into_iter().map(|old| (old, only.cloned())).collect()
}

/// The devices of each network namespace that has a process.
fn in_any_namespace(root: &Path) -> BTreeSet<String> {
    let (mut namespaces, mut names) = (BTreeSet::new(), BTreeSet::new());
    for process in fs::read_dir(root.join("proc")).into_iter().flatten().flatten() {
        if fs::read_link(process.path().join("ns/net")).is_ok_and(|it| !namespaces.insert(it)) {
            continue;
        }
        let table = read(&process.path().join("net/dev")).unwrap_or_default();
        names.extend(table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().into())));
    }
    names
}

/// The device in what follows `napi/` in a thread's `comm`. That has room for only ten characters,
/// so a name that may be cut is completed, if just one device's begins so.
pub(crate) fn device_in_name(rest: &str) -> String {
    let devices = fs::read_dir("/sys/class/net").into_iter().flatten().flatten();
    complete(rest, devices.map(|it| it.file_name().to_string_lossy().into_owned()))
}

fn complete(rest: &str, devices: impl Iterator<Item = String>) -> String {
    let is_cut = |name: &String| rest.len() == 10 && name.starts_with(rest);
    if let Ok([name]) = <[_; 1]>::try_from(Vec::from_iter(devices.filter(is_cut))) {
        return name;
    }
    let split = rest.rsplit_once('-').filter(|(_, id)| id.bytes().all(|it| it.is_ascii_digit()));
    split.map_or(rest, |(device, _)| device).into()
}

fn device_of(comm: &str) -> Option<&str> {
    if comm.starts_with("backlog_napi/") {
        return Some(BACKLOG);
    }
    // Before Linux 5.17 a long name is cut before its id.
    let rest = comm.strip_prefix("napi/")?;
    Some(rest.rsplit_once('-').map_or(rest, |(device, _)| device))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threads_name_gives_its_device() {
        let devices = ["eth0", "br-lan", "enx001122334455", "wlx00c0ca0001", "wlx00c0ca0002"];
        for (rest, device) in [
            ("eth0-8193", "eth0"),
            ("br-lan-819", "br-lan"),
            ("enp0s31f6-", "enp0s31f6"),
            ("enx0011223", "enx001122334455"),
            ("wlx00c0ca0", "wlx00c0ca0"),
        ] {
            assert_eq!(complete(rest, devices.map(String::from).into_iter()), device);
        }
    }
}
