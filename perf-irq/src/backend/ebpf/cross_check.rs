//! Holds our rows against the kernel's own counts, so that a blind spot is never shown as 0.

use std::collections::HashSet;
use std::path::Path;

use super::plan::Plan;
use crate::namespace::{InterruptRow, Interrupts, Softirqs};
use crate::selection::Named;
use crate::{Context, Error, Warning, WarningKind};

/// The counts in /proc at one moment.
pub(super) struct KernelCounts {
    interrupts: Interrupts,
    softirqs: Softirqs,
}

/// What moved in /proc without our seeing it.
#[derive(Default)]
pub(super) struct BlindSpots {
    lines: HashSet<u32>,
    labels: HashSet<String>,
    pub warnings: Vec<Warning>,
}

impl KernelCounts {
    pub fn read() -> Result<Self, Error> {
        let root = Path::new("/");
        Ok(Self { interrupts: Interrupts::read(root)?, softirqs: Softirqs::read(root)? })
    }

    /// `self` must have been read before the rows in `seen` were, and `start` after they were reset.
    pub fn blind_spots<'a>(
        &self,
        start: &Self,
        plan: &Plan,
        seen: impl Iterator<Item = &'a Named>,
    ) -> BlindSpots {
        let (mut lines, mut labels) = (HashSet::new(), HashSet::new());
        for source in seen {
            match source.irq {
                Some(irq) => lines.insert(irq),
                None => labels.insert(source.name.as_str()),
            };
        }
        let on_measured_cpus = |cpus: &[u32], counts: &[u64]| -> u64 {
            let per_cpu = cpus.iter().zip(counts).filter(|(cpu, _)| plan.cpus.contains(**cpu));
            if cpus.len() == counts.len() { per_cpu.map(|(_, count)| count).sum() } else { 0 }
        };
        let mut spots = BlindSpots::default();
        let mut unmeasurable = Vec::new();
        for row in self.interrupts.since(&start.interrupts).rows {
            let fired = on_measured_cpus(&self.interrupts.cpus, &row.counts);
            if fired == 0 || row.overlaps.is_some() {
                continue;
            }
            match row.irq {
                _ if !row.measurable() && plan.selection.is_everything() => {
                    unmeasurable.push(format!("{} ({fired})", row.label))
                }
                Some(irq) if !lines.contains(&irq) && has_selected_action(plan, irq, &row) => {
                    spots.lines.insert(irq);
                    spots.warn(
                        &format!("line {irq}"),
                        fired,
                        "its handler may run in another line's thread, or as an NMI",
                    );
                }
                None if row.measurable()
                    && !labels.contains(&*row.label)
                    && plan.selection.matches(Context::Vector, None, None, &row.label) =>
                {
                    spots.warn(&row.label, fired, "this machine delivers it past the tracepoints");
                    spots.labels.insert(row.label);
                }
                _ => {}
            }
        }
        for row in self.softirqs.since(&start.softirqs).rows {
            let fired = on_measured_cpus(&self.softirqs.cpus, &row.counts);
            // One run on each CPU can still be under way.
            if fired > plan.cpus.len() as u64
                && !labels.contains(&*row.name)
                && plan.selection.matches(Context::Softirq, None, None, &row.name)
            {
                spots.warn(&row.name, fired, "the softirq tracepoints did not fire");
                spots.labels.insert(row.name);
            }
        }
        if !unmeasurable.is_empty() {
            let rows = unmeasurable.join(", ");
            spots.warnings.push(Warning::new(
                WarningKind::NoTracepoint,
                format!("not measurable, and so part of whatever they interrupted: {rows}"),
            ));
        }
        spots
    }
}

fn has_selected_action(plan: &Plan, irq: u32, row: &InterruptRow) -> bool {
    // A line that changed hands has counts that belong to its former handlers.
    let unchanged = plan.interrupts.line(irq).is_some_and(|before| before.actions == row.actions);
    unchanged
        && (0..).zip(&row.actions).any(|(index, name)| {
            plan.selection.matches(Context::Hardirq, Some(irq), Some(index), name)
        })
}

impl BlindSpots {
    fn warn(&mut self, what: &str, fired: u64, why: &str) {
        let message = format!(
            "{what} fired {fired} times by /proc, but no call was seen and so it is not measured: {why}"
        );
        self.warnings.push(
            Warning::new(WarningKind::BlindSpot, message).about(what.trim_start_matches("line ")),
        );
    }

    pub fn hides(&self, source: &Named) -> bool {
        source
            .irq
            .map_or_else(|| self.labels.contains(&source.name), |irq| self.lines.contains(&irq))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::selection::Selectors;

    fn counts(nested: u64, timer: u64, nmis: u64) -> KernelCounts {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("proc")).unwrap();
        let rows = format!(
            "  9: {nested}  pmic  3-edge  button\nNMI: {nmis}  Non-maskable interrupts\nLOC: {timer}  Local timer interrupts\n"
        );
        fs::write(root.path().join("proc/interrupts"), format!("     CPU0\n{rows}")).unwrap();
        KernelCounts {
            interrupts: Interrupts::read(root.path()).unwrap(),
            softirqs: Softirqs::default(),
        }
    }

    #[test]
    fn a_row_that_moved_unseen_is_hidden_and_warned_of() {
        let start = counts(5, 100, 0);
        let selection = Selectors::default().resolve(&start.interrupts).unwrap();
        let plan = Plan {
            selection,
            interrupts: start.interrupts.clone(),
            cpus: "0".parse().unwrap(),
            ..Plan::default()
        };
        let timer = Named { context: Context::Vector, irq: None, action: None, name: "LOC".into() };
        let button = Named {
            context: Context::Hardirq,
            irq: Some(9),
            action: Some(0),
            name: "button".into(),
        };

        let spots = counts(8, 200, 2).blind_spots(&start, &plan, [&timer].into_iter());
        assert!(spots.hides(&button) && !spots.hides(&timer));
        assert!(
            spots.warnings[0].message.starts_with("line 9 fired 3 times")
                && spots.warnings[1].message.ends_with("NMI (2)")
        );
        assert!(
            counts(8, 200, 0)
                .blind_spots(&start, &plan, [&timer, &button].into_iter())
                .warnings
                .is_empty()
        );
    }
}
