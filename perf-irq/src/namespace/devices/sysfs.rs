//! Follows NICs and disks through /sys to the hardware that interrupts for them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::queues::pci_address;
use crate::namespace::interrupts::read;

const CLASSES: [&str; 5] = ["class/net", "block", "class/block", "class/nvme", "class/infiniband"];

/// A PCI function, or a device on another bus.
#[derive(Default)]
pub(super) struct Hardware {
    /// Its name on its bus, such as `0000:3b:00.0` or `10100000.ethernet`.
    pub address: String,
    /// Its interfaces and disks.
    pub names: BTreeSet<String>,
    /// Its partitions and controllers, and the bonds, VLANs and volumes on top of it.
    pub aliases: BTreeSet<String>,
    /// The virtio devices below it, such as `virtio2`, which its handlers are named after.
    pub parts: BTreeSet<String>,
    pub driver: Option<String>,
    pub msi_lines: Vec<u32>,
    /// Its one line without MSI, which it may share.
    pub pin_line: Option<u32>,
}

pub(super) fn hardware(root: &Path) -> Vec<Hardware> {
    let Ok(sys) = root.join("sys").canonicalize() else { return Vec::new() };
    let mut found = BTreeMap::<PathBuf, Hardware>::new();
    for function in entries(&sys.join("bus/pci/devices")) {
        found.extend(function.canonicalize().map(|path| (path, Hardware::default())));
    }
    for class in CLASSES {
        for entry in entries(&sys.join(class)) {
            let is_own = matches!(class, "class/net" | "block") && lower(&entry).is_empty();
            for device in devices_under(&entry, 0) {
                let path = interrupting(&device, &sys);
                let hardware = found.entry(path.into()).or_default();
                let between = device.ancestors().take_while(|it| *it != path).map(file_name);
                hardware.parts.extend(between.filter(|name| name.starts_with("virtio")));
                let name = file_name(&entry);
                // The paths of a multipath NVMe disk, such as nvme0c0n1, are hidden from users.
                if is_own && read(&entry.join("hidden")).as_deref() != Some("1") {
                    hardware.names.insert(name);
                } else if !hardware.names.contains(&name) {
                    hardware.aliases.insert(name);
                }
            }
        }
    }
    let described = found.into_iter().map(|(path, hardware)| {
        let lines = entries(&path.join("msi_irqs")).filter_map(|it| file_name(&it).parse().ok());
        Hardware {
            address: file_name(&path),
            driver: fs::read_link(path.join("driver")).ok().map(|driver| file_name(&driver)),
            msi_lines: lines.collect(),
            pin_line: read(&path.join("irq")).and_then(|it| it.parse().ok()).filter(|it| *it > 0),
            ..hardware
        }
    });
    described.collect()
}

/// The addresses and virtio names of the hardware under the interface or disk `name`.
pub(crate) fn bus_names(root: &Path, name: &str) -> Vec<String> {
    let named = hardware(root)
        .into_iter()
        .filter(|it| it.names.contains(name) || it.aliases.contains(name));
    named.flat_map(|it| it.parts.into_iter().chain([it.address])).collect()
}

/// Whether there is such an interface or disk, with or without hardware.
pub(crate) fn has_device(root: &Path, name: &str) -> bool {
    let mut all = CLASSES.iter().flat_map(|class| entries(&root.join("sys").join(class)));
    all.any(|entry| file_name(&entry) == name)
}

/// The devices on a bus that carry an interface or a disk.
fn devices_under(entry: &Path, depth: usize) -> Vec<PathBuf> {
    /// The kernel stacks interfaces no deeper, and a capture's links may form a loop.
    const DEEPEST: usize = 8;
    let mut below = lower(entry);
    if entry.join("partition").exists() {
        below.push(entry.join(".."));
    }
    let mut devices = Vec::new();
    if let Ok(device) = entry.join("device").canonicalize() {
        if file_name(&device).starts_with("nvme-subsys") {
            let is_controller = |it: &PathBuf| {
                file_name(it).strip_prefix("nvme").is_some_and(|it| it.parse::<u32>().is_ok())
            };
            below.extend(entries(&device).filter(is_controller));
        } else {
            devices.push(device);
        }
    } else if let Ok(path) = entry.canonicalize()
        && path.ancestors().any(is_pci_function)
    {
        // A capture may have the directories without their `device` links.
        devices.push(path);
    }
    if depth < DEEPEST {
        devices.extend(below.iter().flat_map(|entry| devices_under(entry, depth + 1)));
    }
    devices
}

/// What a bond, a VLAN, or an md or dm volume is made of.
fn lower(entry: &Path) -> Vec<PathBuf> {
    let interfaces = entries(entry).filter(|it| file_name(it).starts_with("lower_"));
    interfaces.chain(entries(&entry.join("slaves"))).collect()
}

/// The nearest PCI function at or above `device`, such as a disk's host adapter; else `device`.
fn interrupting<'a>(device: &'a Path, sys: &Path) -> &'a Path {
    let mut above = device.ancestors().take_while(|path| *path != sys);
    above.find(|path| is_pci_function(path) || path.join("msi_irqs").is_dir()).unwrap_or(device)
}

fn is_pci_function(path: &Path) -> bool {
    let name = file_name(path);
    pci_address(&name) == Some(&name)
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
