//! Owners of packets, requests, timers and work items, disturbed before every step.

use std::collections::BTreeMap;
use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::machine::Simulated as M;
use super::part_tests::{cpu, handler, run, softirq};
use super::script::{Disturbance, FIRST_TASK, Handler, run_other_task};
use super::tests::{calls, lost, settings};
use super::world::{Truth, count_call, memory, with_interrupts, work, world};
use crate::accounting::device::Completion;
use crate::accounting::owner::{self, Buffer, Socket};
use crate::accounting::{ledger, part, work as item};
use crate::layout::{Kind, Layer, Loss, PAGE_ENTRIES, Part, Row, ownership, softirq};
use crate::settings::Settings;

const STACK: u64 = 0x10_0000;
const UNKNOWN: u64 = ownership::UNKNOWN;
const FORWARDED: u64 = ownership::FORWARDED;
const DROPPED: u64 = ownership::DROPPED;

fn with_owners(preemptible: bool) -> Settings {
    let [parts, scopes, by_owner, notes_owners, work_items, task_calls] = [1; 6];
    let settings = Settings { softirqs: u64::MAX, ..settings(preemptible, false) };
    Settings { parts, scopes, by_owner, notes_owners, work_items, task_calls, ..settings }
}

/// The truth knows a part by its cgroup, which is its task's number, or else by its state.
fn owner_of(row: &Row) -> u64 {
    match (Kind::unpack(row.key.context.get()), row.key.cause.get()) {
        (Some((Kind::Part, _)), ownership::KNOWN) => row.key.cgroup.get(),
        (Some((Kind::Part, _)), state) => state.max(UNKNOWN),
        _ => row.key.context.get(),
    }
}

fn measured() -> BTreeMap<u64, Truth> {
    let mut sums = BTreeMap::<u64, Truth>::new();
    for row in memory().rows.iter().filter(|row| calls(row) != 0) {
        let sum = sums.entry(owner_of(row)).or_default();
        (sum.calls, sum.work) = (sum.calls + calls(row), sum.work + row.counts[1].get());
    }
    sums
}

fn assert_exact(note: impl core::fmt::Debug) {
    assert_eq!(measured(), *world().truth.borrow(), "{note:?}");
    assert_eq!([Loss::Part, Loss::Unpaired, Loss::Split].map(lost), [0; 3], "{note:?}");
}

fn does(owner: u64, amount: u64) {
    work(Some(owner), amount);
    count_call(owner);
}

#[derive(Clone, Copy)]
struct Packet {
    address: u64,
    was_received: bool,
    /// The packet before it waits in a batch.
    follows_batched: bool,
}

impl Buffer for Packet {
    fn address(self) -> u64 {
        self.address
    }

    fn was_received(self) -> bool {
        self.was_received
    }

    fn next_of(self, _: u64) -> u64 {
        if self.follows_batched { STACK + 200 } else { 0 }
    }
}

/// A socket is its cgroup. Those below 10 are packet sockets.
impl Socket for u64 {
    fn address(self) -> u64 {
        self
    }

    fn is_internet(self) -> bool {
        self >= 10
    }

    fn inode(self) -> u64 {
        self
    }

    fn cgroup(self) -> u64 {
        self
    }
}

fn received(address: u64) -> Packet {
    Packet { address, was_received: true, follows_batched: false }
}

fn pass_up(address: u64, follows_batched: bool) {
    owner::passed_up(M, cpu(), STACK, Packet { address, was_received: false, follows_batched });
}

/// Odd sockets are TCP's, which answer.
fn arrive(address: u64, at: u64) {
    match at {
        UNKNOWN => {}
        FORWARDED => (0..2).for_each(|_| owner::left(M, cpu(), received(address), FORWARDED)),
        DROPPED => owner::left(M, cpu(), received(address), DROPPED),
        socket if socket % 2 == 0 => owner::readable(M, cpu(), socket),
        socket => {
            owner::segment(M, cpu(), socket, address);
            owner::left(M, cpu(), Packet { was_received: false, ..received(1) }, FORWARDED);
            owner::readable(M, cpu(), socket);
        }
    }
}

/// Each packet has the address of the last, is seen by tcpdump, and is passed up again by a bridge.
fn poll(ends: &[u64]) {
    for at in ends {
        pass_up(0x500, false);
        work(Some(*at), 30);
        owner::readable(M, cpu(), 9);
        owner::passed_up(M, cpu(), STACK - 100, received(0x500));
        arrive(0x500, *at);
        does(*at, *at);
    }
    owner::poll_ended(M, cpu());
}

/// The first packet gets the driver's work.
fn batch(ends: &[u64]) {
    work(Some(ends[0]), 70);
    (0..ends.len() as u64).for_each(|nth| pass_up(0x600 + nth, nth > 0));
    for (nth, at) in (0..).zip(ends) {
        arrive(0x600 + nth, *at);
        does(*at, 25);
    }
    owner::poll_ended(M, cpu());
}

fn ask(task: u64, object: u64) {
    run_other_task(task, false, 3000, || {
        with_interrupts(false, || ledger::note(M, cpu(), object, object + 1));
    });
}

fn expire(timer: u64, owner: u64, body: impl FnOnce()) {
    part::enter_callback(M, cpu(), Part::Timer, timer, || timer + 1);
    does(owner, 45);
    body();
    part::exit_callback(M, cpu(), Part::Timer, timer);
}

fn complete(bio: u64, owner: u64) {
    let whole = || Completion { operation: 0, bytes: 512, left: 512 };
    owner::completion(M, cpu(), whole, || (bio, bio + 1));
    does(owner, 90);
}

fn run_item(address: u64, owner: u64) {
    item::start(M, cpu(), address, || address + 1);
    work(Some(owner), 50);
    run_other_task(70, false, 3000, || work(None, 9000));
    does(owner, 8);
    item::end(M, cpu(), address);
    count_call(Kind::Work.context(0));
}

fn everything() {
    ask(40, 0x1000);
    ask(50, 0x2000);
    softirq(softirq::NET_RX, |context| {
        poll(&[20, UNKNOWN, 21, FORWARDED, DROPPED]);
        work(Some(context), 9);
        owner::poll_ended(M, cpu());
        batch(&[20, 20, 21, DROPPED]);
    });
    softirq(softirq::TIMER, |context| {
        // A delayed work item is queued by its timer.
        expire(0x1000, 40, || with_interrupts(false, || ledger::note(M, cpu(), 0x3000, 0x3001)));
        work(Some(context), 30);
        expire(0x9000, UNKNOWN, || {});
    });
    softirq(4, |_| {
        [(0x2000, 50), (0x9000, UNKNOWN)].into_iter().for_each(|(bio, owner)| complete(bio, owner))
    });
    run_item(0x3000, 40);
}

#[test]
fn a_disturbance_before_any_step_leaves_every_owner_exact() {
    let interrupt =
        Disturbance::Interrupt(Handler { line: 1, work: 400, raises: None, nested: None });
    for (preemptible, disturbance) in
        [(false, interrupt), (true, Disturbance::Preemption(7000, None))]
    {
        run(with_owners(preemptible), Vec::new(), everything);
        assert_exact("undisturbed");
        for step in 0..world().open_steps.get() {
            run(with_owners(preemptible), vec![(step, disturbance.clone())], everything);
            assert_exact((step, &disturbance));
        }
    }
}

#[test]
fn an_interrupt_does_not_work_for_the_task_that_it_hit() {
    run(with_owners(false), Vec::new(), || {
        [0x1000, 0x2000, 0x3000].into_iter().for_each(|timer| ask(40, timer));
        handler(2, |_| ledger::note(M, cpu(), 0x1000, 0x1001));
        with_interrupts(false, || {
            cpu().measured.set(0);
            ledger::mark(M, cpu(), Layer::Soft, true);
            ledger::note(M, cpu(), 0x2000, 0x2001);
            ledger::mark(M, cpu(), Layer::Soft, false);
            world().task.set(60);
            ledger::note(M, cpu(), 0x3000, 0x3001);
            world().task.set(FIRST_TASK);
            cpu().measured.set(1);
        });
        softirq(softirq::TIMER, |_| {
            for (timer, owner) in [(0x1000, UNKNOWN), (0x2000, UNKNOWN), (0x3000, 60)] {
                expire(timer, owner, || {});
            }
        });
    });
    assert_exact(());
}

#[test]
fn a_note_for_another_object_at_the_same_address_names_nobody() {
    run(with_owners(false), Vec::new(), || {
        ledger::note(M, cpu(), 0x1000, 0xdead);
        run_item(0x1000, UNKNOWN);
    });
    assert_exact(());
}

#[test]
fn the_oldest_note_makes_room_and_is_counted_once() {
    run(with_owners(false), Vec::new(), || {
        for nth in 0..=PAGE_ENTRIES as u64 {
            work(None, 5_000_000);
            ask(40 + nth, 0x1000 * (nth + 1));
        }
        softirq(softirq::TIMER, |_| {
            (1..=PAGE_ENTRIES as u64).for_each(|nth| expire(0x1000 * (nth + 1), 40 + nth, || {}));
            (0..3).for_each(|_| expire(0x1000, UNKNOWN, || {}));
        });
    });
    assert_eq!((measured(), lost(Loss::Split)), (world().truth.borrow().clone(), 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(24), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_packet_is_one_call_of_where_it_got_to(
        polls in prop::collection::vec(
            (any::<bool>(), prop::collection::vec(prop::sample::select(&[20, 21, 22, FORWARDED, DROPPED][..]), 1..9)),
            1..4,
        ),
    ) {
        run(with_owners(false), Vec::new(), || {
            softirq(softirq::NET_RX, |_| {
                polls.iter().for_each(|(is_batch, ends)| if *is_batch { batch(ends) } else { poll(ends) });
            });
        });
        assert_exact(&polls);
    }
}
