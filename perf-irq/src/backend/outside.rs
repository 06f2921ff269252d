//! Counts outside interrupts: an ordinary perf count, less what the interrupt contexts used.

use std::collections::BTreeMap;

use perf_core::internal::Target;

use super::{Engine, Request, Running, Scope, Span, ebpf, unbound};
use crate::selection::Selector;
use crate::{Context, Count, CountState, Error, Row, Snapshot, Split, Warning, WarningKind};

struct Outside {
    everything: Running,
    inside: Running,
    /// Whole CPUs are counted, so their time is the wall time.
    whole_cpus: bool,
    /// For each event, whether it is a tool event such as `duration_time`. Nothing is subtracted
    /// from those.
    from_tool: Vec<bool>,
    /// The interrupts that ran while the plain counters were read at the last interval boundary.
    boundary: Vec<Row>,
}

pub(super) fn start(request: &Request) -> Result<Running, Error> {
    let mut inside = Request { scope: Scope::Contexts, ..request.clone() };
    if let Target::Workload(pid) = request.target() {
        (inside.pids, inside.from_exec) = (vec![pid], true);
    }
    let whole_cpus = request.target() == Target::Cpus;
    if !whole_cpus {
        // Leave interrupt threads out: `perf_event_task_sched_out` already stops a task's counters
        // while one runs.
        inside.selectors = Selector::new().hardirq("all").softirq("all");
    }
    if request.cgroups.len() > 1 {
        return Err(Error::usage("counting outside interrupts takes one cgroup at a time"));
    }
    inside.splits.retain(|split| *split == Split::Cpu);
    let inside = ebpf::start(&inside, ebpf::Purpose::Subtraction)?;
    let everything = unbound::start(&Request { scope: Scope::Unbound, ..request.clone() })?;
    let from_tool = request.events.events().map(|event| event.tool().is_some()).collect();
    let mut outside = Outside { everything, inside, whole_cpus, from_tool, boundary: Vec::new() };
    outside.reset()?;
    Ok(Running::new(outside))
}

impl Engine for Outside {
    fn read(&mut self, span: Span) -> Result<Snapshot, Error> {
        // The plain counters and the interrupts can't be read at the same moment, so the interrupts
        // are read both before and after. One that runs between those two reads is subtracted from
        // both intervals, so the result can be slightly low but never high.
        let before = (span == Span::Interval).then(|| self.inside.lock().read(span)).transpose()?;
        let everything = self.everything.lock().read(span)?;
        let mut snapshot = self.inside.lock().read(span)?;
        if let Some(before) = before {
            let last_boundary = std::mem::replace(&mut self.boundary, snapshot.rows.clone());
            snapshot.rows.extend(last_boundary.into_iter().chain(before.rows));
            snapshot.dropped = snapshot.dropped.combine(before.dropped, u64::saturating_add);
        }
        snapshot.warn_all(everything.warnings.clone());
        let mut rows = everything.rows;
        let mut by_cpu = BTreeMap::<_, Vec<_>>::new();
        snapshot.rows.iter().for_each(|row| by_cpu.entry(row.cpu).or_default().push(row));
        for row in &mut rows {
            let inside = Row::total(by_cpu.remove(&row.cpu).unwrap_or_default());
            row.context = Context::Outside;
            if self.whole_cpus {
                let cpus = if row.cpu.is_some() { 1 } else { snapshot.cpus.len() as u64 };
                let rest = |taken: Option<u64>| {
                    (everything.elapsed_ns * cpus).saturating_sub(taken.unwrap_or(0))
                };
                row.time_ns = Some(rest(inside.as_ref().and_then(|inside| inside.time_ns)));
                row.raw_time_ns = Some(rest(inside.as_ref().and_then(|inside| inside.raw_time_ns)));
            }
            take_from_shares(&mut row.cores, inside.as_ref());
            let taken = inside.iter().flat_map(|inside| &inside.events);
            for ((count, taken), from_tool) in row.events.iter_mut().zip(taken).zip(&self.from_tool)
            {
                if !from_tool {
                    *count = less(count, taken);
                }
            }
        }
        if self.everything.lock().misses_a_cpu() {
            // The plain count lacks that CPU, so its interrupts can't be subtracted.
            for row in &mut rows {
                (row.time_ns, row.raw_time_ns) = (None, None);
                row.cores.clear();
                row.events.fill(Count::missing(CountState::NotCounted));
            }
            let message = "counting outside interrupts does not survive CPU hotplug: run it again";
            snapshot.warn(Warning::new(WarningKind::BackendLimit, message).about("hotplug"));
        }
        Ok(Snapshot {
            rows,
            elapsed_ns: everything.elapsed_ns,
            events: everything.events,
            ..snapshot
        })
    }

    fn reset(&mut self) -> Result<(), Error> {
        self.boundary.clear();
        self.inside.lock().reset()?;
        self.everything.lock().reset()
    }

    fn drop_privileges(&mut self) -> Result<(), Error> {
        self.inside.drop_privileges()
    }
}

/// Takes from each kind of core's share the interrupts that ran on that kind.
fn take_from_shares(shares: &mut [Row], inside: Option<&Row>) {
    let count = shares.first().map_or(0, |share| share.events.len());
    let of_cores =
        Vec::from_iter((0..count).filter(|event| shares.iter().any(|it| !it.lacks(*event))));
    for share in shares {
        share.context = Context::Outside;
        let is_alike = |it: &&Row| of_cores.iter().all(|at| it.lacks(*at) == share.lacks(*at));
        let Some(taken) = inside.into_iter().flat_map(Row::shares).find(is_alike) else { continue };
        for (count, taken) in share.events.iter_mut().zip(&taken.events) {
            *count = less(count, taken);
        }
    }
}

fn less(all: &Count, taken: &Count) -> Count {
    let (Some(value), Some(taken_value)) = (all.value, taken.value) else {
        return Count::missing(if all.value.is_none() {
            all.state
        } else {
            CountState::NotCounted
        });
    };
    let exact = all.state == CountState::Counted && taken.state == CountState::Counted;
    Count {
        state: if exact { CountState::Counted } else { CountState::Scaled },
        value: Some(value.saturating_sub(taken_value)),
        raw: all.raw.zip(taken.raw).map(|(all, taken)| all.saturating_sub(taken)),
        coverage: all.coverage.zip(taken.coverage).map(|(all, taken)| all.min(taken)),
        running_ns: all.running_ns,
        within_noise: taken_value > 0 && taken_value >= value.saturating_sub(taken_value / 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One row with one count, and whether a CPU is missing from it.
    struct Fixed(u64, bool);

    impl Engine for Fixed {
        fn read(&mut self, _: Span) -> Result<Snapshot, Error> {
            let row = Row {
                time_ns: Some(self.0),
                events: vec![Count::covering(self.0, 1.0)],
                ..Row::default()
            };
            Ok(Snapshot {
                elapsed_ns: 500,
                cpus: vec![0, 1],
                rows: vec![row],
                ..Snapshot::default()
            })
        }

        fn reset(&mut self) -> Result<(), Error> {
            Ok(())
        }

        fn misses_a_cpu(&self) -> bool {
            self.1
        }
    }

    fn outside(misses_a_cpu: bool) -> (Option<u64>, Option<u64>) {
        let (everything, inside) =
            (Running::new(Fixed(900, misses_a_cpu)), Running::new(Fixed(200, false)));
        let mut outside = Outside {
            everything,
            inside,
            whole_cpus: true,
            from_tool: vec![false],
            boundary: Vec::new(),
        };
        let row = outside.read(Span::Total).unwrap().rows.remove(0);
        (row.time_ns, row.events[0].value)
    }

    #[test]
    fn each_kind_of_core_loses_its_own_interrupts() {
        let row = |counts: [Option<u64>; 2]| {
            let missing = Count::missing(CountState::NotSupported);
            let events = counts.map(|it| it.map_or(missing.clone(), |it| Count::covering(it, 1.0)));
            Row { events: events.into(), ..Row::default() }
        };
        let mut shares = [row([Some(100), Some(50)]), row([Some(900), None])];
        let inside = Row::total(&[row([Some(300), None]), row([Some(10), Some(5)])]);
        take_from_shares(&mut shares, inside.as_ref());
        let values = shares.map(|share| [0, 1].map(|event| share.events[event].value));
        assert_eq!(values, [[Some(90), Some(45)], [Some(600), None]]);
    }

    #[test]
    fn the_difference_is_unknown_once_a_cpu_has_lost_its_counters() {
        assert_eq!(outside(false), (Some(800), Some(700)));
        assert_eq!(outside(true), (None, None));
    }
}
