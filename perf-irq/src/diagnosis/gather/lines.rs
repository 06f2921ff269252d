//! The lines, their devices, and each CPU's own interrupts.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use super::{Depth, Files, Reading};
use crate::diagnosis::evidence::{Device, Line, PerCpu, Spurious, Vectors, is_ipi, is_timer};
use crate::namespace::{InterruptRow, Interrupts, owner};

/// A line with fewer interrupts is of no interest to any rule that needs its files.
const FEW: u64 = 100;

fn per_cpu(all: &Interrupts, row: &InterruptRow) -> PerCpu {
    all.cpus.iter().copied().zip(row.counts.iter().copied()).collect()
}

pub(super) fn of(moved: &Interrupts) -> Vec<Line> {
    let line = |row: &InterruptRow| {
        Some(Line {
            irq: row.irq.filter(|_| !row.actions.is_empty())?,
            handlers: row.actions.clone(),
            chip: row.description.clone(),
            counts: per_cpu(moved, row),
            is_managed: row.description.contains("MSI")
                && row.actions.iter().all(|it| is_managed_by_name(it)),
            ..Line::default()
        })
    };
    moved.rows.iter().filter_map(line).collect()
}

/// Only newer kernels say which lines they manage. These drivers' queues have long been.
fn is_managed_by_name(handler: &str) -> bool {
    handler.starts_with("nvme") && !handler.ends_with("q0")
        || handler.starts_with("virtio") && handler.contains("-req")
}

pub(super) fn devices(moved: &Interrupts, lines: &[Line]) -> Vec<Device> {
    // A quiet machine is spared the walk through sysfs.
    if lines.iter().all(|line| line.counts.total() == 0) {
        return Vec::new();
    }
    // The count of a shared line is also another device's.
    let own: BTreeSet<_> =
        lines.iter().filter(|line| line.handlers.len() == 1).map(|it| it.irq).collect();
    let devices = moved.devices().into_iter().map(|device| {
        let named_after = device.handlers.iter().map(|handler| owner(&handler.name));
        let names = match device.names.is_empty() {
            true => BTreeSet::from_iter(device.all_names().chain(named_after)),
            false => device.names.iter().map(String::as_str).collect(),
        };
        Device {
            label: device.label(),
            names: names.into_iter().map(String::from).collect(),
            lines: BTreeSet::from_iter(device.handlers.iter().filter_map(|it| it.irq))
                .into_iter()
                .collect(),
            queues: device
                .queues()
                .iter()
                .filter_map(|it| it.irq)
                .filter(|irq| own.contains(irq))
                .collect(),
            queue_count: device.queue_count(),
        }
    });
    devices.collect()
}

pub(super) fn vectors(moved: &Interrupts, lines: &[Line]) -> Vectors {
    let gather = |is_row: &dyn Fn(&InterruptRow) -> bool, is_handler: fn(&str) -> bool| {
        let rows = moved
            .rows
            .iter()
            .filter(|row| row.irq.is_none() && row.overlaps.is_none() && is_row(row));
        let lines = lines.iter().filter(|line| line.handlers.iter().all(|name| is_handler(name)));
        let all: Vec<_> =
            rows.map(|row| per_cpu(moved, row)).chain(lines.map(|it| it.counts.clone())).collect();
        (!all.is_empty()).then(|| all.iter().flat_map(PerCpu::iter).collect::<PerCpu>())
    };
    let is_call = |row: &InterruptRow| {
        ["RES", "CAL", "DBL"].contains(&&*row.label)
            || row.label.starts_with("IPI")
                && ["Resched", "call"].iter().any(|it| row.description.contains(it))
    };
    let tlb_row = moved.rows.iter().find(|row| row.label == "TLB");
    let tlb = tlb_row.map(|row| per_cpu(moved, row));
    let within = tlb.as_ref().filter(|_| tlb_row.is_some_and(|row| row.overlaps.is_some()));
    let without_tlb = |ipis: PerCpu| {
        ipis.iter()
            .map(|(cpu, count)| (cpu, count.saturating_sub(within.map_or(0, |it| it.on(cpu)))))
            .collect()
    };
    Vectors {
        timer: gather(&|row| ["LOC", "HVS"].contains(&&*row.label), is_timer),
        ipis: gather(&is_call, is_ipi).map(without_tlb),
        is_hyper_v: moved.rows.iter().any(|row| row.label == "HVS" && row.total() > 0),
        tlb,
    }
}

/// Whether more counts are lower in `later` than are higher. A few may have wrapped.
pub(super) fn have_fallen(earlier: &Interrupts, later: &Interrupts) -> bool {
    let before: HashMap<_, _> = earlier.rows.iter().map(|row| (&row.label, row.total())).collect();
    let changes =
        later.rows.iter().filter_map(|row| Some(row.total().cmp(before.get(&row.label)?) as i64));
    changes.sum::<i64>() < 0
}

pub(super) fn spurious(files: &Files, interrupts: &Interrupts) -> Vec<(u32, Spurious)> {
    let read = |irq| {
        let text = files.text(format!("proc/irq/{irq}/spurious"))?;
        let field = |name| super::counters::field(&text, name);
        let (count, unhandled, last_ms) =
            (field("count")?, field("unhandled")?, field("last_unhandled")?);
        Some((irq, Spurious { count, unhandled, last_ms, is_stale: false }))
    };
    interrupts
        .rows
        .iter()
        .filter(|row| row.total() >= FEW)
        .filter_map(|row| read(row.irq?))
        .collect()
}

/// Adds what /proc/irq and the kernel's log say of each line.
pub(super) fn describe(
    files: &Files,
    lines: &mut [Line],
    now: &Reading,
    earlier: Option<&Reading>,
) {
    let totals: HashMap<_, _> =
        now.interrupts.rows.iter().filter_map(|row| Some((row.irq?, row.total()))).collect();
    let spurious: HashMap<_, _> = now.spurious.iter().copied().collect();
    let before: HashMap<_, _> = earlier.iter().flat_map(|it| it.spurious.iter().copied()).collect();
    let logged_off =
        if now.depth == Depth::Whole { disabled_in(&kernel_log(files)) } else { BTreeSet::new() };
    // A copy may have made every file read-only.
    let is_writable =
        |file: String| fs::metadata(files.path(file)).ok().map(|it| it.mode() & 0o200 != 0);
    let modes_tell = is_writable("proc/irq/default_smp_affinity".into()) == Some(true);
    for line in lines {
        let file = |name: &str| format!("proc/irq/{}/{name}", line.irq);
        line.since_boot = totals.get(&line.irq).copied();
        // A driver that has asked for the line again starts its count afresh.
        line.is_logged_off =
            logged_off.contains(&line.irq) && line.since_boot.is_some_and(|it| it >= 99_900);
        line.spurious = spurious.get(&line.irq).map(|now| {
            let is_stale = before
                .get(&line.irq)
                .is_some_and(|it| (it.last_ms, it.unhandled) == (now.last_ms, now.unhandled));
            Spurious { is_stale, ..*now }
        });
        if now.depth == Depth::Whole || line.counts.total() >= FEW {
            let list =
                |name| files.value(file(name)).filter(|cpus: &crate::CpuSet| !cpus.is_empty());
            line.cpus = list("effective_affinity_list")
                .or_else(|| list("smp_affinity_list"))
                .unwrap_or_default();
            line.node = files.value(file("node"));
            line.is_managed |= modes_tell && is_writable(file("smp_affinity")) == Some(false);
        }
    }
}

fn kernel_log(files: &Files) -> String {
    if !files.is_host() {
        let places = ["sos_commands/kernel/dmesg", "dmesg", "var/log/dmesg"];
        return places.iter().find_map(|place| files.text(place)).unwrap_or_default();
    }
    let log = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg");
    let (Ok(mut log), mut text, mut record) = (log, String::new(), [0; 8192]) else {
        return String::new();
    };
    loop {
        match log.read(&mut record) {
            Ok(length @ 1..) => {
                let record = String::from_utf8_lossy(&record[..length]);
                // Levels from 8 up are those of programs, which can write anything there.
                if record.split(',').next().is_some_and(|level| level.len() == 1 && level < "8") {
                    text.push_str(&record);
                }
            }
            // Records were overwritten while we read.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            _ => return text,
        }
    }
}

fn disabled_in(log: &str) -> BTreeSet<u32> {
    let irq = |line: &str| line.split_once("Disabling IRQ #")?.1.trim().parse().ok();
    log.lines().filter_map(irq).collect()
}
