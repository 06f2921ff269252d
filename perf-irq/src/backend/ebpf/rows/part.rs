//! Says which callback, device or chosen function a part's row measures.

use std::fs;
use std::os::unix::fs::MetadataExt;

use perf_ebpf::layout::{Key, Part, link, unit};

use super::names::{OTHER, device_name};
use crate::backend::ebpf::host::symbols::{Symbol, Symbols};
use crate::backend::ebpf::load::plan::Plan;
use crate::model::Source;
use crate::{Callback, Device, LongestPart, Row, Work, WorkUnit};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartId {
    callback: Option<Callback>,
    function: Option<Symbol>,
    is_chosen: bool,
    device: Option<(Device, WorkUnit)>,
    source: Source,
    xdp: bool,
}

impl PartId {
    pub fn new(plan: &Plan, key: &Key, symbols: &Symbols) -> Option<Self> {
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
        let (address, is_chosen) = (key.function.get(), part == Part::Function);
        let function = if is_chosen {
            Some(plan.inside.at(address).cloned().unwrap_or_else(Symbol::unknown))
        } else {
            symbols.get(address).cloned()
        };
        let device = device(key);
        let source = device.as_ref().map(|(device, unit)| source(key, device, *unit));
        let (source, xdp) = (source.unwrap_or_default(), device.is_some() && key.xdp.is_set());
        Some(Self { callback, function, is_chosen, device, source, xdp })
    }

    pub fn function(&self) -> Option<String> {
        self.function.as_ref().map(|function| function.name.clone())
    }

    /// Drops the device's identity, and keeps only whether it is a disk or a network device.
    pub fn forget_device(&mut self) {
        if let Some((device, _)) = &mut self.device {
            *device = Device { name: OTHER.into(), ..Device::default() };
        }
    }

    fn module(&self) -> Option<String> {
        self.function.as_ref()?.module.clone()
    }

    /// Fills in what the row is. Its `work` has yet to be counted.
    pub fn describe(&self, row: &mut Row) {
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
        LongestPart { function: self.function(), module: self.module(), device, time_ns }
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

fn device(key: &Key) -> Option<(Device, WorkUnit)> {
    let named = Device { name: device_name(key), ..Device::default() };
    match key.unit.get() {
        unit::REQUESTS => Some((named, WorkUnit::Requests)),
        unit::PACKETS => {
            let ours = fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino());
            let netns = Some(key.netns.get()).filter(|netns| ![0, ours].contains(netns));
            let queue = (key.queue.get() as u32).checked_sub(1);
            let device = Device { queue, netns: netns.map(|netns| netns as u32), ..named };
            Some((device, WorkUnit::Packets))
        }
        _ => None,
    }
}
