//! A network device, known by its index: its name can change, or go to another device.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice, socket_with};
use serde::{Deserialize, Serialize};

use crate::Error;

const CLASS: &str = "/sys/class/net";
const FOREIGN_SYSFS: &str =
    "/sys shows another network namespace than ours; enter ours with `ip netns exec`";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct NetDevice {
    pub index: u32,
    /// Its name when the trial began.
    pub name: String,
}

impl NetDevice {
    pub fn find(name: &str) -> Result<Self, Error> {
        let socket = socket().map_err(Error::machine)?;
        // The kernel would take `eth0:1` for eth0.
        let index = netdevice::name_to_index(socket, name).ok().filter(|_| !name.contains(':'));
        let index = index.ok_or_else(|| no_such("network device", name, CLASS))?;
        let device = Self { index, name: name.into() };
        device.check_sysfs().map_err(Error::machine)?;
        Ok(device)
    }

    /// Its directory in sysfs, under today's name. ENODEV if it is gone.
    pub fn directory(&self) -> io::Result<PathBuf> {
        let directory = Path::new(CLASS).join(netdevice::index_to_name(socket()?, self.index)?);
        match number_in(&directory.join("ifindex")) {
            Some(index) if index == u64::from(self.index) => Ok(directory),
            _ => Err(io::Error::other(FOREIGN_SYSFS)),
        }
    }

    /// After `nsenter -n` or `unshare -n`, /sys still shows the old namespace, which may have a
    /// device of the same name and index. Its traffic gives it away.
    pub fn check_sysfs(&self) -> io::Result<()> {
        let directory = self.directory()?;
        let received = || number_in(&directory.join("statistics/rx_bytes"));
        let (before, table, after) =
            (received(), fs::read("/proc/thread-self/net/dev")?, received());
        let ours = String::from_utf8_lossy(&table).lines().find_map(|line| {
            let (name, counts) = line.trim_start().split_once(':')?;
            directory.ends_with(name).then(|| counts.split_whitespace().next()?.parse().ok())?
        });
        if (before.min(after)..=before.max(after)).contains(&ours) {
            Ok(())
        } else {
            Err(io::Error::other(FOREIGN_SYSFS))
        }
    }

    /// The numbers of its queues whose directories start with `prefix`.
    pub fn queues(&self, prefix: &str) -> io::Result<Vec<u32>> {
        let number =
            |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok();
        let entries = fs::read_dir(self.directory()?.join("queues"))?;
        let mut queues: Vec<u32> = entries.flatten().filter_map(number).collect();
        queues.sort_unstable();
        Ok(queues)
    }

    pub fn has_carrier(&self) -> bool {
        self.directory().is_ok_and(|it| number_in(&it.join("carrier")) == Some(1))
    }
}

/// The error for a name that `directory` does not list.
pub(super) fn no_such(kind: &str, name: &str, directory: &str) -> Error {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let known = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let hint = perf_core::internal::did_you_mean(name, known);
    let hint = hint.unwrap_or_else(|| format!("{directory} lists them"));
    Error::usage(format!("there is no {kind} {name:?}; {hint}"))
}

pub(super) fn socket() -> io::Result<OwnedFd> {
    Ok(socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?)
}

fn number_in(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
