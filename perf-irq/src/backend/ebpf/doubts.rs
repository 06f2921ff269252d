//! Looks for reasons to doubt the rows: interrupts that we missed, and things that disturb us.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::cross_check::{BlindSpots, KernelCounts};
use super::identity::Namer;
use super::probe::Probe;
use crate::backend::Span;
use crate::selection::Named;
use crate::{Error, Warning, WarningKind};

/// /proc/interrupts has 13 MB on the largest machines, so frequent reads don't check each time.
const PERIOD: Duration = Duration::from_secs(5);
/// Where a blind spot would be shown as 0, checking may take one part in this many of the time.
const COST_SHARE: u32 = 50;
/// A thread that has been running for longer than this is worth a word.
const LONG_SLICE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Doubts {
    counts_at_start: Option<KernelCounts>,
    next_check: Option<Instant>,
    blind_spots: BlindSpots,
    had_neighbours: bool,
}

impl Doubts {
    /// Call it after the rows were reset. Without `checks_proc` they are not held against /proc.
    pub fn new(probe: &Probe, checks_proc: bool) -> Result<Self, Error> {
        let counts_at_start = checks_proc.then(KernelCounts::read).transpose()?;
        Ok(Self { counts_at_start, had_neighbours: probe.has_neighbours(), ..Self::default() })
    }

    /// The first half of a check, if one is due. It must come before the rows are read.
    pub fn begin_check(
        &mut self,
        probe: &Probe,
        span: Span,
    ) -> Result<Option<KernelCounts>, Error> {
        let started = Instant::now();
        if span == Span::Interval && self.next_check.is_some_and(|next| started < next) {
            return Ok(None);
        }
        // An interval is not held against a tool that came and went before it.
        self.had_neighbours = span == Span::Total && self.had_neighbours || probe.has_neighbours();
        let counts = self.counts_at_start.is_some().then(KernelCounts::read).transpose()?;
        let shows_zeros = counts.is_some() && !probe.plan.selection.named().is_empty();
        let pause = if shows_zeros { PERIOD.min(started.elapsed() * COST_SHARE) } else { PERIOD };
        self.next_check = Some(started + pause);
        Ok(counts)
    }

    pub fn finish_check<'a>(
        &mut self,
        probe: &Probe,
        counts: &KernelCounts,
        seen: impl Iterator<Item = &'a Named>,
    ) {
        if let Some(start) = &self.counts_at_start {
            self.blind_spots = counts.blind_spots(start, &probe.plan, seen);
        }
    }

    pub fn hides(&self, source: &Named) -> bool {
        self.blind_spots.hides(source)
    }

    pub fn warnings(&self, probe: &Probe, namer: &Namer) -> Vec<Warning> {
        let neighbours = "another BPF tool traces the same interrupts, and some of its cost is in the times and hardware counts";
        let neighbours =
            self.had_neighbours.then(|| Warning::new(WarningKind::OtherTracer, neighbours));
        self.blind_spots
            .warnings
            .iter()
            .cloned()
            .chain(neighbours)
            .chain(running_threads(probe, namer))
            .collect()
    }
}

/// A thread's time reaches its row only when it leaves the CPU.
fn running_threads(probe: &Probe, namer: &Namer) -> Vec<Warning> {
    let running = probe.cpus().filter_map(|(number, cpu)| {
        let call = &cpu.task.call;
        let slice = || (call.action.get(), call.row.get(), call.start.time.get());
        let (action, row, start) = slice();
        let name = &namer.get(row).filter(|known| action != 0 && known.selected)?.identity.source.name;
        let others = cpu.hard_total.time.get().wrapping_add(cpu.soft_total.time.get());
        let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).ok()?.as_nanos() as u64;
        let open = Duration::from_nanos(now.checked_sub(others)?.checked_sub(start)?);
        (start != 0 && open > LONG_SLICE && slice() == (action, row, start)).then(|| {
            let message = format!("the thread of {name:?} has been on CPU {number} for {} ms without a break, which its row does not hold yet", open.as_millis());
            Warning::new(WarningKind::ThreadStillRunning, message).about(name)
        })
    });
    running.collect()
}
