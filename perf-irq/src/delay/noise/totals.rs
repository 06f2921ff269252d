//! Divides gaps among their sources, and adds them up.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use perf_ebpf::histogram::{self, BUCKETS};

use super::report::{CpuGaps, Gap, SourceRow};
use crate::Histogram;
use crate::analysis::worst::Worst;
use crate::backend::clock::Steps;
use crate::delay::timeline::Timeline;
use crate::delay::{Share, Source, SourceKind};

/// A source's usual remainder is the median of this many, and takes at least `FEW`.
const RECENT: usize = 255;
const FEW: usize = 8;
/// A remainder is far beyond the usual one if it is this many times as long, and this much longer.
const FAR: (u64, u64) = (10, 20_000);
/// Gaps wait until there are this many, so that the first ones have something to be compared with.
const BATCH: usize = 512;
/// Further tasks share one row.
const MAX_ROWS: usize = 4096;

/// One call of an interrupt, or one turn of a task, within a gap.
struct Hit {
    source: Source,
    lost_ns: u64,
    own_ns: u64,
    probe_ns: u64,
}

/// A gap and what ran in it. Its remainder, the time that no probe saw, has yet to be charged.
struct PendingGap {
    cpu: u32,
    start_ns: u64,
    /// The first of them began the gap.
    hits: Vec<Hit>,
    remainder_ns: u64,
    is_whole: bool,
}

pub(super) struct Totals {
    by_cpu: bool,
    waiting: Vec<PendingGap>,
    /// By the source that opened the gap; `None` has those of all.
    remainders: BTreeMap<Option<Source>, VecDeque<u64>>,
    rows: BTreeMap<(Source, Option<u32>), SourceRow>,
    tallies: BTreeMap<u32, Tally>,
    pub worst: Worst<Gap>,
}

/// The gaps of one CPU.
#[derive(Default)]
struct Tally {
    counts: Vec<u64>,
    sum_ns: u64,
    max_ns: u64,
    /// The number and the sum of those whose lengths are not known.
    unknown: (u64, u64),
}

impl Tally {
    fn histogram(&self) -> Histogram {
        Histogram::from_counts(self.counts.iter().copied(), self.sum_ns, self.max_ns)
    }
}

impl Totals {
    pub fn new(by_cpu: bool, worst: usize) -> Self {
        let (waiting, remainders, rows, tallies) = Default::default();
        Self { by_cpu, waiting, remainders, rows, tallies, worst: Worst::new(worst) }
    }

    /// `turn_ns` of the gap is the loop's own.
    pub fn add(&mut self, cpu: u32, timeline: &Timeline, gap: Range<u64>, turn_ns: u64) {
        self.add_until(gap.end, cpu, timeline, gap, turn_ns);
    }

    /// The same for a gap after which the loop next ran at `back_ns`.
    pub fn add_until(
        &mut self,
        back_ns: u64,
        cpu: u32,
        timeline: &Timeline,
        gap: Range<u64>,
        turn_ns: u64,
    ) {
        let is_whole = timeline.activity.is_whole(&gap);
        let (mut hits, mut places) = (Vec::<Hit>::new(), BTreeMap::new());
        let spinner = timeline.activity.task_at(back_ns).map(|task| task.key);
        for stretch in timeline.stretches(gap.clone()).filter(|_| is_whole) {
            // A task's turns are told apart by the address of the switch's record.
            let other = stretch.task.filter(|task| Some(task.key) != spinner && !task.is_idle());
            let key = (
                stretch.call.map(|(place, _)| place),
                other.filter(|_| stretch.call.is_none()).map(std::ptr::from_ref),
            );
            let place = *places.entry(key).or_insert(hits.len());
            let (source, own_ns, probe_ns) = match (stretch.call, other) {
                (None, None) => continue,
                _ if place < hits.len() => (None, 0, 0),
                (Some((_, call)), _) => {
                    (Some(Source::interrupt(call)), call.time_ns, call.probe_ns)
                }
                (None, Some(task)) => (Some(Source::task(task)), 0, 0),
            };
            hits.extend(source.map(|source| Hit { source, lost_ns: 0, own_ns, probe_ns }));
            hits[place].lost_ns += stretch.ns();
            hits[place].own_ns += if stretch.call.is_none() { stretch.ns() } else { 0 };
        }
        let left_ns = gap.end - gap.start - hits.iter().map(|hit| hit.lost_ns).sum::<u64>();
        let remainder_ns = left_ns.saturating_sub(turn_ns);
        self.waiting.push(PendingGap { cpu, start_ns: gap.start, hits, remainder_ns, is_whole });
        if self.waiting.len() >= BATCH {
            self.settle();
        }
    }

    /// Gaps of which only the number and the sum are known.
    pub fn add_unknown(&mut self, cpu: u32, gaps: u64, lost_ns: u64) {
        if gaps > 0 {
            let unknown = &mut self.tallies.entry(cpu).or_default().unknown;
            *unknown = (unknown.0 + gaps, unknown.1 + lost_ns);
            let row = self.row(Source::unexplained(Source::INCOMPLETE), cpu);
            (row.hits, row.lost_ns) = (row.hits + gaps, row.lost_ns + lost_ns);
        }
    }

    pub fn settle(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        for gap in waiting.iter().filter(|gap| !gap.hits.is_empty()) {
            let opener = &gap.hits[0].source;
            for key in [None].into_iter().chain(opener.context.map(|_| Some(opener.clone()))) {
                let recent = self.remainders.entry(key).or_default();
                recent.push_back(gap.remainder_ns);
                recent.drain(..recent.len().saturating_sub(RECENT));
            }
        }
        let median = |recent: &VecDeque<u64>| {
            let mut recent = Vec::from(recent.clone());
            let middle = recent.len() / 2;
            *recent.select_nth_unstable(middle).1
        };
        let known = self.remainders.iter().filter(|(_, recent)| recent.len() >= FEW);
        let usual: BTreeMap<_, _> =
            known.map(|(key, recent)| (key.clone(), median(recent))).collect();
        let steps = Steps::update();
        for gap in waiting {
            let opener = gap.hits.first().map(|hit| hit.source.clone());
            let usual_ns = usual.get(&opener).or(usual.get(&None)).copied().unwrap_or(0);
            self.enter(gap, usual_ns, &steps);
        }
    }

    fn enter(&mut self, mut gap: PendingGap, usual_ns: u64, steps: &Steps) {
        let mut unexplained_ns = gap.remainder_ns;
        if let Some(opener) = gap.hits.first_mut() {
            let is_far = gap.remainder_ns > (FAR.0 * usual_ns).max(usual_ns + FAR.1);
            let given_ns = if is_far { usual_ns } else { gap.remainder_ns };
            (opener.lost_ns, unexplained_ns) =
                (opener.lost_ns + given_ns, unexplained_ns - given_ns);
        }
        if unexplained_ns > 0 || gap.hits.is_empty() {
            let name = Some(Source::INCOMPLETE).filter(|_| !gap.is_whole);
            let source = Source::new(SourceKind::Unexplained, name);
            gap.hits.push(Hit { source, lost_ns: unexplained_ns, own_ns: 0, probe_ns: 0 });
        }
        let lost_ns = gap.hits.iter().map(|hit| hit.lost_ns).sum();
        let tally = self.tallies.entry(gap.cpu).or_default();
        tally.counts.resize(BUCKETS, 0);
        tally.counts[histogram::bucket(lost_ns)] += 1;
        (tally.sum_ns, tally.max_ns) = (tally.sum_ns + lost_ns, tally.max_ns.max(lost_ns));
        if self.worst.has_room_for(lost_ns) {
            let mut parts = Vec::new();
            for hit in &gap.hits {
                Share::new(hit.source.clone(), hit.lost_ns).add_to(&mut parts);
            }
            let PendingGap { cpu, start_ns, is_whole, .. } = gap;
            let (at, incomplete) = (steps.wall_time(start_ns), !is_whole);
            self.worst.offer(lost_ns, Gap { at, start_ns, cpu, lost_ns, incomplete, parts });
        }
        for hit in gap.hits {
            let row = self.row(hit.source, gap.cpu);
            row.hits += 1;
            (row.lost_ns, row.max_ns) =
                (row.lost_ns + hit.lost_ns, row.max_ns.max(Some(hit.lost_ns)));
            row.own_ns = row.own_ns.map(|sum| sum + hit.own_ns);
            row.probe_ns = row.probe_ns.map(|sum| sum + hit.probe_ns);
        }
    }

    fn row(&mut self, source: Source, cpu: u32) -> &mut SourceRow {
        let mut key = (source, Some(cpu).filter(|_| self.by_cpu));
        if key.0.kind == SourceKind::Task
            && self.rows.len() >= MAX_ROWS
            && !self.rows.contains_key(&key)
        {
            key.0 = Source::new(SourceKind::Task, Some("(other)"));
        }
        self.rows.entry(key).or_insert_with_key(|(source, cpu)| SourceRow {
            source: source.clone(),
            cpu: *cpu,
            own_ns: (source.kind != SourceKind::Unexplained).then_some(0),
            probe_ns: (source.kind == SourceKind::Interrupt).then_some(0),
            ..SourceRow::default()
        })
    }

    /// Costliest first.
    pub fn rows(&self) -> Vec<SourceRow> {
        let mut rows: Vec<_> = self.rows.values().cloned().collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.lost_ns));
        rows
    }

    pub fn histogram(&self) -> Histogram {
        self.tallies.values().fold(Histogram::default(), |all, tally| all.plus(&tally.histogram()))
    }

    /// Those that are not in the histogram.
    pub fn unknown_gaps(&self) -> u64 {
        self.tallies.values().map(|tally| tally.unknown.0).sum()
    }

    /// The figures of a CPU whose loop looked for `measured_ns`.
    pub fn of_cpu(&self, cpu: u32, measured_ns: u64) -> CpuGaps {
        let none = Tally::default();
        let tally = self.tallies.get(&cpu).unwrap_or(&none);
        let histogram = tally.histogram();
        CpuGaps {
            cpu,
            measured_ns,
            gaps: histogram.count() + tally.unknown.0,
            lost_ns: tally.sum_ns + tally.unknown.1,
            max_ns: histogram.quantile(1.0),
            p99_ns: histogram.quantile(0.99),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Context;
    use crate::delay::timeline::tests::{any_activity, call, seeded, switch};
    use crate::model::activity::Activity;

    fn rows(activity: Activity, gaps: impl IntoIterator<Item = Range<u64>>) -> Vec<String> {
        let (mut totals, timeline) = (Totals::new(false, 0), Timeline::new(activity));
        gaps.into_iter().for_each(|gap| totals.add(0, &timeline, gap, 0));
        totals.settle();
        totals.rows().iter().map(|it| format!("{} {} {}", it.source, it.hits, it.lost_ns)).collect()
    }

    #[test]
    fn the_opener_gets_the_remainder_unless_that_is_far_beyond_its_usual_one() {
        let starts = (1..=10).map(|gap| gap * 1_000_000);
        let calls = starts.clone().flat_map(|at| {
            [
                call(Context::Vector, "LOC", at + 1000..at + 3000),
                call(Context::Softirq, "RCU", at + 3500..at + 4000),
            ]
        });
        let activity = Activity { calls: calls.collect(), ..Activity::default() };
        let gaps = starts.map(|at| at..at + if at == 1_000_000 { 505_000 } else { 5000 });
        assert_eq!(
            rows(activity, gaps),
            ["unexplained 1 500000", "vector LOC 10 45000", "softirq RCU 10 5000"]
        );
    }

    #[test]
    fn a_task_that_preempts_is_one_hit_whatever_interrupts_it() {
        let activity = Activity {
            calls: vec![
                call(Context::Vector, "LOC", 110..120),
                call(Context::Vector, "LOC", 300..310),
            ],
            switches: vec![switch(0, 1, "us"), switch(130, 2, "other"), switch(500, 1, "us")],
            ..Activity::default()
        };
        assert_eq!(rows(activity, Some(100..510)), ["task other 1 360", "vector LOC 2 50"]);
    }

    #[test]
    fn a_gap_with_lost_records_is_not_explained() {
        let calls = vec![call(Context::Vector, "LOC", 110..120)];
        let activity =
            Activity { calls, missing: Vec::from_iter(Some(0..105)), ..Activity::default() };
        assert_eq!(rows(activity, Some(100..130)), ["unexplained (incomplete) 1 30"]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn rows_and_parts_add_up(activity in any_activity(), gaps in prop::collection::vec((0..1000u64, 1..300u64), 0..20)) {
            let (mut totals, timeline) = (Totals::new(true, 5), Timeline::new(activity));
            gaps.iter().for_each(|&(at, ns)| totals.add(at as u32 % 2, &timeline, at..at + ns, 0));
            totals.settle();
            let total: u64 = gaps.iter().map(|(_, ns)| ns).sum();
            prop_assert_eq!(totals.rows().iter().map(|row| row.lost_ns).sum::<u64>(), total);
            prop_assert_eq!((totals.histogram().count(), totals.histogram().sum), (gaps.len() as u64, total));
            for gap in totals.worst.slowest_first() {
                prop_assert_eq!(gap.parts.iter().map(|part| part.ns).sum::<u64>(), gap.lost_ns);
            }
        }
    }
}
