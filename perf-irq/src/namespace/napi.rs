//! Finds the network devices that are polled by threads, `napi/DEV-ID` and `backlog_napi/CPU`.

use std::collections::BTreeMap;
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
    /// The process ids of its threads; `None` where kernel threads can't be seen.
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
        let mut devices = BTreeMap::new();
        for entry in fs::read_dir(root.join("sys/class/net")).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            // A thread keeps the name that its device had when it started, so the switch counts too.
            let threaded = read(&entry.path().join("threaded")).is_some_and(|mode| mode != "0");
            if entry.path().is_dir() {
                devices.insert(name.clone(), Self { threaded, ..new(&name) });
            }
        }
        for (comm, pids) in threads.iter().flatten() {
            let Some(name) = device_of(comm) else { continue };
            let device = devices.entry(name.into()).or_insert_with(|| new(name));
            device.threaded = true;
            device.threads.get_or_insert_default().extend(pids);
        }
        devices.into_values().collect()
    }
}

fn device_of(comm: &str) -> Option<&str> {
    if comm.starts_with("backlog_napi/") {
        return Some(BACKLOG);
    }
    // Before Linux 5.17 a long name is cut before its id.
    let rest = comm.strip_prefix("napi/")?;
    Some(rest.rsplit_once('-').map_or(rest, |(device, _)| device))
}
