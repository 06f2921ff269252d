//! Lines that cost much, with no I/O to match.

use super::lines::{crowded_on, cure, unclaimed_on};
use super::{Outcome, slow, unless_partial};
use crate::diagnosis::evidence::{Line, sum};
use crate::diagnosis::facts::{Facts, name_of, percent, ranked, ratio, some_of, time_of};
use crate::diagnosis::finding::{Finding, FindingKind, Severity};
use crate::namespace::QueueName;
use crate::{Context, Row};

/// Parts of the names of handlers that report events, and so have no reason to fire often.
const SELDOM: [&str; 14] = [
    "acpi", "smbus", "tpm", "pme", "aerdrv", "pciehp", "int3515", "int34", "intc10", "pinctrl",
    "thermal", "tps6598", "ucsi", "dmar",
];
/// Parts of the names of handlers that move data, of which the kernel may keep no count.
const CARRIERS: [&str; 35] = [
    "virtio", "vfio", "eth", "enp", "ens", "eno", "wlan", "iwl", "ath1", "ath9", "mt7", "mlx",
    "nvme", "ahci", "ata_", "sas", "mmc", "hci", "dwc", "nvidia", "amdgpu", "i915", "raid", "scsi",
    "smartpqi", "hpsa", "mpi3", "qla", "lpfc", "blkif", "ufs", "bnxt", "hfi1", "rtw", "xen",
];

fn is_named(line: &Line, parts: &[&str]) -> bool {
    let names = line.handlers.iter().map(|name| name.to_ascii_lowercase());
    names.into_iter().any(|name| parts.iter().any(|part| name.contains(part)))
}

pub(super) fn storm(facts: &Facts) -> Outcome {
    let acpi = facts.lines.iter().find(|line| line.handlers.iter().any(|name| name == "acpi"));
    let mut found = Vec::from_iter(gpe(facts, acpi));
    let named = acpi.map(|line| line.irq).filter(|_| !found.is_empty());
    let others = facts.lines.iter().filter(|line| line.is_devices() && Some(line.irq) != named);
    found.extend(others.filter_map(|line| of_line(facts, line)));
    unless_partial(found, facts.rate(0).is_some(), facts.lacks_rates())
}

/// The timer interrupts of the busiest CPU, which stand in for the time that a capture does not give.
fn ticks(facts: &Facts) -> Option<u64> {
    Some(facts.vectors.timer.as_ref()?.busiest()?.1)
}

fn of_line(facts: &Facts, line: &Line) -> Option<Finding> {
    let (total, rows) = (line.counts.total(), facts.rows_of(line.irq));
    if !facts.is_busy(total, 50, 1_000_000) {
        return None;
    }
    let io = facts.device_of(line.irq).and_then(|device| facts.io_of(device));
    let is_carrier = is_named(line, &CARRIERS)
        || line.handlers.iter().any(|name| QueueName::of(name).is_some_and(|it| it.is_certain()));
    // A USB controller has other devices beside its disks, and XDP drops packets uncounted.
    let has_io = match io {
        Some(io) => {
            io >= total / 100
                || is_named(line, &["hci", "dwc"])
                || rows.iter().any(|it| it.work.is_some_and(|it| it.xdp))
        }
        None => is_carrier,
    };
    if has_io {
        return None;
    }
    let (time_ns, is_seldom) = (time_of(rows.iter().copied()), is_named(line, &SELDOM));
    let severity = if facts.rate(total).is_some() {
        let is_fast = |rate| facts.is_busy(total, rate, 0);
        Severity::of(
            facts.takes(time_ns, 0.1)
                || is_fast(if is_seldom {
                    1000
                } else if io.is_some() {
                    10_000
                } else {
                    20_000
                }),
            facts.takes(time_ns, 0.03) || is_fast(if is_seldom { 200 } else { 10_000 }),
        )
    } else {
        let is_most = ratio(total, facts.device_counts.total()) >= 0.5;
        let outruns = |times: u64| ticks(facts).is_none_or(|ticks| total / times >= ticks);
        Severity::of(
            is_most
                && if is_seldom {
                    outruns(1)
                } else {
                    ticks(facts).is_some() && total >= 10_000_000 && outruns(20)
                },
            is_most && outruns(2) && ticks(facts).is_some(),
        )
    }?;
    // These name the cause more exactly.
    let others = [unclaimed_on(facts, line), crowded_on(facts, line)];
    if others.iter().flatten().any(|other| other.severity <= severity)
        || slow::explains(facts, rows)
    {
        return None;
    }
    // A busy controller whose driver we don't know looks the same, unless its I/O is counted.
    let may_be_at_work =
        io.is_none() && !is_seldom && facts.rate(total).is_some() && !facts.takes(time_ns, 0.1);
    let (severity, doubt) = match may_be_at_work {
        true => (Severity::Notice, "and its I/O is not known"),
        false => (severity, "with no I/O to match"),
    };
    let summary =
        format!("Line {} ({}) fired {}, {doubt}.", line.irq, line.name(), facts.often(total));
    let finding = Finding::new(FindingKind::Storm, severity, summary)
        .about(Some(line.irq), line.name())
        .on_cpu(line.counts.busiest().map(|(cpu, _)| cpu))
        .cost(cost(facts, rows))
        .shown_by(breakdown(facts, rows))
        .shown_by(format!("That is {} of all devices' interrupts.", percent(ratio(total, facts.device_counts.total()))))
        .shown_by(io.map(|io| format!("Its device moved {io} packets or requests.")))
        .fix(match is_named(line, &["acpi", "tpm", "i801"]) {
            true if is_named(line, &["acpi"]) => "`grep . /sys/firmware/acpi/interrupts/*` shows which event it is. Update the firmware, or mask that event with acpi_mask_gpe=.".into(),
            true => cure(line),
            false => format!(
                "If the device should be idle, its driver does not silence it or its trigger type ({}) is wrong: \
                 update the driver and the firmware, or unbind it. If it is at work, have it coalesce its interrupts.",
                line.chip.split_whitespace().last().unwrap_or("edge or level")
            ),
        })
        .more(more(line.irq));
    Some(finding.weight(time_ns.max(total)))
}

fn more(irq: u32) -> String {
    format!("stat --irq={irq} --softirq=all --workqueue=all --by cause sleep 5")
}

fn cost(facts: &Facts, rows: &[&Row]) -> String {
    match time_of(rows.iter().copied()) {
        0 => "CPU time, often in a kworker, and the power of a CPU that can't sleep.".into(),
        ns => format!("{} of a CPU, with all that it sets off.", percent(facts.share(ns))),
    }
}

fn breakdown(facts: &Facts, rows: &[&Row]) -> Option<String> {
    let place = |row: &Row| match row.context {
        Context::Hardirq => "the handler".to_owned(),
        Context::Thread => "its thread".to_owned(),
        Context::Work => format!("the work item {}", name_of(row)),
        _ => name_of(row).to_owned(),
    };
    let places = ranked(rows.iter().map(|row| (place(row), row.time_ns.unwrap_or(0))));
    let parts =
        places.iter().map(|(place, ns)| format!("{} in {place}", percent(facts.share(*ns))));
    (!places.is_empty()).then(|| format!("It spent {}.", some_of(parts, 3)))
}

/// ACPI's line serves many events, and each costs far more in a kworker than in the handler.
fn gpe(facts: &Facts, line: Option<&Line>) -> Option<Finding> {
    let (&number, &count) = facts.counters.gpes.iter().max_by_key(|(_, count)| **count)?;
    let rows = line.map_or(&[][..], |line| facts.rows_of(line.irq));
    let time_ns = time_of(rows.iter().copied());
    let severity = if facts.rate(count).is_some() {
        let is_costly = facts.takes(time_ns, 0.05);
        let is_fast = |rate| facts.is_busy(count, rate, 0);
        Severity::of(
            is_fast(10) && is_costly || is_fast(if rows.is_empty() { 100 } else { 1000 }),
            is_fast(50),
        )
    } else if let Some(uptime_ns) = facts.span.ns {
        let mean = ratio(count, uptime_ns) * 1e9;
        Severity::of(mean >= 100.0 && count >= 10_000, mean >= 30.0 && count >= 10_000)
    } else {
        let outruns = |part: u64| ticks(facts).map(|ticks| count >= ticks / part);
        Severity::of(
            count >= 1_000_000 && outruns(4) != Some(false)
                || count >= 100_000 && outruns(1) == Some(true),
            count >= 100_000 && outruns(10) != Some(false),
        )
    }?;
    let summary = format!("ACPI's event GPE 0x{number:02X} fired {}.", facts.often(count));
    let all = sum(facts.counters.gpes.values().copied());
    let finding = Finding::new(FindingKind::Storm, severity, summary)
        .about(line.map(|line| line.irq), "acpi")
        .cost(cost(facts, rows))
        .shown_by(format!("That is {} of all events in /sys/firmware/acpi/interrupts.", percent(ratio(count, all))))
        .shown_by(breakdown(facts, rows))
        .fix(format!(
            "Update the firmware. Until then, write `mask` to /sys/firmware/acpi/interrupts/gpe{number:02X}, or boot \
             with acpi_mask_gpe=0x{number:02X}. Check the lid, the battery and hotplug afterwards: the event may be theirs."
        ));
    let finding = finding.weight(u64::MAX);
    Some(match line {
        Some(line) => finding.more(more(line.irq)),
        None => finding,
    })
}
