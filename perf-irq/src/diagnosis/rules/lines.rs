//! Lines that are switched off, unclaimed or crowded.

use super::{NEEDS_LINES, Outcome, unless_partial};
use crate::Context;
use crate::diagnosis::evidence::{Line, sum};
use crate::diagnosis::facts::{Facts, percent, ranked, ratio, some_of, time_of};
use crate::diagnosis::finding::{Finding, FindingKind, Severity};
use crate::format::number::count;
use crate::namespace::QueueName;

/// The kernel judges a line after each so many interrupts, and stops it if nearly none was claimed.
const KERNELS_WINDOW: u64 = 100_000;
const CROWD: usize = 8;
const SMALL_CROWD: usize = 4;

pub(super) fn disabled(facts: &Facts) -> Outcome {
    let found = facts.lines.iter().filter_map(|line| {
        let total = line.since_boot.filter(|_| line.is_devices())?;
        let is_still = facts.span.since_boot || line.counts.total() == 0;
        let stands_there = stands_at_a_window(line, total);
        if !is_still || !(stands_there || line.is_logged_off) {
            return None;
        }
        let summary = format!(
            "The kernel has disabled line {} ({}): nobody claimed its interrupts.",
            line.irq,
            line.name()
        );
        let finding = Finding::new(FindingKind::LineDisabled, Severity::Problem, summary)
            .about(Some(line.irq), line.name())
            .cost("Its devices are only polled, ten times a second, so they are slow or dead.")
            .shown_by(
                line.is_logged_off
                    .then(|| format!("The kernel's log has \"Disabling IRQ #{}\".", line.irq)),
            )
            .shown_by(stands_there.then(|| {
                format!(
                    "Its count stands at {}, which is where the kernel gives up on a line.",
                    count(total)
                )
            }))
            .fix(format!("{} The line stays off until its driver is loaded again.", cure(line)));
        Some(Finding { more: Some("dmesg | grep -A30 'nobody cared'".into()), ..finding })
    });
    unless_partial(
        found.collect(),
        facts.lines.iter().any(|it| it.since_boot.is_some()),
        if facts.lines.is_empty() { NEEDS_LINES } else { "needs counts since boot" },
    )
}

fn stands_at_a_window(line: &Line, total: u64) -> bool {
    // Among thousands of queues, one would stand there by chance.
    let is_queue =
        line.handlers.iter().all(|name| QueueName::of(name).is_some_and(|it| it.is_certain()));
    let windows = match line.is_message_signalled() {
        true if is_queue => 0,
        true => 1,
        false => 20,
    };
    (1..=windows).contains(&(total / KERNELS_WINDOW))
        && total % KERNELS_WINDOW <= 2
        && line.spurious.is_none_or(|it| it.last_ms > 0 || it.unhandled > 0)
}

/// What stops a line that its device does not release.
pub(super) fn cure(line: &Line) -> String {
    let has = |part: &str| line.handlers.iter().any(|name| name.contains(part));
    if has("tpm") {
        "Boot with tpm_tis.interrupts=0, so that the TPM is polled.".into()
    } else if has("i801_smbus") && line.handlers.len() == 1 {
        "Boot with i2c_i801.disable_features=0x10, so that the SMBus is polled.".into()
    } else {
        format!(
            "A device on this line has no driver, or its driver or trigger type is wrong: `lspci -v` shows \
             those on IRQ {}. Update the driver and the firmware, or unbind the device.",
            line.irq
        )
    }
}

/// How often the line fired and how often no handler claimed it, if the probes saw all of them.
fn declined(facts: &Facts, line: &Line) -> Option<(u64, u64)> {
    let rows =
        facts.rows_of(line.irq).iter().filter(|it| it.context == Context::Hardirq && !it.is_part());
    let calls = ranked(rows.clone().map(|row| (row.action, row.calls.unwrap_or(0))));
    // On a shared line it is normal for a handler to decline, so all of them must have.
    let fired = calls.first().filter(|_| calls.len() >= line.handlers.len())?.1;
    let handled: Vec<_> = rows.map(|row| row.handled).collect::<Option<_>>()?;
    Some((fired, fired.saturating_sub(sum(handled))))
}

/// The finding, if the evidence shows one for this line.
pub(super) fn unclaimed_on(facts: &Facts, line: &Line) -> Option<Finding> {
    let probed = declined(facts, line);
    let by_kernel = line.spurious.filter(|it| !it.is_stale && it.unhandled >= 1000);
    let (fired, unclaimed) =
        probed.or(by_kernel.map(|it| (it.count.max(it.unhandled), it.unhandled)))?;
    let share = ratio(unclaimed, fired);
    // A driver that polls often finds its queue drained by the time of the interrupt.
    let has_io =
        facts.device_of(line.irq).and_then(|it| facts.io_of(it)).is_some_and(|io| io >= fired / 10);
    let polls = has_io
        || line.is_message_signalled()
            && line.handlers.iter().any(|it| QueueName::of(it).is_some());
    let is_busy = facts.is_busy(line.counts.total(), 50, 1000) && unclaimed >= 100;
    if !is_busy || share < if polls { 0.99 } else { 0.5 } {
        return None;
    }
    let is_problem = !has_io && (share >= 0.9 || facts.is_busy(unclaimed, 1000, 10_000));
    let summary = format!(
        "No handler claimed {} interrupts on line {} ({}), {} of all.",
        count(unclaimed),
        line.irq,
        line.name(),
        percent(share)
    );
    let finding = Finding::new(FindingKind::Unclaimed, Severity::problem_if(is_problem), summary)
        .about(Some(line.irq), line.name())
        .cost(
            "Each is wasted, and the kernel disables the line once 99,900 of 100,000 go unclaimed.",
        )
        .shown_by(format!("The line fired {}.", facts.often(line.counts.total())))
        .shown_by(
            probed
                .is_none()
                .then(|| format!("The count is that of /proc/irq/{}/spurious.", line.irq)),
        )
        .fix(cure(line))
        .more(format_args!("stat --irq={} sleep 5", line.irq));
    Some(finding.weight(unclaimed))
}

pub(super) fn unclaimed(facts: &Facts) -> Outcome {
    let found = facts
        .lines
        .iter()
        .filter(|line| line.is_devices())
        .filter_map(|line| unclaimed_on(facts, line));
    let is_known = !facts.rows.is_empty() || facts.lines.iter().any(|line| line.spurious.is_some());
    unless_partial(found.collect(), is_known, "needs proc/irq, or probes")
}

pub(super) fn crowded_on(facts: &Facts, line: &Line) -> Option<Finding> {
    let (handlers, total) = (line.handlers.len(), line.counts.total());
    if handlers < SMALL_CROWD {
        return None;
    }
    let own = facts.rows_of(line.irq).iter().copied().filter(|row| row.irq.is_some());
    let in_vain = time_of(own.filter(|row| row.handled == Some(0)));
    let severity = Severity::of(
        handlers >= CROWD && facts.is_busy(total, 1000, 10_000) || facts.takes(in_vain, 0.05),
        if handlers >= CROWD {
            facts.is_busy(total, 50, 1000)
        } else {
            facts.is_busy(total, 1000, 1_000_000)
        },
    )?;
    let is_off = |line: &String| {
        line.split_whitespace().any(|it| it.starts_with("pci=") && it.contains("nomsi"))
    };
    let fix = if facts.settings.command_line.as_ref().is_some_and(is_off) {
        "Take pci=nomsi off the kernel's command line, so that each device gets lines of its own."
    } else if facts.lines.iter().any(Line::is_message_signalled) {
        "Give these devices lines of their own: switch MSI on in their drivers or the hypervisor, or use another slot."
    } else {
        "No line here uses MSI, which gives each device lines of its own. Use a kernel with CONFIG_PCI_MSI, without pci=nomsi."
    };
    let summary = format!(
        "{handlers} handlers share line {}, and each of its interrupts runs them all.",
        line.irq
    );
    let finding = Finding::new(FindingKind::CrowdedLine, severity, summary)
        .about(Some(line.irq), line.name())
        .cost(match in_vain {
            0 => "Every device pays for asking all the others, and they all share one CPU.".into(),
            ns => format!(
                "Handlers that had nothing to do took {} of a CPU.",
                percent(facts.share(ns))
            ),
        })
        .shown_by(format!("It fired {}.", facts.often(total)))
        .shown_by(format!("On it are {}.", some_of(line.handlers.iter().cloned(), 6)))
        .fix(fix)
        .more(format_args!("stat --irq={} sleep 5", line.irq));
    Some(finding.weight(total))
}

pub(super) fn crowded(facts: &Facts) -> Outcome {
    let found = facts.lines.iter().filter_map(|line| crowded_on(facts, line));
    unless_partial(found.collect(), !facts.lines.is_empty(), NEEDS_LINES)
}
