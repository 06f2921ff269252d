//! Wake-ups at the end of chains of interrupts, while other interrupts strike before every step.

use std::ops::Range;
use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::machine::Simulated as M;
use super::script::{Disturbance, FIRST_TASK, NAPI_TASK, THREAD_ACTION, THREAD_TASK};
use super::wakeup_tests::{
    TASK, TASK_INTERRUPTIBLE, Waker, in_hardirq, now, run_all_and_check, start, switch_to,
    try_to_wake_up, wake,
};
use super::world::{memory, with_interrupts, work, world};
use crate::accounting::wakeup::{self, chain};
use crate::accounting::{hard, soft};
use crate::layout::softirq::{HI, NET_RX, TASKLET};
use crate::layout::{HOPS, Way};

const PACKET: u64 = 0x5001;
const CALL: u64 = 0x6002;

/// What the work is handed on to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Softirq(u64),
    Backlog,
    NapiThread,
    RemoteCall,
}

/// The running code hands its work on.
fn hand_to(link: Link) {
    let cpu = &memory().cpu;
    match link {
        Link::Softirq(softirq) => with_interrupts(false, || chain::raise(M, cpu, softirq)),
        Link::Backlog => chain::queue_packet(M, cpu, PACKET, true),
        Link::NapiThread => with_interrupts(false, || wakeup::wake(M, NAPI_TASK, || Some(cpu))),
        Link::RemoteCall => chain::queue_call(M, cpu, CALL),
    };
}

fn in_softirq(softirq: u64, body: impl FnOnce()) {
    with_interrupts(true, || {
        soft::enter(M, &memory().cpu, softirq as u32);
        chain::enter_softirq(M, &memory().cpu, softirq);
        body();
        soft::exit(M, &memory().cpu, softirq as u32);
    });
}

fn in_thread(thread: u64, body: impl FnOnce()) {
    switch_to(thread, 0);
    with_interrupts(true, body);
    switch_to(FIRST_TASK, TASK_INTERRUPTIBLE);
}

/// Runs a link, some time after the work was handed to it.
fn run(link: Link, body: impl FnOnce()) {
    let cpu = &memory().cpu;
    work(None, 1000);
    match link {
        Link::Softirq(softirq) => in_softirq(softirq, body),
        Link::Backlog => in_softirq(NET_RX, || {
            chain::receive_packet(M, cpu, PACKET, 1);
            body();
            chain::end_poll(M, cpu);
        }),
        Link::NapiThread => in_thread(NAPI_TASK, || {
            body();
            chain::end_poll(M, cpu);
        }),
        Link::RemoteCall => in_hardirq(|_| {
            chain::enter_call(M, cpu, CALL);
            body();
            chain::exit_call(M, cpu);
        }),
    }
}

/// An interrupt whose handler asks for its thread. It gives the time within which it began.
fn interrupt_for_thread() -> Range<u64> {
    let (cpu, before) = (&memory().cpu, now());
    with_interrupts(false, || {
        hard::enter_handler(M, cpu, 9, THREAD_ACTION, true);
        let began = before..now();
        hard::exit(M, cpu, Way::Handler, THREAD_ACTION, || true);
        chain::ask_for_thread(M, cpu, THREAD_ACTION);
        if !world().is_pending.replace(true) && world().task.get() != THREAD_TASK {
            wakeup::wake(M, THREAD_TASK, || Some(cpu));
        }
        began
    })
}

/// An interrupt, its thread if `is_threaded`, and then these links, the last of which wakes the task.
fn run_chain(is_threaded: bool, links: &[Link]) {
    let mut began = 0..0;
    let go_on = |place: usize, began: &Range<u64>| match links.get(place) {
        Some(link) => hand_to(*link),
        None => try_to_wake_up(TASK, 0, Some(began.clone())),
    };
    if is_threaded {
        began = interrupt_for_thread();
        in_thread(THREAD_TASK, || {
            world().is_pending.set(false);
            go_on(0, &began);
        });
    } else {
        in_hardirq(|it| {
            began = it;
            go_on(0, &began);
        });
    }
    (1..).zip(links).for_each(|(next, link)| run(*link, || go_on(next, &began)));
}

#[test]
fn an_interrupt_before_any_step_of_a_chain_leaves_it_whole() {
    let links = [Link::NapiThread, Link::Backlog, Link::RemoteCall, Link::Softirq(TASKLET)];
    start(Vec::new());
    run_chain(true, &links);
    let steps = world().open_steps.get();
    assert!(steps > 100);
    for waker in [Waker::Handler, Waker::HardTimer, Waker::Raising(HI)] {
        for step in 0..steps {
            start(vec![(step, Disturbance::Wake(waker, TASK + 1))]);
            run_chain(true, &links);
            run_all_and_check().unwrap_or_else(|error| panic!("{waker:?} at {step}: {error}"));
        }
    }
}

#[test]
fn a_run_belongs_to_its_first_raise_whenever_the_second_comes() {
    start(Vec::new());
    run_chain(false, &[Link::Softirq(TASKLET)]);
    for step in 0..world().open_steps.get() {
        start(vec![(step, Disturbance::Wake(Waker::Raising(TASKLET), TASK + 1))]);
        run_chain(false, &[Link::Softirq(TASKLET)]);
        run_all_and_check().unwrap_or_else(|error| panic!("at {step}: {error}"));
    }
}

#[test]
fn the_chain_of_a_flood_is_no_older_than_the_last_round() {
    start(Vec::new());
    let (net_rx, mut round) = (Link::Softirq(NET_RX), 0..0);
    in_hardirq(|_| hand_to(net_rx));
    run(net_rx, || {
        let before = now();
        hand_to(net_rx);
        round = before..now();
    });
    run(net_rx, || try_to_wake_up(TASK, 0, Some(round)));
    run_all_and_check().unwrap();

    in_hardirq(|_| hand_to(Link::NapiThread));
    in_thread(NAPI_TASK, || {
        let before = now();
        chain::end_poll(M, &memory().cpu);
        try_to_wake_up(TASK, 0, Some(before..now()));
    });
    run_all_and_check().unwrap();

    // Two softirqs that raise each other.
    let (links, mut starts) = ([net_rx, Link::Softirq(TASKLET)], Vec::new());
    in_hardirq(|_| hand_to(net_rx));
    for turn in 0..20 {
        starts.push(now());
        run(links[turn % 2], || hand_to(links[1 - turn % 2]));
    }
    run(net_rx, || try_to_wake_up(TASK, 0, Some(starts[20 - HOPS]..now())));
    run_all_and_check().unwrap();
}

#[test]
fn a_thread_that_never_sleeps_serves_each_interrupt_in_turn() {
    start(Vec::new());
    let first = interrupt_for_thread();
    interrupt_for_thread();
    in_thread(THREAD_TASK, || {
        world().is_pending.set(false);
        let next = interrupt_for_thread();
        try_to_wake_up(TASK, 0, Some(first));
        world().is_pending.set(false);
        try_to_wake_up(TASK + 1, 0, Some(next));
    });
    run_all_and_check().unwrap();

    // Something else has the thread run, so no interrupt is behind what it does.
    world().is_pending.set(true);
    wakeup::wake(M, THREAD_TASK, || Some(&memory().cpu));
    in_thread(THREAD_TASK, || {
        world().is_pending.set(false);
        try_to_wake_up(TASK, 0, None);
    });
    wake(Waker::Task, TASK + 1);
    run_all_and_check().unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_chain_starts_at_its_interrupt(
        chains in prop::collection::vec(
            (any::<bool>(), prop::sample::subsequence(vec![Link::Softirq(TASKLET), Link::Backlog, Link::NapiThread, Link::RemoteCall], 0..=4).prop_shuffle()),
            1..4,
        ),
        disturbances in prop::collection::vec(
            (0..80u64, prop::sample::select(&[Waker::Handler, Waker::HardTimer, Waker::Raising(HI)][..]), TASK + 1..TASK + 4),
            0..8,
        ),
    ) {
        start(disturbances.into_iter().map(|(steps, waker, task)| (steps, Disturbance::Wake(waker, task))).collect());
        for (is_threaded, links) in chains {
            run_chain(is_threaded, &links);
            run_all_and_check()?;
        }
    }
}
