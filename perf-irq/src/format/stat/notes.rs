//! The lines under the table.

use crate::runs::Report;
use crate::{Context, CountState, ProbeCost};

use crate::format::{caveat, number};

/// The notes that are the same for every interval are given only if `with_method` is set.
pub fn all(report: &Report, with_method: bool) -> Vec<String> {
    let mut notes: Vec<String> =
        report.findings().iter().map(|text| format!("Finding: {text}")).collect();
    let losses = report.snapshot().caveats().into_iter().filter(|caveat| caveat.kind.is_loss());
    notes.extend(losses.map(|loss| caveat::line(&loss) + "."));
    if with_method || report.end_ns().is_none() {
        notes.extend(method(report));
    }
    notes
}

/// How to read the table.
pub fn method(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let rows = || report.lines().iter().map(|line| line.row());
    let counts = || rows().flat_map(|row| &row.events);
    let events = report.snapshot().events.iter().zip(report.event_keys());
    notes.extend(events.filter(|_| !report.interrupts().is_empty()).filter_map(|(event, key)| {
        Some(format!("{key} counts where {}.", event.filter.as_ref()?))
    }));
    if rows().any(|row| row.is_part()) {
        notes.push("(rest) is what is left of a context around its parts. It has the context's calls; a part counts its own.".into());
    }
    if rows().any(|row| row.context == Context::Nmi) {
        notes.push("An NMI handler's time is also in whatever it interrupted.".into());
    }
    if let Some(probe) = &report.snapshot().probe {
        notes.push(probe_cost(report, probe));
    }
    if report.snapshot().probe.is_some() && !report.interrupts().is_empty() {
        notes.push(
            "The way in and out of an interrupt is in no row; `perf-irq noise` measures it.".into(),
        );
    }
    if rows().any(|row| row.within_noise) || counts().any(|count| count.within_noise) {
        notes.push("~ marks a value too small to tell from the error of the probe's cost.".into());
    }
    if !report.interrupts().is_empty() && counts().any(|count| count.state == CountState::Scaled) {
        notes.push(
            "Counts are scaled up where `ran` says that the counter ran part of the time.".into(),
        );
    }
    notes
}

fn probe_cost(report: &Report, probe: &ProbeCost) -> String {
    let time = format!("{} (+-{})", number::time(probe.time_ns), number::time(probe.noise_ns));
    let events = probe.events.iter().zip(&report.snapshot().events).zip(report.event_keys());
    let events = events.enumerate().filter_map(|(place, ((cost, event), key))| {
        // A clock event's probe cost only repeats the time, so it is left out.
        let cost = cost.filter(|_| event.unit.is_none())?;
        let noise = probe.event_noise.get(place).copied().flatten().filter(|noise| *noise != 0);
        let noise = noise.map(|noise| format!(" (+-{})", number::count(noise))).unwrap_or_default();
        Some(format!(", {}{noise} {key}", number::count(cost)))
    });
    format!(
        "Probe cost: {time}{} inside each call, {}; {} a call in all.",
        events.collect::<String>(),
        if probe.corrected { "taken off" } else { "left in" },
        number::time(probe.pair_ns)
    )
}
