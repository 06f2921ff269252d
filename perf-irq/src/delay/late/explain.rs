//! Divides a late wake-up among what held it up.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::stack::{Functions, Landing};
use crate::delay::timeline::{Stretch, Timeline};
use crate::delay::{Share, Source, SourceKind};
use crate::model::activity::{ArmedTimer, TimerInterrupt, Wait};
use crate::namespace::Steal;

/// The names of what is unexplained.
const INTERRUPTS_ON: &str = "interrupts on";
const STANDSTILL: &str = "all CPUs stood still";
/// Only a stretch of this length can be told to have been the hypervisor's.
pub(super) const LONG_NS: u64 = 1_000_000;
/// /proc/stat counts steal in steps of 10 ms, so it clears a task or a handler only of two.
const SURELY_STOLEN_NS: u64 = 20_000_000;

/// All that is known of the time of some wake-ups.
pub(super) struct Evidence<'a> {
    /// By CPU. A long stretch needs those of all measured CPUs.
    pub timelines: &'a BTreeMap<u32, Timeline>,
    pub functions: &'a Functions,
    /// Readings of the steal time, oldest first.
    pub steal: &'a VecDeque<(u64, Steal)>,
}

impl Evidence<'_> {
    /// The shares in order. They add up to the wake-up's lateness.
    pub fn explain(&self, wait: &Wait) -> Vec<Share> {
        let mut shares = Vec::new();
        let mut at_ns = wait.due_ns().min(wait.ran_ns);
        let mut until = |end_ns: u64| {
            let span = at_ns..end_ns.clamp(at_ns, wait.ran_ns);
            at_ns = span.end;
            span
        };
        if let Some(timer) = wait.timer {
            let cpu = wait.waker_cpu;
            let arrival = self.timelines.get(&cpu).and_then(|it| it.hard_start(timer.noticed_ns));
            let arrived_ns = arrival.unwrap_or(timer.noticed_ns).min(wait.woken_ns);
            let slack = until(timer.expiry_ns.min(arrived_ns));
            Share::new(Source::new(SourceKind::TimerSlack, None), slack.end - slack.start)
                .add_to(&mut shares);
            self.divide(Some(cpu), until(arrived_ns), &mut shares, |it| {
                self.held_timer(cpu, timer, arrived_ns, it)
            });
            self.divide(Some(cpu), until(wait.woken_ns), &mut shares, |it| ran(wait, it));
        }
        for &(cpu, end_ns) in wait.segments.iter().chain(&[(None, wait.ran_ns)]) {
            self.divide(cpu, until(end_ns), &mut shares, |it| ran(wait, it));
        }
        shares
    }

    fn divide(
        &self,
        cpu: Option<u32>,
        span: Range<u64>,
        shares: &mut Vec<Share>,
        blame: impl Fn(&Stretch) -> Share,
    ) {
        let timeline = cpu.and_then(|cpu| self.timelines.get(&cpu));
        let Some((cpu, timeline)) = cpu.zip(timeline).filter(|(_, it)| it.activity.is_whole(&span))
        else {
            return Share::new(Source::unexplained(Source::INCOMPLETE), span.end - span.start)
                .add_to(shares);
        };
        for stretch in timeline.stretches(span) {
            let share = blame(&stretch);
            self.stall(cpu, &stretch, &share)
                .map_or(share, |it| Share::new(it, stretch.ns()))
                .add_to(shares);
        }
    }

    /// What kept a timer's interrupt from coming in this stretch.
    fn held_timer(&self, cpu: u32, timer: ArmedTimer, arrived_ns: u64, stretch: &Stretch) -> Share {
        let share = |source| Share::new(source, stretch.ns());
        let activity = &self.timelines[&cpu].activity;
        let mut interrupts = activity.timer_interrupts.iter();
        let interrupt = interrupts.find(|it| (arrived_ns..=timer.noticed_ns).contains(&it.at_ns));
        let holder = match (stretch.call, stretch.task) {
            (Some((_, call)), _) if stretch.is_hard() => return share(Source::interrupt(call)),
            (Some((_, call)), _) => Source::interrupt(call),
            (None, Some(task)) if task.is_idle() => {
                let state = interrupt.and_then(|it| idle_state_name(cpu, it.idle_state?));
                return share(Source::new(SourceKind::Idle, state.as_deref()));
            }
            (None, Some(task)) => Source::task(task),
            (None, None) => return share(Source::default()),
        };
        // The stack tells only of the task that the interrupt found.
        let interrupt = interrupt.filter(|_| stretch.task == activity.task_at(arrived_ns));
        match interrupt
            .map_or(Landing::Unknown, |it| self.functions.landing(it, stretch.call.is_none()))
        {
            Landing::Enabling(stack) => {
                Share { stack, ..share(Source { kind: SourceKind::IrqsOff, ..holder }) }
            }
            Landing::Open => share(Source::unexplained(INTERRUPTS_ON)),
            Landing::Unknown => share(Source::default()),
        }
    }

    /// Why the CPU did not run at all in a stretch that seems to be `share`'s, if that can be shown.
    fn stall(&self, cpu: u32, stretch: &Stretch, share: &Share) -> Option<Source> {
        let (span, ns) = (&stretch.span, Some(stretch.ns()).filter(|ns| *ns >= LONG_NS)?);
        let before = self.steal.iter().rfind(|(at_ns, _)| *at_ns <= span.start);
        let after = self.steal.iter().find(|(at_ns, _)| *at_ns >= span.end + super::HOLD_NS);
        let stolen_ns =
            before.zip(after).and_then(|((_, a), (_, b))| b.since(a, &[cpu])).unwrap_or(0);
        let is_stolen = match share.source.kind {
            SourceKind::Unexplained | SourceKind::Idle => stolen_ns >= ns / 2,
            _ => ns >= SURELY_STOLEN_NS && stolen_ns >= ns / 5 * 4,
        };
        if is_stolen {
            return Some(Source::new(SourceKind::Steal, None));
        }
        self.stood_still(cpu, span).then(|| Source::unexplained(STANDSTILL))
    }

    /// Whether no other CPU did anything for most of that time, and one of them missed a timer
    /// although its interrupts were on.
    fn stood_still(&self, cpu: u32, span: &Range<u64>) -> bool {
        let ns = span.end - span.start;
        let middle = span.start + ns / 2..span.end - ns / 4;
        let mut others =
            self.timelines.iter().filter(|(other, _)| **other != cpu).map(|(_, it)| it);
        let is_silent = |it: &Timeline| it.stretches(middle.clone()).nth(1).is_none();
        let is_witness = |timeline: &Timeline| {
            let is_plain = timeline.stretches(middle.clone()).all(|it| it.call.is_none());
            let was_overdue = |it: &TimerInterrupt| {
                it.at_ns >= middle.end
                    && it.expiry_ns.is_some_and(|expiry_ns| expiry_ns <= middle.start)
                    && (it.frames.is_empty() || self.functions.landing(it, true) == Landing::Open)
            };
            is_plain && timeline.activity.timer_interrupts.iter().any(was_overdue)
        };
        others.clone().all(is_silent) && others.any(is_witness)
    }
}

/// What had the CPU in a stretch.
fn ran(wait: &Wait, stretch: &Stretch) -> Share {
    let source = match (stretch.call, stretch.task) {
        (Some((_, call)), _) => Source::interrupt(call),
        (None, Some(task)) if task.key != wait.task.key => Source::task(task),
        (None, _) => Source::default(),
    };
    Share::new(source, stretch.ns())
}

fn idle_state_name(cpu: u32, state: u32) -> Option<String> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/cpuidle/state{state}/name");
    Some(std::fs::read_to_string(path).ok()?.trim().into())
}

/// One sentence on the largest share.
pub(super) fn sentence(wait: &Wait, shares: &[Share]) -> String {
    let Some(largest) = shares.iter().max_by_key(|share| share.ns) else { return String::new() };
    let (source, total_ns) = (&largest.source, shares.iter().map(|share| share.ns).sum::<u64>());
    let name = source.name.as_deref().unwrap_or("?");
    let what = match source.kind {
        SourceKind::Interrupt => format!("{source} was running"),
        SourceKind::Task if source.priority > wait.task.priority => {
            format!("{source} had the CPU, at a higher priority")
        }
        SourceKind::Task => format!("{source} had the CPU"),
        SourceKind::IrqsOff => {
            let caller = largest.stack.iter().find(|function| !function.contains("spin_unlock"));
            format!("{name} had interrupts off, in {}", caller.map_or("?", String::as_str))
        }
        SourceKind::Idle => {
            let state = source.name.as_ref().map(|state| format!(" in {state}")).unwrap_or_default();
            format!("the CPU was idle{state}, and the hardware or the hypervisor had yet to wake it")
        }
        SourceKind::Steal => "the hypervisor was running something else".into(),
        SourceKind::TimerSlack => "the timer was within its slack, which real-time tasks don't have".into(),
        SourceKind::Unexplained => match name {
            INTERRUPTS_ON => "the timer's interrupt did not come although interrupts were on, which points to the hypervisor or the firmware",
            STANDSTILL => "all CPUs stood still, which points to the hypervisor or the firmware",
            Source::INCOMPLETE => "it is not known what ran, as records were lost or a CPU is not measured",
            _ => "nothing that can be seen was running",
        }
        .into(),
    };
    format!("For {:.0}% of the delay, {what}.", largest.ns as f64 * 100.0 / total_ns as f64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Context;
    use crate::delay::timeline::tests::{any_activity, call, seeded, switch};
    use crate::model::activity::Activity;

    const MS: u64 = 1_000_000;

    fn explain(wait: &Wait, activities: Vec<Activity>) -> Vec<Share> {
        let names = ["asm_sysvec_apic_timer_interrupt", "_raw_spin_unlock_irq", "memcpy"];
        let functions =
            &Functions((1..).zip(names).map(|(at, name)| (at << 8, name.into())).collect());
        let timelines = &(0..).zip(activities.into_iter().map(Timeline::new)).collect();
        Evidence { timelines, functions, steal: &VecDeque::new() }.explain(wait)
    }

    /// A timer is due at 1 ms, and its interrupt comes at 9 ms, with this stack, to a CPU that `task` has.
    fn late_timer(task: u64, frames: &[u64]) -> (Wait, Activity) {
        let frames = frames.iter().map(|at| (at << 8, [0; 8])).collect();
        let activity = Activity {
            calls: vec![call(Context::Vector, "LOC", 9 * MS..9 * MS + 100)],
            switches: vec![switch(0, task, "holder")],
            timer_interrupts: vec![TimerInterrupt {
                at_ns: 9 * MS + 10,
                expiry_ns: Some(MS),
                frames,
                idle_state: None,
            }],
            missing: Vec::new(),
        };
        let timer = Some(ArmedTimer { due_ns: MS, expiry_ns: MS, noticed_ns: 9 * MS + 10 });
        let (woken_ns, ran_ns) = (9 * MS + 20, 9 * MS + 100);
        (
            Wait { timer, woken_ns, ran_ns, segments: vec![(Some(0), ran_ns)], ..Wait::default() },
            activity,
        )
    }

    fn first(wait: &Wait, activities: Vec<Activity>) -> String {
        let shares = explain(wait, activities);
        format!("{} {}", shares[0].source, shares[0].ns / MS)
    }

    #[test]
    fn a_task_is_blamed_only_if_the_interrupt_landed_where_it_enabled_them() {
        for (task, frames, expected) in [
            (7, &[1, 2][..], "irqs off in holder 8"),
            (7, &[1, 3], "unexplained (interrupts on) 8"),
            (7, &[1], "unexplained (interrupts on) 8"),
            (7, &[3], "unexplained 8"),
            (0, &[], "idle 8"),
        ] {
            let (wait, activity) = late_timer(task, frames);
            assert_eq!(first(&wait, vec![activity]), expected);
        }
    }

    #[test]
    fn nothing_is_blamed_if_an_idle_cpu_was_as_late_or_records_were_lost() {
        let ((wait, mut held), (_, idle)) = (late_timer(7, &[1, 2]), late_timer(0, &[]));
        let busy = Activity {
            calls: vec![call(Context::Vector, "LOC", 6 * MS..6 * MS + 1)],
            ..Activity::default()
        };
        assert_eq!(
            first(&wait, vec![held.clone(), idle.clone()]),
            "unexplained (all CPUs stood still) 8"
        );
        assert_eq!(first(&wait, vec![held.clone(), idle, busy]), "irqs off in holder 8");
        held.missing.push(0..2 * MS);
        assert_eq!(first(&wait, vec![held]), "unexplained (incomplete) 8");
    }

    #[test]
    fn a_task_that_migrates_waits_for_each_cpu_in_turn() {
        let on = |comm| Activity { switches: vec![switch(0, 5, comm)], ..Activity::default() };
        let segments = vec![(Some(0), 400), (Some(1), 500)];
        let wait = Wait { woken_ns: 100, ran_ns: 500, segments, ..Wait::default() };
        let shares = explain(&wait, vec![on("first"), on("second")]);
        assert_eq!(sentence(&wait, &shares), "For 75% of the delay, task first had the CPU.");
        assert_eq!((shares[1].source.to_string(), shares[1].ns), ("task second".into(), 100));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn shares_add_up_whatever_the_times(activity in any_activity(), times in any::<[u16; 6]>(), has_timer: bool) {
            let [due_ns, expiry_ns, noticed_ns, woken_ns, moved_ns, ran_ns] = times.map(|it| u64::from(it) % 1100);
            let timer = has_timer.then_some(ArmedTimer { due_ns, expiry_ns, noticed_ns });
            let wait = Wait { timer, woken_ns, ran_ns, segments: vec![(Some(1), moved_ns), (Some(0), ran_ns)], ..Wait::default() };
            let total: u64 = explain(&wait, vec![activity]).iter().map(|share| share.ns).sum();
            prop_assert_eq!(total, ran_ns.saturating_sub(wait.due_ns()));
        }
    }
}
