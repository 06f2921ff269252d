//! Wake-ups of watched tasks, by timers, interrupts and tasks that interrupt each other.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::machine::Simulated as M;
use super::script::{Disturbance, FIRST_TASK, OTHER_CPU, WATCHED_TASKS};
use super::world::{self, Quota, RING, memory, with_interrupts, work, world};
use crate::accounting::hard;
use crate::accounting::wakeup::timer::{self, Hrtimer};
use crate::accounting::wakeup::{self, TASK_WAKING, chain};
use crate::layout::{LateWakeup, Way, limit};
use crate::settings::Settings;

pub const TASK: u64 = WATCHED_TASKS.start;
pub const TASK_INTERRUPTIBLE: u64 = 1;

#[derive(Clone, Copy, Debug)]
pub enum Waker {
    /// Another task, which preempts whatever runs.
    Task,
    Handler,
    /// A handler that also raises a softirq, which does not run yet.
    Raising(u64),
    HardTimer,
    /// Its callback runs with interrupts on.
    SoftTimer,
}

/// What really happened to a task that waits for the CPU.
struct Woken {
    /// Its timer's time, or 0.
    due: u64,
    /// When the interrupt that woke it began, if one did.
    interrupted: Option<Range<u64>>,
    during: Range<u64>,
}

std::thread_local! {
    static WAITING: RefCell<BTreeMap<u64, Woken>> = RefCell::default();
}

pub fn start(disturbances: Vec<(u64, Disturbance)>) {
    start_with(Settings::default(), disturbances);
}

fn start_with(settings: Settings, disturbances: Vec<(u64, Disturbance)>) {
    let (softirqs, own_process) = (u64::MAX, u64::MAX);
    let settings = Settings { window: 1, lateness: 1, trace: 1, softirqs, own_process, ..settings };
    world::reset(settings, disturbances);
    WAITING.take();
}

pub fn now() -> u64 {
    world().clock.get()
}

/// As `try_to_wake_up`, it does nothing to a task that is awake.
pub fn try_to_wake_up(task: u64, due: u64, interrupted: Option<Range<u64>>) {
    if WAITING.with_borrow(|waiting| !waiting.contains_key(&task)) {
        let before = now();
        with_interrupts(false, || wakeup::wake(M, task, || Some(&memory().cpu)));
        WAITING.with_borrow_mut(|it| {
            it.insert(task, Woken { due, interrupted, during: before..now() })
        });
    }
}

fn run_timer(is_soft: bool, task: u64) {
    let (cpu, address, due) = (&memory().cpu, 2 * task + u64::from(is_soft), now());
    work(None, 50);
    timer::enter_timer(M, cpu, Hrtimer { address, is_soft, due, expiry: due + 10 }, |_| {});
    work(None, 5);
    try_to_wake_up(task, due, None);
    timer::exit_timer(M, cpu, address);
}

/// `body` gets the time within which the interrupt began.
pub fn in_hardirq(body: impl FnOnce(Range<u64>)) {
    with_interrupts(false, || {
        let before = now();
        hard::enter_vector(M, &memory().cpu, 0xec, true);
        body(before..now());
        hard::exit(M, &memory().cpu, Way::Vector, 0xec, || true);
    });
}

pub fn wake(waker: Waker, task: u64) {
    match waker {
        Waker::Task => {
            let preempted = world().task.get();
            switch_to(preempted + 1, 0);
            try_to_wake_up(task, 0, None);
            switch_to(preempted, TASK_INTERRUPTIBLE);
        }
        Waker::Handler => in_hardirq(|began| try_to_wake_up(task, 0, Some(began))),
        Waker::Raising(softirq) => in_hardirq(|began| {
            chain::raise(M, &memory().cpu, softirq);
            try_to_wake_up(task, 0, Some(began));
        }),
        Waker::HardTimer => in_hardirq(|_| run_timer(false, task)),
        Waker::SoftTimer => {
            in_hardirq(|_| timer::raise_soft_timers(M, &memory().cpu, |_| {}));
            with_interrupts(true, || run_timer(true, task));
        }
    }
}

/// The current task leaves the CPU in `state`.
pub fn switch_to(next: u64, state: u64) {
    world().task_state.set(state);
    with_interrupts(false, || wakeup::switch(M, &memory().cpu, false, world().task.get(), next));
    world().task.set(next);
}

fn run_and_sleep(task: u64) {
    switch_to(task, 0);
    switch_to(FIRST_TASK, TASK_INTERRUPTIBLE);
}

/// What `read` makes of each new record, and how many were overwritten.
fn drain<T>(read: impl Fn(&LateWakeup) -> T) -> (Vec<T>, u64) {
    let (ring, mut all) = (&memory().window.late_wakeups, Vec::new());
    let table = |index| memory().late_wakeups.get(index as usize);
    let overwritten = ring.drain(table, 0, |record| all.push(read(record)));
    (all, overwritten)
}

/// Runs each task that waits, and holds its record against what happened.
pub fn run_all_and_check() -> Result<(), TestCaseError> {
    for (task, woken) in WAITING.take() {
        let (before, sum_before) = (now(), memory().window.lateness.sum.get());
        run_and_sleep(task);
        let (records, overwritten) = drain(|it| {
            [&it.ids, &it.wait.timer.due, &it.wait.woken_at, &it.ran_at, &it.due]
                .map(|word| word.get())
        });
        prop_assert_eq!((records.len(), overwritten), (1, 0));
        let [ids, due, woken_at, ran_at, from] = records[0];
        prop_assert_eq!((ids, due), (task, woken.due));
        prop_assert!(woken.during.contains(&woken_at) && (before..now()).contains(&ran_at));
        match woken.interrupted {
            Some(began) => prop_assert!(began.contains(&from), "{from} is not in {began:?}"),
            None => prop_assert_eq!(from, if due == 0 { woken_at } else { due }),
        }
        prop_assert_eq!(memory().window.lateness.sum.get() - sum_before, ran_at - from);
    }
    Ok(())
}

#[test]
fn a_wakeup_before_any_step_of_a_soft_timer_is_not_taken_for_that_timers() {
    start(Vec::new());
    wake(Waker::SoftTimer, TASK);
    let steps = world().open_steps.get();
    assert!(steps > 10);
    for waker in [Waker::Task, Waker::Handler, Waker::HardTimer] {
        for step in 0..steps {
            start(vec![(step, Disturbance::Wake(waker, TASK + 1))]);
            wake(Waker::SoftTimer, TASK);
            assert_eq!(WAITING.with_borrow(BTreeMap::len), 2);
            run_all_and_check().unwrap_or_else(|error| panic!("{waker:?} at {step}: {error}"));
        }
    }
}

#[test]
fn a_task_that_is_woken_before_it_sleeps_waits_only_from_its_preemption() {
    for is_woken_first in [true, false] {
        start(Vec::new());
        switch_to(TASK, 0);
        is_woken_first.then(|| wake(Waker::Handler, TASK));
        let before = now();
        switch_to(FIRST_TASK, 0);
        let preempted = before..now();
        wake(Waker::HardTimer, TASK);
        run_and_sleep(TASK);
        let waits = drain(|it| (it.wait.was_preempted.get(), preempted.contains(&it.due.get())));
        assert_eq!((waits, memory().window.preemptions.get()), ((vec![(1, true)], 0), 1));
    }
}

/// The length of each recorded wait in thousands, to ten, its limit, and its throttled time.
fn throttled() -> Vec<[u64; 3]> {
    let thousands = |it: &LateWakeup| (it.ran_at.get() - it.due.get()) / 10_000 * 10;
    drain(|it| [thousands(it), it.wait.throttle.limit.get(), it.wait.throttle.time.get()]).0
}

fn pass_throttled(ns: u64) {
    work(None, ns);
    let throttled_time = world().quota.get().throttled_time + ns;
    world().quota.set(Quota { throttled_time, ..Quota::default() });
}

#[test]
fn a_task_that_is_throttled_on_its_way_to_user_space_has_one_wait() {
    let settings = Settings { queue_throttle_count: 1, task_throttled: 1, ..Settings::default() };
    let used_up = Quota { is_used_up: true, holds_task: false, throttled_time: 777 };
    start_with(settings, Vec::new());
    world().quota.set(used_up);
    wake(Waker::HardTimer, TASK);
    switch_to(TASK, 0);
    world().quota.set(Quota { holds_task: true, ..used_up });
    switch_to(FIRST_TASK, 0);
    pass_throttled(50_000);
    run_and_sleep(TASK);
    assert_eq!(throttled(), [[50, limit::QUOTA, 50_000]]);
    assert_eq!(memory().window.preemptions.get(), 0);

    // The quota is renewed in time, so the wait ended when the task got the CPU.
    start_with(settings, Vec::new());
    world().quota.set(used_up);
    wake(Waker::HardTimer, TASK);
    switch_to(TASK, 0);
    pass_throttled(50_000);
    switch_to(FIRST_TASK, TASK_INTERRUPTIBLE);
    assert_eq!(throttled(), [[0, limit::NONE, 0]]);
}

#[test]
fn a_queue_that_is_throttled_during_a_wait_is_noticed() {
    start_with(Settings { queue_throttle_count: 1, ..Settings::default() }, Vec::new());
    pass_throttled(777);
    wake(Waker::Task, TASK);
    wakeup::enqueue(M, TASK);
    work(None, 10_000);
    pass_throttled(50_000);
    run_and_sleep(TASK);
    assert_eq!(throttled(), [[60, limit::QUOTA, 50_000]]);
}

#[test]
fn a_wait_that_a_probe_missed_is_timed_by_the_scheduler_or_counted_as_lost() {
    for (scheduler_time, lengths, lost) in [(Some(30_000), vec![30, 50], 0), (None, vec![], 2)] {
        start(Vec::new());
        run_and_sleep(TASK);
        world().scheduler_time.set(scheduler_time);
        work(None, 80_000);
        run_and_sleep(TASK);

        wake(Waker::Task, TASK);
        work(None, 80_000);
        world().task.set(TASK);
        switch_to(FIRST_TASK, TASK_INTERRUPTIBLE);
        assert_eq!(Vec::from_iter(throttled().iter().map(|it| it[0])), lengths);
        assert_eq!(memory().window.untimed.get(), lost);
    }
}

#[test]
fn a_wait_that_outlasts_the_run_is_recorded_and_not_counted() {
    start(Vec::new());
    memory().window.late_threshold.set(u64::MAX);
    wake(Waker::Task, TASK);
    memory().window.until.set(now());
    wake(Waker::Task, TASK + 1);
    [TASK, TASK + 1].into_iter().for_each(run_and_sleep);
    assert_eq!(drain(|it| (it.ids.get(), it.is_unfinished.get())), (vec![(TASK, 1)], 0));
    assert_eq!(memory().window.lateness.sum.get(), 0);
}

#[test]
fn a_migration_names_the_cpu_that_the_task_has_waited_for() {
    start(Vec::new());
    wake(Waker::Handler, TASK);
    for state in [TASK_WAKING, 0, 0] {
        world().task_state.set(state);
        wakeup::migrate(M, TASK);
    }
    run_and_sleep(TASK);
    let moves =
        drain(|it| (it.wait.move_count.get(), it.wait.moves.each_ref().map(|it| it[1].get())));
    assert_eq!(moves.0, [(3, [0, OTHER_CPU])]);
}

#[test]
fn a_wait_that_finds_no_room_is_counted_as_lost() {
    start(Vec::new());
    WATCHED_TASKS.for_each(|task| wake(Waker::Handler, task));
    assert_eq!(memory().window.untimed.get(), 1);

    start(Vec::new());
    for _ in 0..RING + 3 {
        wake(Waker::Handler, TASK);
        WAITING.take();
        run_and_sleep(TASK);
    }
    assert_eq!(drain(|it| it.ids.get()), (vec![TASK; RING], 3));
}

fn wakeup_by(wakers: &'static [Waker]) -> impl Strategy<Value = (Waker, u64)> {
    (prop::sample::select(wakers), TASK..TASK + 4)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_wakeup_is_recorded_once_with_its_own_timer(
        rounds in prop::collection::vec(
            prop::collection::vec(wakeup_by(&[Waker::Task, Waker::Handler, Waker::HardTimer, Waker::SoftTimer]), 1..5),
            1..6,
        ),
        disturbances in prop::collection::vec((0..12u64, wakeup_by(&[Waker::Task, Waker::Handler, Waker::HardTimer])), 0..8),
    ) {
        start(disturbances.into_iter().map(|(steps, (waker, task))| (steps, Disturbance::Wake(waker, task))).collect());
        for round in rounds {
            for (waker, task) in round {
                wake(waker, task);
            }
            run_all_and_check()?;
        }
    }
}
