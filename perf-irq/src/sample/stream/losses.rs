//! Counts what full rings have lost. The kernel's own count takes a tracepoint's sample and its mark
//! for two, and comes only with the next record that fits.

use perf_core::Counter;
use perf_core::internal::sampling::lost_records;

use super::Stream;

/// What counters say of their own lost records, which they do since Linux 6.0.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    all: u64,
    marks: u64,
    tracepoints: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    SideChannel,
    Tracepoint,
    Other,
}

impl Tally {
    pub fn add(&mut self, writer: Writer, counter: &Counter) {
        let lost = lost_records(counter).unwrap_or(0);
        self.all += lost;
        match writer {
            Writer::SideChannel => self.marks += lost,
            Writer::Tracepoint => self.tracepoints += lost,
            Writer::Other => {}
        }
    }
}

/// The losses of one CPU's ring.
#[derive(Default)]
pub(super) struct RingLosses {
    /// The sum of its `LOST` records.
    pub reported: u64,
    pub of_closed_counters: Tally,
    /// It was full, and this kernel has had no chance to say what that cost.
    pub is_uncertain: bool,
    passed_on: u64,
}

impl Stream {
    pub(super) fn writer_of(&self, event: usize) -> Writer {
        if self.events[event].event.tracepoint().is_some() {
            Writer::Tracepoint
        } else {
            Writer::Other
        }
    }

    pub(super) fn counters_tell_losses(&self) -> bool {
        self.tracking.read_format != 0
    }

    /// What `cpu` has lost since the last call. Asking interrupts that CPU, so it needs a reason.
    pub(super) fn new_losses(&mut self, cpu: u32) -> u64 {
        let mut tally = self.losses.entry(cpu).or_default().of_closed_counters;
        for (helpers, writer) in
            [(&self.side_channels, Writer::SideChannel), (&self.trackers, Writer::Other)]
        {
            helpers.iter().filter(|it| it.cpu == cpu).for_each(|it| tally.add(writer, &it.counter));
        }
        for source in self.sources.values().filter(|it| it.cpu == cpu) {
            tally.add(self.writer_of(source.event), &source.counter);
        }
        let only_tracepoints = self.is_bound()
            && (0..self.events.len()).all(|event| self.writer_of(event) == Writer::Tracepoint);
        let is_told = self.counters_tell_losses();
        let losses = self.losses.entry(cpu).or_default();
        // Other events take no sample when its mark does not fit, so that mark stands for one.
        let spare_marks = match (only_tracepoints, is_told) {
            (true, true) => tally.marks,
            (true, false) => losses.reported / 2,
            (false, _) => tally.marks.min(tally.tracepoints),
        };
        let lost = losses.reported.max(tally.all) - spare_marks;
        let new = lost.saturating_sub(losses.passed_on);
        losses.passed_on += new;
        new
    }
}
