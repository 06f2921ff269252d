//! Divides a wait among what held it up.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use super::stack::{Functions, Landing};
use super::throttle::{self, Throttling};
use crate::delay::timeline::{Stretch, Timeline};
use crate::delay::{Share, Source, SourceKind};
use crate::model::activity::{Activity, ArmedTimer, TimerInterrupt, Wait};
use crate::namespace::Steal;

/// A wait is explained only after this long, by when a tick has accounted for any steal time.
pub(super) const HOLD_NS: u64 = 10_000_000;
/// The names of what is unexplained.
const INTERRUPTS_ON: &str = "interrupts on";
const STANDSTILL: &str = "all CPUs stood still";
/// Only a stretch of this length can be told to have been the hypervisor's.
const LONG_NS: u64 = 1_000_000;
/// /proc/stat counts steal in steps of 10 ms, so it clears a task or a handler only of two.
const SURELY_STOLEN_NS: u64 = 20_000_000;

/// All that is known of the time of some wake-ups.
/// Each CPU's timeline is read from the window when it is first needed.
pub(super) struct Timelines<'a> {
    cpus: BTreeMap<u32, OnceCell<Timeline>>,
    read: RefCell<&'a mut dyn FnMut(u32) -> Activity>,
}

impl<'a> Timelines<'a> {
    pub fn new(cpus: Vec<u32>, read: &'a mut dyn FnMut(u32) -> Activity) -> Self {
        Self {
            cpus: cpus.into_iter().map(|cpu| (cpu, OnceCell::new())).collect(),
            read: read.into(),
        }
    }

    fn get(&self, cpu: u32) -> Option<&Timeline> {
        Some(self.cpus.get(&cpu)?.get_or_init(|| Timeline::new(self.read.borrow_mut()(cpu))))
    }
}

pub(super) struct Evidence<'a, 'b> {
    pub timelines: &'a Timelines<'b>,
    pub functions: &'a Functions,
    /// Readings of the steal time, oldest first.
    pub steal: &'a VecDeque<(u64, Steal)>,
    /// The paths of the cgroups that have a quota, by the ids that waits name.
    pub cgroups: &'a HashMap<u64, Option<String>>,
}

impl Evidence<'_, '_> {
    /// The shares in order. They add up to the wait's length.
    pub fn explain(&self, wait: &Wait) -> Vec<Share> {
        let mut shares = Vec::new();
        let mut at_ns = wait.due_ns.min(wait.ran_ns);
        let mut until = |end_ns: u64| {
            let span = at_ns..end_ns.clamp(at_ns, wait.ran_ns);
            at_ns = span.end;
            span
        };
        let (waker, what_ran) = (wait.waker_cpu, |it: &Stretch, _: &Activity| ran(wait, it));
        if let Some(timer) = wait.timer {
            let timeline = self.timelines.get(waker);
            let arrival = timeline.and_then(|it| it.hard_start(timer.noticed_ns));
            let arrived_ns = arrival.unwrap_or(timer.noticed_ns).min(wait.woken_ns);
            let slack = until(timer.expiry_ns.min(arrived_ns));
            Share::new(Source::new(SourceKind::TimerSlack, None), slack.end - slack.start)
                .add_to(&mut shares);
            // A missing record can be that of whatever held the interrupt up.
            let held = until(arrived_ns);
            let cpu = timeline.is_some_and(|it| it.activity.is_whole(&held)).then_some(waker);
            self.divide(cpu, held, &mut shares, |it, activity| {
                self.held_timer(waker, activity, timer, arrived_ns, it)
            });
        }
        for &(cpu, end_ns) in wait.chain.iter().flat_map(|chain| &chain.segments) {
            self.divide(Some(cpu), until(end_ns.min(wait.woken_ns)), &mut shares, what_ran);
        }
        self.divide(Some(waker), until(wait.woken_ns), &mut shares, what_ran);

        let throttling = Throttling::of(wait, |id| self.cgroups.get(&id)?.clone());
        let throttled = |ns| Share::new(throttling.source.clone(), ns);
        let queued = |it: &Stretch, activity: &Activity| {
            if throttling.covers(it, activity) { throttled(it.ns()) } else { ran(wait, it) }
        };
        for &(cpu, end_ns) in wait.segments.iter().chain(&[(None, wait.ran_ns)]) {
            self.divide(cpu, until(end_ns.min(throttling.span.start)), &mut shares, queued);
            let held = until(end_ns.min(throttling.span.end));
            throttled(held.end - held.start).add_to(&mut shares);
            self.divide(cpu, until(end_ns), &mut shares, queued);
        }
        shares
    }

    fn divide(
        &self,
        cpu: Option<u32>,
        span: Range<u64>,
        shares: &mut Vec<Share>,
        blame: impl Fn(&Stretch, &Activity) -> Share,
    ) {
        let incomplete = |span: Range<u64>| {
            Share::new(Source::unexplained(Source::INCOMPLETE), span.end - span.start)
        };
        let cpu = cpu.filter(|_| !span.is_empty());
        let Some((cpu, timeline)) = cpu.and_then(|cpu| Some((cpu, self.timelines.get(cpu)?)))
        else {
            return incomplete(span).add_to(shares);
        };
        let activity = &timeline.activity;
        let edges = activity.missing.iter().flat_map(|it| [it.start, it.end]);
        let mut edges: Vec<_> = edges.filter(|at| span.contains(at)).collect();
        edges.extend([span.start, span.end]);
        edges.sort_unstable();
        for piece in edges.windows(2).map(|pair| pair[0]..pair[1]) {
            if !activity.is_whole(&piece) {
                incomplete(piece).add_to(shares);
                continue;
            }
            for stretch in timeline.stretches(piece) {
                let share = blame(&stretch, activity);
                self.stall(cpu, &stretch, &share)
                    .map_or(share, |it| Share::new(it, stretch.ns()))
                    .add_to(shares);
            }
        }
    }

    /// What kept a timer's interrupt from coming in this stretch.
    fn held_timer(
        &self,
        cpu: u32,
        activity: &Activity,
        timer: ArmedTimer,
        arrived_ns: u64,
        stretch: &Stretch,
    ) -> Share {
        let share = |source| Share::new(source, stretch.ns());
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
        let after = self.steal.iter().find(|(at_ns, _)| *at_ns >= span.end + HOLD_NS);
        let stolen_ns =
            before.zip(after).and_then(|((_, a), (_, b))| b.since(a, &[cpu])).unwrap_or(0);
        let is_stolen = match share.source.kind {
            SourceKind::Throttled => return None,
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
        let others = self.timelines.cpus.keys().filter(|other| **other != cpu);
        let mut others = others.filter_map(|other| self.timelines.get(*other));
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
        SourceKind::Throttled => match name {
            throttle::REAL_TIME => "real-time tasks had used up their share of the CPU, and were throttled".into(),
            throttle::DEADLINE => "the task had used up its deadline budget, and was throttled".into(),
            throttle::QUOTA => "its cgroup had used up its CPU quota, and was throttled".into(),
            path => format!("the cgroup {path} had used up its CPU quota, and was throttled"),
        },
        SourceKind::Steal => "the hypervisor was running something else".into(),
        SourceKind::TimerSlack => "the timer was within its slack, which real-time tasks don't have".into(),
        SourceKind::Unexplained => match name {
            INTERRUPTS_ON => "the timer's interrupt did not come although interrupts were on, which points to the hypervisor or the firmware",
            STANDSTILL => "all CPUs stood still, which points to the hypervisor or the firmware",
            Source::PERHAPS_THROTTLED => "the task may have been throttled by a CPU quota or its deadline budget, which takes the kernel's BTF to tell",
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
    use crate::model::activity::{Chain, Limit, Throttle};

    const MS: u64 = 1_000_000;

    fn explain(wait: &Wait, activities: Vec<Activity>) -> Vec<Share> {
        let names = ["asm_sysvec_apic_timer_interrupt", "_raw_spin_unlock_irq", "memcpy"];
        let functions =
            &Functions::from_iter((1..).zip(names).map(|(at, name)| (at << 8, name.into())));
        let mut read = |cpu| activities[cpu as usize].clone();
        let timelines = &Timelines::new((0..activities.len() as u32).collect(), &mut read);
        let cgroups = &[(7, Some("/web".into()))].into();
        Evidence { timelines, functions, steal: &VecDeque::new(), cgroups }.explain(wait)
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
            ..Activity::default()
        };
        let timer = Some(ArmedTimer { expiry_ns: MS, noticed_ns: 9 * MS + 10 });
        let (woken_ns, ran_ns) = (9 * MS + 20, 9 * MS + 100);
        (
            Wait {
                due_ns: MS,
                timer,
                woken_ns,
                ran_ns,
                segments: vec![(Some(0), ran_ns)],
                ..Wait::default()
            },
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
        let wait = Wait { due_ns: 100, woken_ns: 100, ran_ns: 500, segments, ..Wait::default() };
        let shares = explain(&wait, vec![on("first"), on("second")]);
        assert_eq!(sentence(&wait, &shares), "For 75% of the delay, task first had the CPU.");
        assert_eq!((shares[1].source.to_string(), shares[1].ns), ("task second".into(), 100));
    }

    fn parts(wait: &Wait, activities: Vec<Activity>) -> Vec<String> {
        explain(wait, activities).iter().map(|it| format!("{} {}", it.source, it.ns / MS)).collect()
    }

    /// A CPU that has each of these tasks from that millisecond on. The one named `hog` is a real-time task.
    fn tasks(switches: &[(u64, &str)]) -> Activity {
        let each = |&(at, comm): &(u64, &str)| {
            let mut switch = switch(at * MS, if comm == "idle" { 0 } else { at + 1 }, comm);
            switch.next.priority = (comm == "hog").then_some(90);
            switch
        };
        Activity { switches: switches.iter().map(each).collect(), ..Activity::default() }
    }

    /// A wait for CPU 0, from 10 ms to 50 ms.
    fn queued(priority: Option<u32>, throttle: Option<Throttle>) -> Wait {
        let task = crate::Task { priority, key: 999, ..Default::default() };
        let (due_ns, ran_ns) = (10 * MS, 50 * MS);
        let segments = vec![(Some(0), ran_ns)];
        Wait { task, due_ns, woken_ns: due_ns, ran_ns, segments, throttle, ..Wait::default() }
    }

    #[test]
    fn a_chain_is_followed_from_cpu_to_cpu() {
        let (mut first, mut second) = (tasks(&[(0, "idle")]), tasks(&[(0, "hog")]));
        first.calls.push(call(Context::Hardirq, "nic", MS..3 * MS));
        second.calls.push(call(Context::Softirq, "NET_RX", 9 * MS..10 * MS));
        let chain = Some(Chain { segments: vec![(0, 3 * MS)], ..Chain::default() });
        let wait = Wait { due_ns: MS, chain, waker_cpu: 1, ..queued(None, None) };
        let expected = ["hardirq nic 2", "task hog 6", "softirq NET_RX 1", "idle 40"];
        assert_eq!(parts(&wait, vec![first, second]), expected);
    }

    #[test]
    fn nothing_that_ran_is_blamed_for_throttled_time() {
        let cpu = || vec![tasks(&[(0, "other"), (20, "idle"), (30, "other"), (40, "hog")])];
        let throttle = |limit, at: Option<u64>, ms: Option<u64>| {
            Some(Throttle { limit, start_ns: at.map(|at| at * MS), ns: ms.map(|ms| ms * MS) })
        };
        let (quota, web) =
            (Limit::Quota { cgroup: 7 }, |ms| format!("throttled (CPU quota of /web) {ms}"));
        let of = |priority, throttle| parts(&queued(priority, throttle), cpu());
        assert_eq!(of(None, throttle(quota, Some(10), Some(35))), [&web(35), "task hog 5"]);
        assert_eq!(of(None, throttle(quota, Some(10), None)), [&web(30), "task hog 10"]);
        assert_eq!(of(None, throttle(quota, None, Some(25))), ["task other 10", &web(30)]);
        assert_eq!(
            of(Some(100), throttle(Limit::Deadline, Some(10), None)),
            ["throttled (deadline budget) 40"]
        );
        let limited = ["throttled (real-time limit) 30", "task hog 10"];
        assert_eq!(of(Some(5), throttle(Limit::RealTime, Some(10), Some(0))), limited);

        // Without such a sign, a lower class may have kept the CPU in the kernel.
        let mut cpu = cpu();
        cpu[0].passed_over.push(20 * MS..40 * MS);
        let expected = ["task other 10", "throttled (real-time limit) 20", "task hog 10"];
        assert_eq!(parts(&queued(Some(5), None), cpu), expected);
    }

    #[test]
    fn a_loss_leaves_the_rest_of_a_long_wait_explained() {
        let mut cpu = tasks(&[(0, "hog")]);
        cpu.missing.push(20 * MS..25 * MS);
        assert_eq!(
            parts(&queued(None, None), vec![cpu]),
            ["task hog 35", "unexplained (incomplete) 5"]
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn shares_add_up_whatever_the_times(mut activity in any_activity(), times in any::<[u16; 11]>(), has in any::<[bool; 5]>()) {
            let [due_ns, expiry_ns, noticed_ns, woken_ns, moved_ns, ran_ns, hop_ns, held_ns, ns, lost_ns, found_ns] = times.map(|it| u64::from(it) % 1100);
            activity.missing.push(lost_ns..found_ns);
            let timer = has[0].then_some(ArmedTimer { expiry_ns, noticed_ns });
            let chain = has[1].then(|| Chain { segments: vec![(0, hop_ns)], ..Chain::default() });
            let throttle = has[2].then_some(Throttle { limit: Limit::Deadline, start_ns: has[3].then_some(held_ns), ns: has[4].then_some(ns) });
            let wait = Wait { due_ns, timer, chain, throttle, woken_ns, ran_ns, segments: vec![(Some(1), moved_ns), (Some(0), ran_ns)], ..Wait::default() };
            let total: u64 = explain(&wait, vec![activity]).iter().map(|share| share.ns).sum();
            prop_assert_eq!(total, wait.late_ns());
        }
    }
}
