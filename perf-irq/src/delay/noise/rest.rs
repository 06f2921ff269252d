//! The gaps that a real-time loop would have had while it rested.

use std::ops::Range;

use super::spinner::{REST, WAKE_NS};
use crate::delay::timeline::Timeline;

/// A rest has short interrupts of its own making, such as the timer's that ends it.
const LEAST_NS: u64 = 100_000;

/// The times in `rest` at which interrupts, or tasks that the loop can't preempt, had the CPU, and
/// the time for which it overslept. They are in order, and don't overlap.
pub(super) fn stalls(
    timeline: &Timeline,
    rest: &Range<u64>,
    priority: u32,
    threshold_ns: u64,
) -> Vec<Range<u64>> {
    let due_ns = rest.start + REST.as_nanos() as u64;
    let overslept = (rest.end >= due_ns + WAKE_NS).then_some(due_ns..rest.end);
    let spinner = timeline.activity.task_at(rest.end).map(|task| task.key);
    let stretches =
        timeline.stretches(rest.start..overslept.as_ref().map_or(rest.end, |it| it.start));
    let taken = stretches.filter(|stretch| {
        let outranks =
            |task: &crate::Task| task.priority >= Some(priority) && Some(task.key) != spinner;
        // The loop would have kept these threads, and so their softirqs, off the CPU.
        let is_deferred = stretch.task.is_some_and(|task| {
            task.comm.starts_with("ksoftirqd/") || task.comm.starts_with("ktimers/")
        });
        stretch.is_hard()
            || (stretch.call.is_some() && !is_deferred)
            || stretch.task.is_some_and(outranks)
    });
    let mut stalls = Vec::<Range<u64>>::new();
    for span in taken.map(|stretch| stretch.span).chain(overslept) {
        match stalls.last_mut() {
            Some(last) if last.end == span.start => last.end = span.end,
            _ => stalls.push(span),
        }
    }
    stalls.retain(|stall| stall.end - stall.start >= threshold_ns.max(LEAST_NS));
    stalls
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;
    use crate::delay::timeline::tests::{call, switch};
    use crate::model::activity::Activity;

    const MS: u64 = 1_000_000;

    /// The stalls, in ms, of a rest from 0 until `woken` in which a task runs from 2 ms until `left`.
    fn beside(priority: Option<u32>, left: u64, woken: u64) -> Vec<(u64, u64)> {
        let mut other = switch(2 * MS, 2, "other");
        other.next.priority = priority;
        let switches = [switch(0, 0, "idle"), other, switch(left * MS, 0, "idle")];
        let activity = Activity {
            calls: vec![call(Context::Vector, "LOC", MS..MS + 5000)],
            switches: switches.into_iter().chain([switch(woken * MS, 1, "us")]).collect(),
            ..Activity::default()
        };
        let stalls = stalls(&Timeline::new(activity), &(0..woken * MS), 5, 1000);
        stalls.iter().map(|stall| (stall.start / MS, stall.end / MS)).collect()
    }

    #[test]
    fn a_task_of_a_higher_rank_is_a_stall_from_when_it_began() {
        assert_eq!(beside(Some(90), 302, 302), [(2, 302)]);
        assert_eq!(beside(Some(90), 7, 10), [(2, 7)]);
    }

    #[test]
    fn a_task_that_the_rest_makes_way_for_is_none_unless_the_loop_oversleeps() {
        assert_eq!(beside(None, 10, 10), []);
        assert_eq!(beside(None, 7, 40), [(10, 40)]);
    }
}
