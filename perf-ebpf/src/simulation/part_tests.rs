//! Callbacks, functions, devices, NAPI threads and work items, disturbed before every step.

use std::collections::BTreeMap;
use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::machine::Simulated as M;
use super::script::{
    self, Disturbance, FIRST_TASK, NAPI_TASK, WAITING_DEPTH, run_other_task, switch_to,
};
use super::tests::{calls, lost, settings};
use super::world::{self, Truth, count_call, memory, with_interrupts, work, world};
use crate::accounting::device::{self, Completion, EndedPoll, Packet};
use crate::accounting::{hard, part, soft, work as item};
use crate::layout::{Cpu, Kind, Loss, MAX_PART_DEPTH, Mechanism, Part, Row, Way, softirq};
use crate::settings::Settings;

const TICK_LINE: u32 = 1;
const TICK: u64 = 0x71c;
const BUDGET: u64 = 4;

pub fn cpu() -> &'static Cpu {
    &memory().cpu
}

fn with_parts(preemptible: bool) -> Settings {
    let [parts, scopes, by_callback, by_device, napi, work_items, task_calls] = [1; 7];
    let settings = Settings { softirqs: u64::MAX, ..settings(preemptible, false) };
    Settings { parts, scopes, by_callback, by_device, napi, work_items, task_calls, ..settings }
}

/// The truth knows a part by its device or else its function, and the rest by its context.
fn owner(row: &Row) -> u64 {
    match Kind::unpack(row.key.context.get()) {
        Some((Kind::Part, _)) if row.key.unit.is_set() => row.key.name[0].get(),
        Some((Kind::Part, _)) => row.key.function.get(),
        _ => row.key.context.get(),
    }
}

fn measured() -> BTreeMap<u64, Truth> {
    let mut sums = BTreeMap::<u64, Truth>::new();
    for row in memory().rows.iter().filter(|row| calls(row) != 0) {
        let sum = sums.entry(owner(row)).or_default();
        (sum.calls, sum.work) = (sum.calls + calls(row), sum.work + row.counts[1].get());
        assert!(row.durations.sum.get() <= world().clock.get() && row.nested.get() < 1000);
    }
    sums
}

fn packets_or_requests(device: u64) -> (u64, u64) {
    let rows = memory().rows.iter().filter(|row| calls(row) != 0 && owner(row) == device);
    rows.fold((0, 0), |sum, row| (sum.0 + row.work.get(), sum.1 + row.exhausted.get()))
}

fn callback(kind: Part, function: u64, body: impl FnOnce()) {
    part::enter_callback(M, cpu(), kind, function, || function);
    work(Some(function), 11);
    body();
    part::exit_callback(M, cpu(), kind, function);
    count_call(function);
}

fn function(function: u64, token: u64, body: impl FnOnce()) {
    part::enter_function(M, cpu(), Mechanism::Kprobe, || (function, token));
    work(Some(function), 130);
    body();
    work(Some(function), 7);
    part::exit_function(M, cpu(), || token);
    count_call(function);
}

pub fn handler(line: u32, body: impl FnOnce(u64)) {
    let (context, action) = (Kind::Hardirq.context(line), u64::from(line) << 8);
    with_interrupts(false, || {
        hard::enter_handler(M, cpu(), line.into(), action, true);
        body(context);
        hard::exit(M, cpu(), Way::Handler, action, || true);
    });
    count_call(context);
}

pub fn tick(amount: u64) {
    handler(TICK_LINE, |context| {
        work(Some(context), 3);
        callback(Part::Hrtimer, TICK, || work(Some(TICK), amount));
    });
}

pub fn softirq(number: u64, body: impl FnOnce(u64)) {
    let context = Kind::Softirq.context(number as u32);
    script::guarded("entry", || soft::enter(M, cpu(), number as u32));
    body(context);
    script::guarded("exit", || soft::exit(M, cpu(), number as u32));
    count_call(context);
}

/// A poll that is `owner`'s, or the backlog's if that is 0.
#[derive(Clone, Copy)]
struct Poll {
    owner: u64,
    packets: u64,
}

impl EndedPoll for Poll {
    fn napi(self) -> u64 {
        self.owner + 8
    }

    fn device(self) -> u64 {
        self.owner
    }

    fn function(self) -> u64 {
        0xb011
    }

    fn is_exhausted(self) -> bool {
        self.packets >= BUDGET
    }
}

#[derive(Clone, Copy)]
struct Buffer {
    device: u64,
    segments: u64,
    is_repeat: bool,
}

impl Packet for Buffer {
    fn device(self) -> u64 {
        self.device
    }

    fn queue(self) -> u64 {
        1
    }

    fn segments(self) -> u64 {
        self.segments
    }

    fn is_repeat(self) -> bool {
        self.is_repeat
    }
}

fn pass_up(stack_mark: u64, device: u64, segments: u64) {
    device::packet(M, cpu(), stack_mark, Buffer { device, segments, is_repeat: false });
}

/// Each packet is passed up again by a bridge, which is no packet of its own.
fn backlog(devices: &[u64]) {
    for device in devices {
        pass_up(500, *device, 0);
        work(Some(*device), *device);
        device::packet(M, cpu(), 400, Buffer { device: 0xb41d6e, segments: 0, is_repeat: true });
        work(Some(*device), 5);
    }
    device::poll_ended(M, cpu(), Poll { owner: 0, packets: devices.len() as u64 });
    devices.chunk_by(u64::eq).for_each(|run| count_call(run[0]));
}

/// GRO merges the packets into one.
fn poll(owner: u64, packets: u64) {
    work(Some(owner), 40);
    pass_up(300, owner, packets);
    work(Some(owner), 60);
    device::poll_ended(M, cpu(), Poll { owner, packets });
    count_call(owner);
}

fn completions(disks: &[u64]) {
    for disk in disks {
        device::completion(
            M,
            cpu(),
            || *disk,
            || Completion { operation: 0, bytes: 512, left: 512 },
        );
        work(Some(*disk), 90);
    }
    disks.chunk_by(u64::eq).for_each(|run| count_call(run[0]));
}

fn everything() {
    softirq(softirq::TIMER, |context| {
        work(Some(context), 20);
        callback(Part::Timer, 0xa0, || function(0xa1, 900, || function(0xa1, 800, || {})));
        work(Some(context), 30);
    });
    softirq(softirq::NET_RX, |context| {
        backlog(&[0xe0, 0xe0, 0xe1]);
        poll(0xe2, BUDGET);
        work(Some(context), 9);
    });
    softirq(4, |_| completions(&[0xd0, 0xd0, 0xd1]));

    switch_to(NAPI_TASK, true, 5000);
    poll(0xe3, 2);
    work(Some(Kind::Napi.context(0)), 17);
    switch_to(FIRST_TASK, false, WAITING_DEPTH);
    count_call(Kind::Napi.context(0));

    let context = Kind::Work.context(0);
    item::start(M, cpu(), 0x1000, || 0xf0);
    work(Some(context), 50);
    function(0xf1, 700, || {
        run_other_task(40, false, 3000, || work(None, 9000));
        softirq(softirq::HI, |_| callback(Part::Tasklet, 0xf2, || {}));
    });
    item::end(M, cpu(), 0x1000);
    count_call(context);
}

pub fn run(settings: Settings, disturbances: Vec<(u64, Disturbance)>, script: impl FnOnce()) {
    world::reset(settings, disturbances);
    with_interrupts(true, script);
}

fn assert_exact(note: impl core::fmt::Debug) {
    assert_eq!(measured(), *world().truth.borrow(), "{note:?}");
    let losses = [Loss::Part, Loss::Unpaired, Loss::Interrupted, Loss::TableFull].map(lost);
    assert_eq!(losses, [0; 4], "{note:?}");
}

#[test]
fn a_disturbance_before_any_step_leaves_every_part_exact() {
    for (preemptible, disturbance) in
        [(false, Disturbance::Tick(4000)), (true, Disturbance::Preemption(7000, None))]
    {
        run(with_parts(preemptible), Vec::new(), everything);
        assert_exact("undisturbed");
        for step in 0..world().open_steps.get() {
            run(with_parts(preemptible), vec![(step, disturbance.clone())], everything);
            assert_exact((step, &disturbance));
        }
        let counts = [0xe0, 0xe1, 0xe2, 0xe3, 0xd0, 0xd1].map(packets_or_requests);
        assert_eq!(counts, [(2, 0), (1, 0), (BUDGET, 1), (2, 0), (2, 0), (1, 0)]);
    }
}

#[test]
fn what_gro_flushes_after_an_exhausted_poll_is_counted_once_for_its_device() {
    let exhaust = || {
        pass_up(300, 0xe0, 1);
        device::poll_ended(M, cpu(), Poll { owner: 0xe0, packets: BUDGET });
        pass_up(900, 0xe0, BUDGET - 1);
    };
    run(with_parts(false), Vec::new(), || {
        softirq(softirq::NET_RX, |_| {
            // It is followed by another device's packets, by a poll that only cleans a transmit
            // ring, by its own next poll, and by the softirq's end.
            exhaust();
            poll(0xe1, 3);
            exhaust();
            device::poll_ended(M, cpu(), Poll { owner: 0xe2, packets: BUDGET });
            exhaust();
            exhaust();
        });
    });
    assert_eq!([0xe0, 0xe1, 0xe2].map(packets_or_requests), [(4 * BUDGET, 4), (3, 0), (0, 1)]);
}

#[test]
fn a_request_is_counted_once_however_often_it_is_completed() {
    let (read, write, flush, discard) = (0, 1, 2, 3);
    run(with_parts(false), Vec::new(), || {
        softirq(4, |_| {
            let complete = |disk, operation, bytes, left| {
                device::completion(M, cpu(), || disk, || Completion { operation, bytes, left });
            };
            // dm-multipath ends a request again once its data is complete.
            for operation in [read, write, discard] {
                complete(0xd0, operation, 4096, 4096);
                complete(0xd0, operation, 0, 0);
            }
            complete(0xd1, read, 512, 4096);
            complete(0xd1, read, 3584, 3584);
            complete(0xd2, flush, 0, 0);
        });
    });
    assert_eq!([0xd0, 0xd1, 0xd2].map(packets_or_requests), [(3, 0), (1, 0), (1, 0)]);
}

#[test]
fn calls_beyond_the_deepest_level_stay_in_their_caller_and_are_counted() {
    fn recurse(depth: u64) {
        function(0xa1, 1000 - depth, || {
            if depth > 1 {
                recurse(depth - 1)
            }
        });
    }
    run(with_parts(false), Vec::new(), || handler(2, |_| recurse(MAX_PART_DEPTH + 3)));
    let Truth { calls, work } = measured()[&0xa1];
    assert_eq!((calls, work), (MAX_PART_DEPTH, world().truth.borrow()[&0xa1].work));
    assert_eq!(lost(Loss::Part), 3);
}

#[test]
fn a_missed_return_is_counted_and_loses_no_time() {
    run(with_parts(false), Vec::new(), || {
        handler(2, |_| {
            function(0xa1, 900, || {
                part::enter_function(M, cpu(), Mechanism::Kprobe, || (0xa2, 800));
                work(Some(0xa1), 500);
            });
        });
    });
    assert_eq!((measured(), lost(Loss::Part)), (world().truth.borrow().clone(), 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_device_of_a_backlog_gets_its_own_packets_and_work(
        polls in prop::collection::vec(prop::collection::vec(0xe0..0xe4u64, 1..12), 1..4),
        ticks in prop::collection::vec(60..400u64, 0..8),
    ) {
        let ticks = ticks.into_iter().map(|steps| (steps, Disturbance::Tick(900))).collect();
        run(with_parts(false), ticks, || {
            softirq(softirq::NET_RX, |_| polls.iter().for_each(|devices| backlog(devices)));
        });
        assert_exact(&polls);
        for device in 0xe0..0xe4 {
            let sent = polls.iter().flatten().filter(|sent| **sent == device).count();
            prop_assert_eq!(packets_or_requests(device).0, sent as u64);
        }
    }
}
