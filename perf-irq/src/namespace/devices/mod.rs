//! Groups handlers by the device that they serve.

mod queues;
mod sysfs;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use queues::device_name;
pub(crate) use queues::{QueueName, owner};
use queues::{is_for_control, pci_address};
use sysfs::Hardware;
pub(crate) use sysfs::{bus_names, has_device};

use super::{InterruptRow, Interrupts};
use crate::{Context, ContextId};

/// A NIC, a disk's controller or another device, with its handlers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IrqDevice {
    /// Its interfaces and disks, from sysfs: `eth0`, `nvme0n1`. Escape them for display.
    pub names: Vec<String>,
    /// What else it goes by: its partitions, the bonds and volumes on top of it, and the name in
    /// its handlers' names, such as `nvme0` or `virtio2`.
    pub aliases: Vec<String>,
    /// Its name on its bus, such as `0000:3b:00.0`.
    pub address: Option<String>,
    /// Its handlers, in the order of /proc/interrupts.
    pub handlers: Vec<ContextId>,
}

impl IrqDevice {
    /// The handlers that carry its traffic, without those for its link and its commands.
    pub fn queues(&self) -> Vec<&ContextId> {
        let mut queues: Vec<_> =
            self.handlers.iter().filter(|it| !is_for_control(&it.name)).collect();
        if queues.iter().any(|it| QueueName::of(&it.name).is_some()) {
            queues.retain(|it| QueueName::of(&it.name).is_some());
        }
        queues
    }

    /// How many queues it can spread its load over. A pair such as `rx-0` and `tx-0` is one.
    pub fn queue_count(&self) -> usize {
        let queues = self.queues();
        let mut alike = HashMap::<String, usize>::new();
        for queue in &queues {
            *alike.entry(queue.name.replace(|c: char| c.is_ascii_digit(), "")).or_default() += 1;
        }
        match alike.into_values().max().unwrap_or(0) {
            1 if queues.len() > 2 => queues.len(),
            most => most,
        }
    }

    /// What to call it: `eth0`, or without sysfs `nvme0q*`. It works as a selector.
    pub fn label(&self) -> String {
        if let Some(name) = self.names.first() {
            return name.clone();
        }
        let pattern =
            |it: &&ContextId| QueueName::of(&it.name).map_or(it.name.clone(), |it| it.pattern());
        let patterns: BTreeSet<String> = self.queues().iter().map(pattern).collect();
        let shared = patterns.first().filter(|_| patterns.len() == 1);
        let first = self.handlers.first().map(|handler| &handler.name);
        shared
            .or(self.aliases.first())
            .or(self.address.as_ref())
            .or(first)
            .cloned()
            .unwrap_or_default()
    }

    /// Its names, then its aliases.
    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().chain(&self.aliases).map(String::as_str)
    }
}

/// The key by which handlers are grouped into a device, the most reliable kind first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    /// An index into what sysfs has.
    Sysfs(usize),
    Address(&'a str),
    /// The device in the handlers' names, and what tells two of that name apart.
    Name(&'a str, Option<u64>),
    Alone(u32, u32),
}

impl Interrupts {
    /// Groups the handlers by device. Each is in exactly one group.
    ///
    /// Sysfs decides (`msi_irqs`), then the PCI address in the chip's or the handler's name, and
    /// only then the rest of that name. A copy of /proc/interrupts alone is therefore enough for
    /// the groups, though not for [`names`](IrqDevice::names).
    pub fn devices(&self) -> Vec<IrqDevice> {
        let hardware = sysfs::hardware(self.root());
        let index = Index::new(&hardware);
        let mut groups = BTreeMap::<Key, Vec<ContextId>>::new();
        for row in &self.rows {
            let Some(irq) = row.irq else { continue };
            for (action, name) in (0..).zip(&row.actions) {
                let key = index.find(row, irq, name).map(Key::Sysfs);
                let key = key.or_else(|| key_from_text(row, name));
                let id = ContextId::new(Context::Hardirq, name);
                let id = ContextId { irq: Some(irq), action: Some(action), ..id };
                groups.entry(key.unwrap_or(Key::Alone(irq, action))).or_default().push(id);
            }
        }
        let devices = groups.into_iter().map(|(key, handlers)| {
            let mut device = IrqDevice::default();
            let named_after = handlers.iter().map(|it| (owner(&it.name), &it.name));
            let mut aliases: BTreeSet<&str> =
                named_after.filter(|(owner, name)| owner != name).map(|(owner, _)| owner).collect();
            match key {
                Key::Sysfs(at) => {
                    device.names = hardware[at].names.iter().cloned().collect();
                    device.address = Some(hardware[at].address.clone());
                    aliases.extend(hardware[at].aliases.iter().map(String::as_str));
                    // A handler keeps the name that its interface had, which may be another's now.
                    aliases.retain(|it| !index.by_interface.contains_key(it));
                }
                Key::Address(address) => device.address = Some(address.into()),
                Key::Name(..) | Key::Alone(..) => {}
            }
            device.aliases = aliases.into_iter().map(String::from).collect();
            IrqDevice { handlers, ..device }
        });
        devices.collect()
    }
}

fn key_from_text<'a>(row: &'a InterruptRow, handler: &'a str) -> Option<Key<'a>> {
    if let Some(address) = address_of(row, handler) {
        return Some(Key::Address(address));
    }
    let by_message = row.description.contains("MSI");
    match QueueName::of(handler) {
        Some(queue) if by_message || queue.is_certain() => Some(Key::Name(owner(handler), None)),
        None if owner(handler) != handler => Some(Key::Name(owner(handler), None)),
        // Two controllers may both be `ahci`. The upper bits of an MSI's number are its PCI address.
        None if by_message => {
            let mut words = row.description.split([' ', '-']);
            let number = words.find_map(|word| word.parse::<u64>().ok());
            Some(Key::Name(handler, number.map(|number| number >> 11)))
        }
        _ => None,
    }
}

/// Only a chip for MSIs is named after the device itself, and not after a controller above it.
fn address_of<'a>(row: &'a InterruptRow, handler: &'a str) -> Option<&'a str> {
    let of_chip = pci_address(&row.description).filter(|_| row.description.contains("MSI"));
    of_chip.or_else(|| pci_address(handler))
}

/// Finds a handler's place in what sysfs has.
#[derive(Default)]
struct Index<'a> {
    by_msi: HashMap<u32, usize>,
    by_pin: HashMap<u32, Vec<(usize, &'a Hardware)>>,
    by_address: HashMap<&'a str, usize>,
    by_interface: HashMap<&'a str, usize>,
}

impl<'a> Index<'a> {
    fn new(all: &'a [Hardware]) -> Self {
        let mut index = Self::default();
        for (at, hardware) in all.iter().enumerate() {
            index.by_msi.extend(hardware.msi_lines.iter().map(|irq| (*irq, at)));
            if let Some(irq) = hardware.pin_line.filter(|_| hardware.msi_lines.is_empty()) {
                index.by_pin.entry(irq).or_default().push((at, hardware));
            }
            let addresses = hardware.parts.iter().chain([&hardware.address]);
            index.by_address.extend(addresses.map(|name| (name.as_str(), at)));
            index.by_interface.extend(hardware.names.iter().map(|name| (name.as_str(), at)));
        }
        index
    }

    fn find(&self, row: &InterruptRow, irq: u32, handler: &str) -> Option<usize> {
        let address = address_of(row, handler).unwrap_or(owner(handler));
        let known = self.by_msi.get(&irq).or(self.by_address.get(address));
        let known = known.or(self.by_interface.get(owner(handler)));
        known.copied().or_else(|| self.on_pin(row, irq, handler))
    }

    /// Devices share pins, and sysfs names a pin even for a device that has no driver.
    fn on_pin(&self, row: &InterruptRow, irq: u32, handler: &str) -> Option<usize> {
        let candidates = self.by_pin.get(&irq)?;
        let is_drivers = |driver: &String| handler.starts_with(driver.as_str());
        let named = candidates.iter().filter(|(_, it)| it.driver.as_ref().is_some_and(is_drivers));
        match (&named.collect::<Vec<_>>()[..], &candidates[..]) {
            ([(at, _)], _) => Some(*at),
            (_, [(at, only)]) if row.actions.len() == 1 && !only.names.is_empty() => Some(*at),
            _ => None,
        }
    }
}
