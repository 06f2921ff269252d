//! Finds the handlers of the devices that have rows. A handler that only raises a softirq, or wakes
//! a poll thread, has no part for its device, yet belongs to the cost of a packet or a request.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::model::Source;
use crate::{Context, Row, WorkUnit};

pub(crate) fn mark_handlers(rows: &mut [Row]) {
    let of_hardware = rows.iter().filter_map(|row| {
        let (device, work) = (row.device.as_ref()?, row.work?);
        (work.source == Source::Hardware).then(|| (device.name.clone(), device.netns, work.unit))
    });
    for (name, netns, unit) in BTreeSet::from_iter(of_hardware) {
        let mut owner = Owner { names: vec![name.clone()], lines: Vec::new() };
        if netns.is_none() {
            let class = if unit == WorkUnit::Packets { "net" } else { "block" };
            owner.read(&Path::new("/sys/class").join(class).join(name).join("device"));
        }
        for row in rows.iter_mut().filter(|row| owner.has(row)) {
            row.serves = Some(unit);
            row.cores.iter_mut().for_each(|share| share.serves = Some(unit));
        }
    }
}

struct Owner {
    /// Its own name, and those of the devices that it sits on, such as `virtio1`.
    names: Vec<String>,
    lines: Vec<u32>,
}

impl Owner {
    /// Goes up from a device in sysfs to the first that has interrupts.
    fn read(&mut self, device: &Path) {
        let Ok(device) = fs::canonicalize(device) else { return };
        for dir in device.ancestors().take_while(|dir| dir.join("uevent").exists()) {
            self.names.extend(dir.file_name().map(|name| name.to_string_lossy().into_owned()));
            let vectors = fs::read_dir(dir.join("msi_irqs")).into_iter().flatten().flatten();
            self.lines
                .extend(vectors.filter_map(|it| it.file_name().to_str()?.parse::<u32>().ok()));
            if let Ok(line) = fs::read_to_string(dir.join("irq")) {
                if self.lines.is_empty() {
                    self.lines.extend(line.trim().parse::<u32>().ok().filter(|line| *line != 0));
                }
                return;
            }
        }
    }

    fn has(&self, row: &Row) -> bool {
        let is_named = |name: &String| {
            let rest = row.name.as_deref().and_then(|handler| handler.strip_prefix(name));
            rest.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        matches!(row.context, Context::Hardirq | Context::Thread)
            && (row.irq.is_some_and(|irq| self.lines.contains(&irq))
                || self.names.iter().any(is_named))
    }
}
