//! Warnings about multiplexing, when there are more hardware events than counters.

use perf_core::EventClass;

use crate::backend::ebpf::cost::calibration::Calibration;
use crate::backend::ebpf::load::counters::{self, Counters};
use crate::backend::ebpf::load::plan::Plan;
use crate::backend::ebpf::rows::period::Period;
use crate::{Row, Warning, WarningKind};

pub(crate) fn warnings(
    plan: &Plan,
    counters: &Counters,
    calibration: &Calibration,
    period: &Period,
    rows: &[Row],
) -> Vec<Warning> {
    let (mut warnings, mut was_rotated) = (Vec::new(), false);
    let is_calibrated = !calibration.least_costs().is_empty();
    for (slot, (place, event)) in counters.read_events().enumerate() {
        let (mut enabled_ns, mut running_ns) = (0u64, 0u64);
        for entry in period.entries.values() {
            let (enabled, running) = entry.totals.times(&plan.settings, slot).unwrap_or_default();
            enabled_ns = enabled_ns.saturating_add(enabled);
            running_ns = running_ns.saturating_add(running);
        }
        was_rotated |= running_ns < enabled_ns;
        let name = event.name();
        if enabled_ns > 0 && running_ns == 0 {
            let message = format!(
                "'{name}' never had a place on the PMU while a context ran; count fewer events, or add :W to its group{}",
                counters::watchdog()
            );
            warnings.push(Warning::new(WarningKind::EventNotCounted, message).about(name));
        }
        let lacks_cost = |cpu| {
            counters.on_cpu(cpu, place).is_some()
                && calibration.costs(cpu).get(1 + slot).is_none_or(Option::is_none)
        };
        if is_calibrated
            && event.class() == EventClass::Hardware
            && plan.cpus.iter().any(lacks_cost)
            && rows.iter().any(|row| row.events[place].raw > Some(0))
        {
            let message = format!(
                "the probe's own cost in '{name}' could not be measured, so it is still in that count"
            );
            warnings.push(Warning::new(WarningKind::ProbeCostUnknown, message).about(name));
        }
    }
    if was_rotated {
        let message = "the events don't all fit the PMU, so the kernel rotates them: that adds a timer \
            interrupt at the tick's rate to each measured CPU, even an idle one, which is in the \
            figures of LOC or arch_timer; count fewer events at once";
        warnings.push(Warning::new(WarningKind::CountersRotated, message));
    }
    warnings
}
