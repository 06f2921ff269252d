//! Gives each instant of a CPU to the one thing that was running.

use std::ops::Range;

use crate::model::activity::{Activity, Call};
use crate::{Context, Task};

/// A time in which nothing began or ended.
pub(super) struct Stretch<'a> {
    pub span: Range<u64>,
    /// The innermost call or part, with its place among the activity's.
    pub call: Option<(usize, &'a Call)>,
    /// The task on the CPU, if it is known.
    pub task: Option<&'a Task>,
}

impl Stretch<'_> {
    pub fn ns(&self) -> u64 {
        self.span.end - self.span.start
    }

    /// Whether it is in a handler or a vector, which run with interrupts off.
    pub fn is_hard(&self) -> bool {
        self.call.is_some_and(|(_, call)| depth(call) > SOFT)
    }
}

const SOFT: u8 = 1;

/// A deeper context interrupts a shallower one. Threads are at 0, as they are known as tasks.
fn depth(call: &Call) -> u8 {
    match call.context.context {
        Context::Nmi => 3,
        Context::Hardirq | Context::Vector => 2,
        Context::Softirq => SOFT,
        _ => 0,
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    pub activity: Activity,
    /// When each stretch begins, and its call. The first begins at 0.
    starts: Vec<(u64, Option<usize>)>,
}

impl Timeline {
    pub fn new(mut activity: Activity) -> Self {
        activity.calls.retain(|call| depth(call) > 0);
        activity.calls.sort_by_key(|call| call.span.start);
        let (calls, key_at) = (&activity.calls, |at| activity.task_at(at).map(|task| task.key));
        let edges = calls.iter().flat_map(|call| [call.span.start, call.span.end]);
        let switches = activity.switches.iter().map(|switch| switch.start_ns);
        let mut edges: Vec<_> = edges.chain(switches).chain([0]).collect();
        edges.sort_unstable();
        edges.dedup();

        let (mut open, mut next, mut starts) = (Vec::new(), 0, Vec::with_capacity(edges.len()));
        for at in edges {
            while calls.get(next).is_some_and(|call| call.span.start <= at) {
                open.push(next);
                next += 1;
            }
            open.retain(|call| calls[*call].span.end > at);
            // On PREEMPT_RT a softirq stays open while its task is switched out.
            let runs = |call: &&usize| {
                depth(&calls[**call]) > SOFT || key_at(calls[**call].span.start) == key_at(at)
            };
            let order = |call: &&usize| {
                let call = &calls[**call];
                (
                    depth(call),
                    call.span.start,
                    std::cmp::Reverse(call.span.end),
                    call.part.is_some(),
                )
            };
            starts.push((at, open.iter().filter(runs).max_by_key(order).copied()));
        }
        Self { activity, starts }
    }

    /// The stretches that make up `span`, in order.
    pub fn stretches(&self, span: Range<u64>) -> impl Iterator<Item = Stretch<'_>> {
        let first = self.starts.partition_point(|(at, _)| *at <= span.start).saturating_sub(1);
        (first..self.starts.len()).map_while(move |index| {
            let (start, call) = self.starts[index];
            let end = self.starts.get(index + 1).map_or(u64::MAX, |(at, _)| *at);
            let span = start.max(span.start)..end.min(span.end);
            let call = call.map(|call| (call, &self.activity.calls[call]));
            (!span.is_empty()).then(|| Stretch { span, call, task: self.activity.task_at(start) })
        })
    }

    /// When the outermost handler or vector began that was running at that time.
    pub fn hard_start(&self, at_ns: u64) -> Option<u64> {
        let later = self.starts.partition_point(|(at, _)| *at <= at_ns);
        let is_hard =
            |call: &Option<usize>| call.is_some_and(|it| depth(&self.activity.calls[it]) > SOFT);
        Some(self.starts[..later].iter().rev().take_while(|(_, call)| is_hard(call)).last()?.0)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::{ContextId, Switch};

    pub fn call(context: Context, name: &str, span: Range<u64>) -> Call {
        let time_ns = span.end - span.start;
        Call { context: ContextId::new(context, name), span, time_ns, ..Call::default() }
    }

    pub fn switch(start_ns: u64, key: u64, comm: &str) -> Switch {
        Switch {
            start_ns,
            next: Task { key, comm: comm.into(), ..Task::default() },
            ..Switch::default()
        }
    }

    #[test]
    fn a_preempted_softirq_runs_only_while_its_task_does() {
        let timeline = Timeline::new(Activity {
            calls: vec![
                call(Context::Softirq, "RX", 10..100),
                call(Context::Vector, "LOC", 20..30),
            ],
            switches: vec![switch(0, 1, "host"), switch(40, 2, "urgent"), switch(70, 1, "host")],
            ..Activity::default()
        });
        let owner = |it: Stretch| match it.call {
            Some((_, call)) => format!("{} {}", call.context.name, it.ns()),
            None => format!("{} {}", it.task.unwrap().comm, it.ns()),
        };
        let owners: Vec<_> = timeline.stretches(5..110).map(owner).collect();
        assert_eq!(owners, ["host 5", "RX 10", "LOC 10", "RX 10", "urgent 30", "RX 30", "host 10"]);
        assert_eq!([25, 35].map(|at| timeline.hard_start(at)), [Some(20), None]);
    }

    prop_compose! {
        pub fn any_activity()(
            calls in prop::collection::vec((0..3usize, 0..1000u64, 0..100u64), 0..12),
            mut switches in prop::collection::vec((0..1000u64, 0..3u64), 0..6),
        ) -> Activity {
            let kinds = [Context::Hardirq, Context::Vector, Context::Softirq];
            switches.sort_unstable();
            Activity {
                calls: calls.iter().map(|&(kind, at, ns)| call(kinds[kind], "it", at..at + ns)).collect(),
                switches: switches.iter().map(|&(at, key)| switch(at, key, "task")).collect(),
                ..Activity::default()
            }
        }
    }

    pub fn seeded() -> Config {
        Config { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::default() }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn stretches_tile_any_span(activity in any_activity(), start in 0..1000u64, ns in 0..300u64) {
            let (timeline, mut at) = (Timeline::new(activity), start);
            for stretch in timeline.stretches(start..start + ns) {
                prop_assert_eq!(std::mem::replace(&mut at, stretch.span.end), stretch.span.start);
                prop_assert!(stretch.call.is_none_or(|(_, it)| it.span.contains(&stretch.span.start)));
            }
            prop_assert_eq!(at, start + ns);
        }
    }
}
