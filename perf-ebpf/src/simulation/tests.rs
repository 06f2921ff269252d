use std::boxed::Box;
use std::collections::BTreeMap;
use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::machine::Simulated;
use super::script::{self, Activity, Disturbance, Handler, Part, Softirq, UNWANTED_LINE};
use super::world::{self, COUNTERS, Truth, memory, world};
use crate::accounting::hard;
use crate::layout::{Kind, Loss, Row, Way, cause};
use crate::settings::{Settings, tier};

/// Softirq 2 is not selected.
const SELECTED_SOFTIRQS: u64 = 0b11;

pub fn settings(preemptible: bool, split: bool) -> Settings {
    Settings {
        events: COUNTERS as u64,
        timed_events: 1,
        slots: COUNTERS as u64 + 2,
        softirqs: SELECTED_SOFTIRQS,
        threads: 1,
        preemptible_softirqs: preemptible.into(),
        split: split.into(),
        by_function: split.into(),
        tasklet_calls: split.into(),
        task_stack_pointer: 1,
        ..Settings::default()
    }
}

fn time_alone() -> Settings {
    let settings = Settings { events: 0, timed_events: 0, slots: 0, ..settings(false, false) };
    assert_eq!(settings.tier(), tier::TIME);
    settings
}

fn one_event() -> Settings {
    let settings = Settings { events: 1, slots: 1, ..time_alone() };
    assert_eq!(settings.tier(), tier::ONE_EVENT);
    settings
}

pub fn calls(row: &Row) -> u64 {
    row.durations.buckets.iter().map(|count| count.get()).sum()
}

fn time(row: &Row) -> u64 {
    row.durations.sum.get().wrapping_add(row.other_time.get())
}

fn rows() -> impl Iterator<Item = &'static Row> {
    memory().rows.iter().filter(|row| time(row) != 0)
}

pub fn lost(loss: Loss) -> u64 {
    memory().cpu.lost.iter().map(|layer| layer[loss as usize].get()).sum()
}

fn is_selected(context: u64) -> bool {
    match Kind::unpack(context).unwrap() {
        (Kind::Softirq, number) => SELECTED_SOFTIRQS >> number & 1 != 0,
        (_, line) => line != UNWANTED_LINE,
    }
}

/// Runs a script, and holds the rows against what really happened.
fn check(
    settings: Settings,
    activities: &[Activity],
    disturbances: Vec<(u64, Disturbance)>,
) -> Result<(), TestCaseError> {
    world::reset(settings, disturbances);
    let started = world().clock.get();
    script::run(activities);
    let elapsed = world().clock.get() - started;

    let mut measured = BTreeMap::<u64, Truth>::new();
    for row in rows() {
        let (time, work) = (time(row), row.counts[settings.events as usize - 1].get());
        let sum = measured.entry(row.key.context.get()).or_default();
        (sum.calls, sum.work) = (sum.calls + calls(row), sum.work + work);
        prop_assert!((work..=elapsed).contains(&time), "time {time} for work {work} in {elapsed}");
        prop_assert!((work..=elapsed).contains(&row.counts[0].get()));
        prop_assert_eq!(row.counts[2].get(), row.counts[3].get(), "enabled and running");
        prop_assert!(row.durations.max.get() <= time && row.version.get() % 2 == 0);
        prop_assert!(row.nested.get() < 1000);
    }
    prop_assert!(rows().map(time).sum::<u64>() <= elapsed, "time was counted twice");

    let mut truth = world().truth.borrow().clone();
    truth.retain(|context, _| is_selected(*context));
    if world().skipped.get() + lost(Loss::Interrupted) == 0 {
        prop_assert_eq!(measured, truth);
        prop_assert_eq!(lost(Loss::Unpaired) + lost(Loss::TableFull), 0);
    } else {
        // A softirq run that was lost is counted as such, and the layer above it stays exact.
        let handlers = |all: &BTreeMap<u64, Truth>| -> Vec<_> {
            all.range(..Kind::Vector.context(0)).map(|(context, sum)| (*context, *sum)).collect()
        };
        prop_assert_eq!(handlers(&measured), handlers(&truth));
    }
    Ok(())
}

pub fn plain_handler(line: u32, work: u64) -> Handler {
    Handler { line, work, raises: None, nested: None }
}

#[test]
fn a_disturbance_before_any_step_leaves_every_row_exact() {
    let softirq = |number| Softirq { number, work: 1000, tasklet: Some(300) };
    let thread = vec![
        Part::Work(70),
        Part::Softirq(softirq(1)),
        Part::Sleep(5000),
        Part::Softirq(softirq(2)),
        Part::Work(30),
    ];
    let activities =
        [Activity::Softirq(softirq(0)), Activity::Thread(thread), Activity::Softirq(softirq(1))];
    let nested = Handler {
        nested: Some(Box::new(plain_handler(1, 900))),
        ..plain_handler(UNWANTED_LINE, 4000)
    };
    for (preemptible, disturbance) in
        [(false, Disturbance::Interrupt(nested)), (true, Disturbance::Preemption(7000, None))]
    {
        let settings = settings(preemptible, true);
        check(settings, &activities, Vec::new()).unwrap();
        let steps = world().open_steps.get();
        assert!(steps > 500);
        for step in 0..steps {
            check(settings, &activities, vec![(step, disturbance.clone())])
                .unwrap_or_else(|error| panic!("at step {step}: {error}"));
            assert_eq!((world().pending.borrow().len(), lost(Loss::Interrupted)), (0, 0));
        }
    }
}

/// The programs' own time is in every row, so times are compared in units far above it.
#[test]
fn with_time_alone_a_disturbance_before_any_step_stays_out_of_the_softirqs() {
    const LONG: u64 = 1_000_000;
    let softirq = |number| Softirq { number, work: LONG / 2, tasklet: None };
    let thread = vec![Part::Work(LONG), Part::Softirq(softirq(1)), Part::Softirq(softirq(2))];
    let activities = [Activity::Softirq(softirq(0)), Activity::Thread(thread)];
    let run = |disturbances| {
        world::reset(time_alone(), disturbances);
        script::run(&activities);
        let rows = rows().map(|row| (row.key.context.get(), (calls(row), time(row) / LONG)));
        rows.collect::<BTreeMap<_, _>>()
    };
    let contexts = [Kind::Softirq.context(0), Kind::Softirq.context(1), Kind::Thread.context(9)];
    let mut expected = BTreeMap::from(contexts.map(|context| (context, (1, 1))));
    assert_eq!(run(Vec::new()), expected);
    expected.insert(Kind::Hardirq.context(1), (1, 10));
    let mut parents = std::collections::BTreeSet::new();
    for step in 0..world().open_steps.get() {
        let interrupt = Disturbance::Interrupt(plain_handler(1, 5 * LONG));
        assert_eq!(run(vec![(step, interrupt)]), expected, "at step {step}");
        assert_eq!(lost(Loss::Interrupted) + lost(Loss::Unpaired), 0);
        let nested =
            |context| rows().find(|row| row.key.context.get() == context).unwrap().nested.get();
        parents.insert(contexts.map(nested));
    }
    // The thread has two softirqs in it, and the handler is in one context at most.
    assert!(parents.into_iter().eq([[0, 0, 2], [0, 0, 3], [0, 1, 2], [1, 0, 2]]));
}

#[test]
fn a_tasklet_is_a_call_of_its_functions_row_and_its_run_is_none() {
    let run = |tasklet| Activity::Softirq(Softirq { number: 0, work: 5, tasklet });
    check(settings(false, true), &[run(Some(300)), run(Some(400)), run(None)], Vec::new()).unwrap();
    let rows = rows().map(|row| (row.key.function.get(), calls(row), row.counts[1].get()));
    assert_eq!(rows.collect::<Vec<_>>(), [(0, 1, 30), (0xf00, 2, 700)]);
}

#[test]
fn a_softirq_that_never_gets_a_quiet_reading_is_counted_as_lost() {
    let flood = vec![(2, Disturbance::Interrupt(plain_handler(1, 10))); 200];
    let activities = [Activity::Softirq(Softirq { number: 0, work: 5, tasklet: None })];
    check(settings(false, false), &activities, flood.clone()).unwrap();
    assert_eq!((lost(Loss::Interrupted), calls(&memory().rows[0])), (1, 0));
    world::reset(time_alone(), flood);
    script::run(&activities);
    assert_eq!((lost(Loss::Interrupted), calls(&memory().rows[0])), (1, 0));
}

#[test]
fn a_parent_counts_only_the_pairs_directly_inside_it() {
    let nested = Handler { nested: Some(Box::new(plain_handler(1, 9))), ..plain_handler(2, 40) };
    let thread = vec![Part::Softirq(Softirq { number: 0, work: 5, tasklet: None })];
    check(
        settings(false, false),
        &[Activity::Thread(thread)],
        vec![(40, Disturbance::Interrupt(nested))],
    )
    .unwrap();
    let nested: Vec<_> = rows()
        .map(|row| (Kind::unpack(row.key.context.get()).unwrap(), row.nested.get()))
        .collect();
    assert_eq!(
        nested,
        [
            ((Kind::Softirq, 0), 1),
            ((Kind::Thread, 9), 1),
            ((Kind::Hardirq, 2), 1),
            ((Kind::Hardirq, 1), 0)
        ]
    );
}

#[test]
fn a_single_event_that_is_dead_at_either_end_counts_as_unread() {
    world::reset(one_event(), Vec::new());
    let cpu = &memory().cpu;
    for (at_entry, at_exit) in [(0, 0), (u64::MAX, 0), (0, u64::MAX), (0, 0)] {
        cpu.dead_counters.set(at_entry);
        hard::enter_handler(Simulated, cpu, 1, 0x100, true);
        world().work.set(world().work.get() + 50);
        cpu.dead_counters.set(at_exit);
        assert!(hard::exit(Simulated, cpu, Way::Handler, 0x100, || true));
    }
    let row = rows().next().unwrap();
    assert_eq!((calls(row), row.counts[0].get(), row.counts[1].get()), (4, 100, 2));
    assert_eq!(cpu.hard_total.slots[0].get(), 100);
}

#[test]
fn an_exit_drops_the_frames_whose_exits_were_missed() {
    world::reset(settings(false, false), Vec::new());
    let cpu = &memory().cpu;
    assert!(!hard::exit(Simulated, cpu, Way::Handler, 0x100, || true));
    hard::enter_handler(Simulated, cpu, 1, 0x100, true);
    hard::enter_handler(Simulated, cpu, 2, 0x200, true);
    assert!(!hard::exit(Simulated, cpu, Way::Handler, 0x700, || true));
    assert!(hard::exit(Simulated, cpu, Way::Handler, 0x100, || true));
    assert_eq!((cpu.hard_depth.get(), lost(Loss::Unpaired), rows().count()), (0, 1, 1));
}

#[test]
fn two_causes_take_turns_with_the_runs_that_they_share() {
    let raising =
        |line| Disturbance::Interrupt(Handler { raises: Some(0), ..plain_handler(line, 1) });
    world::reset(Settings { by_cause: 1, ..settings(false, true) }, Vec::new());
    // Taking turns by count would give one cause all the long runs.
    for work in [5000, 500].repeat(50) {
        [1, 2, 1].map(raising).iter().for_each(script::disturb);
        script::run(&[Activity::Softirq(Softirq { number: 0, work, tasklet: None })]);
    }
    let shares: Vec<_> =
        rows().filter(|row| row.key.context.get() == Kind::Softirq.context(0)).collect();
    let line = |row: &Row| memory().rows[row.key.cause.get() as usize - 1].key.context.get() as u32;
    let [first, second] = shares[..] else { panic!("{} rows", shares.len()) };
    assert_eq!((line(first), line(second), calls(first) + calls(second)), (1, 2, 100));
    assert_eq!(first.counts[1].get() + second.counts[1].get(), 50 * 2 * 5500);
    assert!(
        time(first).abs_diff(time(second))
            <= first.durations.max.get().max(second.durations.max.get())
    );
}

#[test]
fn a_raise_outside_interrupts_is_the_remote_calls_or_the_idle_tasks_or_the_tasks() {
    for (task, in_remote_call, expected) in
        [(0, 1, cause::REMOTE_CALL), (7, 1, cause::REMOTE_CALL), (0, 0, cause::IDLE)]
    {
        world::reset(Settings { by_cause: 1, ..settings(false, true) }, Vec::new());
        world().task.set(task);
        memory().cpu.in_remote_call.set(in_remote_call);
        crate::accounting::cause::raise(Simulated, &memory().cpu, 0);
        script::run(&[Activity::Softirq(Softirq { number: 0, work: 5, tasklet: None })]);
        assert_eq!(rows().map(|row| row.key.cause.get()).collect::<Vec<_>>(), [expected]);
    }
}

#[test]
fn a_task_that_raises_is_named_even_through_the_ipi_of_rps() {
    use crate::accounting::{cause, soft};
    world::reset(Settings { by_cause: 1, softirqs: u64::MAX, ..settings(false, true) }, Vec::new());
    let (cpu, net_rx) = (&memory().cpu, 3);
    world().task.set(7);
    cause::raise(Simulated, cpu, net_rx);
    soft::enter(Simulated, cpu, net_rx);
    cause::steer(cpu, cpu);
    soft::exit(Simulated, cpu, net_rx);
    world().task.set(8);
    cpu.in_remote_call.set(1);
    for _ in 0..2 {
        cause::raise(Simulated, cpu, net_rx);
        script::run(&[Activity::Softirq(Softirq { number: net_rx, work: 5, tasklet: None })]);
    }
    let raiser = |row: &Row| {
        let task = memory().rows.iter().find(|it| it.id.get() == row.key.cause.get());
        (task.map(|task| task.key.sender.pid.get()), calls(row))
    };
    assert_eq!(rows().map(raiser).collect::<Vec<_>>(), [(Some(7), 2), (None, 1)]);
}

#[test]
fn a_thread_that_sleeps_makes_one_call_with_its_first_victim() {
    for stack_gap in [72, 0] {
        world::reset(Settings { by_victim: 1, ..settings(true, true) }, Vec::new());
        world().stack_gap.set(stack_gap);
        // The first call lets the accounting measure the gap.
        let parts = vec![Part::Work(9000), Part::Sleep(50), Part::Work(10)];
        script::run(&[Activity::Thread(vec![Part::Work(1)]), Activity::Thread(parts)]);
        let rows = rows().map(|row| {
            (row.key.victim.pid.get(), calls(row), row.counts[1].get(), row.other_time.get())
        });
        assert_eq!(rows.collect::<Vec<_>>(), [(script::FIRST_TASK, 2, 9011, 0)]);
    }
}

#[test]
fn a_call_that_is_ended_before_the_gap_is_known_loses_no_time() {
    let parts = vec![Part::Work(9000), Part::Sleep(50), Part::Work(10)];
    check(settings(false, false), &[Activity::Thread(parts)], Vec::new()).unwrap();
}

#[test]
fn a_very_long_call_of_a_thread_is_counted_once() {
    let parts = vec![Part::Work(150_000_000), Part::Sleep(50), Part::Work(10)];
    let activities = [Activity::Thread(vec![Part::Work(1)]), Activity::Thread(parts)];
    check(settings(false, false), &activities, Vec::new()).unwrap();
    // The row was claimed, and changed by the first call, by an early piece and by the long call's end.
    let rows = rows().map(|row| (row.other_time.get(), row.version.get() / 2));
    assert_eq!(rows.collect::<Vec<_>>(), [(0, 4)]);
}

fn handler() -> impl Strategy<Value = Handler> {
    let plain = (1..=UNWANTED_LINE, 1..5000u64).prop_map(|(line, work)| plain_handler(line, work));
    (plain.clone(), prop::option::weighted(0.3, plain))
        .prop_map(|(outer, nested)| Handler { nested: nested.map(Box::new), ..outer })
}

fn softirq() -> impl Strategy<Value = Softirq> {
    (0..3u32, 1..5000u64, prop::option::of(1..5000u64))
        .prop_map(|(number, work, tasklet)| Softirq { number, work, tasklet })
}

pub fn activity() -> impl Strategy<Value = Activity> {
    let part = prop_oneof![
        (1..5000u64).prop_map(Part::Work),
        softirq().prop_map(Part::Softirq),
        (1..5000u64).prop_map(Part::Sleep)
    ];
    prop_oneof![
        (1..5000u64).prop_map(Activity::Work),
        softirq().prop_map(Activity::Softirq),
        prop::collection::vec(part, 1..5).prop_map(Activity::Thread),
    ]
}

pub fn disturbance() -> impl Strategy<Value = (u64, Disturbance)> {
    let preemption = (1..5000u64, prop::option::of(softirq()))
        .prop_map(|(work, softirq)| Disturbance::Preemption(work, softirq));
    (0..80u64, prop_oneof![3 => handler().prop_map(Disturbance::Interrupt), 1 => preemption])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(2014), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_interleaving_leaves_a_single_event_exact(
        activities in prop::collection::vec(activity(), 1..6),
        disturbances in prop::collection::vec(disturbance(), 0..12),
    ) {
        check(one_event(), &activities, disturbances)?;
    }

    #[test]
    fn any_interleaving_leaves_every_row_exact(
        preemptible: bool,
        split: bool,
        activities in prop::collection::vec(activity(), 1..6),
        disturbances in prop::collection::vec(disturbance(), 0..12),
    ) {
        check(settings(preemptible, split), &activities, disturbances)?;
    }
}
