//! Says which callback, device, owner or chosen function a part's row measures.

use perf_ebpf::layout::{Key, Part, link, ownership, unit};
use perf_ebpf::settings::Settings;

use super::names::{OTHER, device_name, process};
use crate::backend::ebpf::host::cgroups::CgroupNames;
use crate::backend::ebpf::host::netns::{self, NetnsNames};
use crate::backend::ebpf::host::symbols::{Symbol, Symbols};
use crate::backend::ebpf::load::plan::Plan;
use crate::model::Source;
use crate::{Callback, Device, Fate, LongestPart, Owner, Row, Work, WorkUnit};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartId {
    callback: Option<Callback>,
    function: Option<Symbol>,
    is_chosen: bool,
    device: Option<(Device, WorkUnit)>,
    source: Source,
    xdp: bool,
    owner: Option<Owner>,
}

impl PartId {
    pub fn new(
        plan: &Plan,
        key: &Key,
        symbols: &Symbols,
        cgroups: &CgroupNames,
        namespaces: &NetnsNames,
    ) -> Option<Self> {
        let part = Part::unpack(key.context.get() as u32)?;
        let callback = match part {
            Part::Hrtimer => Some(Callback::Hrtimer),
            Part::Timer => Some(Callback::Timer),
            Part::RemoteCall => Some(Callback::RemoteCall),
            Part::Tasklet => Some(Callback::Tasklet),
            Part::BhWork => Some(Callback::Work),
            Part::NapiPoll if plan.settings.by_callback != 0 => Some(Callback::NapiPoll),
            _ => None,
        };
        let (callback, owner) = match plan.settings {
            Settings { by_owner: 1, by_callback: 0, .. } => {
                (None, Some(owner(key, cgroups).unwrap_or_default()))
            }
            _ => (callback, owner(key, cgroups)),
        };
        let (address, is_chosen) = (key.function.get(), part == Part::Function);
        let function = if is_chosen {
            Some(plan.inside.at(address).cloned().unwrap_or_else(Symbol::unknown))
        } else {
            symbols.get(address).cloned()
        };
        let device = device(key, namespaces);
        let source = device.as_ref().map(|(device, unit)| source(key, device, *unit));
        let (source, xdp) = (source.unwrap_or_default(), device.is_some() && key.xdp.is_set());
        Some(Self { callback, function, is_chosen, device, source, xdp, owner })
    }

    pub fn function(&self) -> Option<String> {
        self.function.as_ref().map(|function| function.name.clone())
    }

    /// Drops what comes and goes. It keeps whether a device is a disk, and what became of a packet.
    pub fn forget_names(&mut self) {
        if let Some(owner) =
            self.owner.as_mut().filter(|it| it.comm.is_some() || it.cgroup.is_some())
        {
            *owner = Owner { comm: Some(OTHER.into()), fate: owner.fate, ..Owner::default() };
        }
        if let Some((device, _)) = &mut self.device {
            *device = Device { name: OTHER.into(), ..Device::default() };
        }
    }

    fn module(&self) -> Option<String> {
        self.function.as_ref()?.module.clone()
    }

    /// Fills in what the row is. Its `work` has yet to be counted.
    pub fn describe(&self, row: &mut Row) {
        row.owner.clone_from(&self.owner);
        if self.is_chosen {
            (row.inside, row.module) = (self.function(), self.module());
        } else if self.callback.is_some() {
            (row.callback, row.function, row.module) =
                (self.callback, self.function(), self.module());
        }
        if let Some((device, unit)) = &self.device {
            row.work = Some(Work { source: self.source, xdp: self.xdp, ..Work::none(*unit) });
            row.device = Some(device.clone());
        }
    }

    pub fn as_longest(&self, time_ns: u64) -> LongestPart {
        let device = self.device.as_ref().map(|(device, _)| device.clone());
        LongestPart {
            function: self.function(),
            module: self.module(),
            device,
            owner: self.owner.clone(),
            time_ns,
        }
    }
}

fn source(key: &Key, device: &Device, unit: WorkUnit) -> Source {
    match (unit, key.link.get()) {
        (WorkUnit::Packets, link::HARDWARE) => Source::Hardware,
        (WorkUnit::Packets, link::LOOPBACK) => Source::Loopback,
        (WorkUnit::Packets, link) => Source::Virtual(link),
        // Multipath is the only target of the device mapper that has requests.
        _ if device.name.starts_with("dm-") => Source::Paths,
        _ if device.name.starts_with("loop") => Source::Virtual(0),
        _ => Source::Hardware,
    }
}

fn owner(key: &Key, cgroups: &CgroupNames) -> Option<Owner> {
    let fate = match key.cause.get() {
        ownership::NONE => return None,
        ownership::FORWARDED => Some(Fate::Forwarded),
        ownership::DROPPED => Some(Fate::Dropped),
        _ => None,
    };
    let process = if key.sender.pid.is_set() { process(&key.sender) } else { Default::default() };
    let cgroup = owners_cgroup(key).map(|id| cgroups.name(id));
    Some(Owner { pid: process.pid, comm: process.comm, cgroup, fate })
}

/// The id of the cgroup that a part's key has for its owner.
pub(crate) fn owners_cgroup(key: &Key) -> Option<u64> {
    Some(key.cgroup.get()).filter(|id| *id != 0 && key.cause.get() != ownership::NONE)
}

/// The inode of the namespace of a part's network device.
pub(crate) fn namespace(key: &Key) -> Option<u64> {
    (key.unit.get() == unit::PACKETS).then(|| key.netns.get())
}

fn device(key: &Key, namespaces: &NetnsNames) -> Option<(Device, WorkUnit)> {
    let named = Device { name: device_name(key), ..Device::default() };
    match key.unit.get() {
        unit::REQUESTS => Some((named, WorkUnit::Requests)),
        unit::PACKETS => {
            let netns = namespace(key).filter(|inode| netns::is_foreign(*inode));
            let netns_name = netns.and_then(|inode| namespaces.name(inode));
            let queue = (key.queue.get() as u32).checked_sub(1);
            let device =
                Device { queue, netns: netns.map(|netns| netns as u32), netns_name, ..named };
            Some((device, WorkUnit::Packets))
        }
        _ => None,
    }
}
