//! The state of the simulated CPU, and the passing of its time.
#![allow(unsafe_code)]

use std::boxed::Box;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::vec::Vec;

use super::script::{self, Disturbance};
use crate::Word;
use crate::layout::{
    CallRecord, Cpu, Details, Handoff, IndexEntry, Kind, LAYERS, LateWakeup, LedgerPage, PartStack,
    Relay, Row, SOFTIRQS, Sleepers, TaskState, TimerInterrupt, WINDOW_RINGS, Window, WindowRecord,
};
use crate::settings::Settings;

pub const ROWS: usize = 32;
pub const INDEX: usize = 64;
/// The rows of each workspace, which come after those. A quarter are for whole contexts.
const WORKSPACE_ROWS: usize = 16;
pub const RING: usize = 4;
pub const MISS_NS: u64 = 100;

/// Counter 0 is read with its times. It and the clock also count the probe's own steps.
/// Counter 1 counts work alone, so it must come out exact.
pub const COUNTERS: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Truth {
    pub calls: u64,
    pub work: u64,
}

/// The quota of the cgroup that all tasks are in.
#[derive(Clone, Copy, Default)]
pub struct Quota {
    pub is_used_up: bool,
    pub holds_task: bool,
    pub throttled_time: u64,
}

#[repr(C)]
pub struct Memory {
    pub cpu: Cpu,
    pub details: Details,
    pub rows: [Row; ROWS + LAYERS * WORKSPACE_ROWS],
    pub index: [IndexEntry; INDEX * (1 + LAYERS)],
    pub records: [CallRecord; LAYERS * RING],
    pub wakeup: [Word; 3],
    pub ledger: LedgerPage,
    pub window: Window,
    pub window_records: [WindowRecord; WINDOW_RINGS * RING],
    pub sleepers: Sleepers,
    pub handoffs: [Handoff; 4],
    pub relays: [Relay; 4],
    pub late_wakeups: [LateWakeup; RING],
    pub timer_interrupts: [TimerInterrupt; RING],
}

#[derive(Default)]
pub struct World {
    pub settings: Cell<Settings>,
    pub clock: Cell<u64>,
    pub work: Cell<u64>,
    /// The gauge's next walk has so many misses. Each takes [`MISS_NS`], and counts as one of `work`.
    pub cold_pages: Cell<u64>,
    /// Steps taken with interrupts on.
    pub open_steps: Cell<u64>,
    pub interrupts_on: Cell<bool>,
    /// What strikes, each after so many more steps with interrupts on.
    pub pending: RefCell<VecDeque<(u64, Disturbance)>>,
    /// The softirq programs that are running. The kernel skips one that is.
    pub active_programs: RefCell<Vec<&'static str>>,
    pub skipped: Cell<u64>,
    pub task: Cell<u64>,
    pub stack_pointers: RefCell<BTreeMap<u64, u64>>,
    /// How far the switch program's arguments lie from the saved stack pointer.
    pub stack_gap: Cell<u64>,
    pub task_state: Cell<u64>,
    /// The interrupt thread has an interrupt that it has yet to take up.
    pub is_pending: Cell<bool>,
    pub quota: Cell<Quota>,
    /// How long ago a task was queued, or got the CPU, by the scheduler's statistics.
    pub scheduler_time: Cell<Option<u64>>,
    pub parked: RefCell<BTreeMap<u64, Vec<u64>>>,
    /// The names of handlers, by their addresses.
    pub names: RefCell<BTreeMap<u64, std::string::String>>,
    pub truth: RefCell<BTreeMap<u64, Truth>>,
}

std::thread_local! {
    static WORLD: &'static World = Box::leak(Box::default());
    // SAFETY: `Memory` is made of words, for which zero is valid.
    static MEMORY: &'static Memory = Box::leak(unsafe { Box::new_zeroed().assume_init() });
}

pub fn world() -> &'static World {
    WORLD.with(|world| *world)
}

pub fn memory() -> &'static Memory {
    MEMORY.with(|memory| *memory)
}

/// Marks the layout types that tests copy and clear as a whole.
pub trait Words {}
impl Words for Memory {}
impl Words for TaskState {}
impl Words for PartStack {}

pub fn words<T: Words>(value: &T) -> &[core::sync::atomic::AtomicU64] {
    // SAFETY: the type is words, and padding that was zeroed when it was allocated.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<T>() / 8) }
}

/// Starts afresh, with counters close enough to their end to wrap.
pub fn reset(settings: Settings, pending: Vec<(u64, Disturbance)>) {
    let (world, cpu) = (world(), &memory().cpu);
    world.interrupts_on.set(false);
    words(memory()).iter().for_each(|word| word.store(0, core::sync::atomic::Ordering::Relaxed));
    cpu.measured.set(1);
    cpu.softirq_rows.set(1);
    for (softirq, row) in (0..).zip(&memory().rows[..SOFTIRQS]) {
        row.key.context.set(Kind::Softirq.context(softirq));
    }
    for (pool, rows, index) in
        [(&cpu.soft_pool, 11..22, 0), (&cpu.hard_pool, 22..33, INDEX as u64 / 2)]
    {
        let range = if settings.split == 0 { &pool.whole } else { &pool.split };
        range.first_row.set(rows.start);
        range.next_row.set(rows.start);
        range.limit.set(rows.end);
        pool.index_start.set(index);
        pool.index_mask.set(INDEX as u64 / 2 - 1);
    }
    for (layer, workspace) in memory().details.workspaces.iter().enumerate() {
        let (pool, first) = (&workspace.pool, (1 + ROWS + layer * WORKSPACE_ROWS) as u64);
        let (middle, end) = (first + WORKSPACE_ROWS as u64 / 4, first + WORKSPACE_ROWS as u64);
        for (range, rows) in [(&pool.whole, first..middle), (&pool.split, middle..end)] {
            range.next_row.set(rows.start);
            range.limit.set(rows.end);
        }
        pool.index_start.set(((1 + layer) * INDEX) as u64);
        pool.index_mask.set(INDEX as u64 - 1);
    }
    let firsts = || (0..).step_by(RING);
    for (first, ring) in firsts().zip(&cpu.rings).chain(firsts().zip(&memory().window.rings)) {
        ring.lay_out(first, RING as u32);
    }
    memory().window.late_wakeups.lay_out(0, RING as u32);
    memory().window.timer_interrupts.lay_out(0, RING as u32);
    memory().window.until.set(u64::MAX);
    world.is_pending.set(false);
    world.quota.take();
    world.scheduler_time.take();
    world.settings.set(settings);
    world.clock.set(1000);
    world.work.set(u64::MAX - 50_000);
    world.open_steps.set(0);
    world.skipped.set(0);
    world.cold_pages.set(0);
    world.stack_gap.set(72);
    world.task.set(script::FIRST_TASK);
    *world.pending.borrow_mut() = pending.into();
    world.stack_pointers.borrow_mut().clear();
    world.parked.borrow_mut().clear();
    world.truth.borrow_mut().clear();
    world.names.borrow_mut().clear();
}

/// One step of the probe. If interrupts are on, one may strike first.
pub fn step() {
    let world = world();
    world.clock.set(world.clock.get() + 1);
    if !world.interrupts_on.get() {
        return;
    }
    world.open_steps.set(world.open_steps.get() + 1);
    let due = {
        let mut pending = world.pending.borrow_mut();
        match pending.front_mut() {
            Some((0, _)) => pending.pop_front(),
            Some((steps, _)) => {
                *steps -= 1;
                None
            }
            None => None,
        }
    };
    if let Some((_, disturbance)) = due {
        script::disturb(&disturbance);
    }
}

/// Work of `context`, or of no context.
pub fn work(context: Option<u64>, amount: u64) {
    let world = world();
    step();
    world.clock.set(world.clock.get() + amount);
    world.work.set(world.work.get().wrapping_add(amount));
    if let Some(context) = context {
        world.truth.borrow_mut().entry(context).or_default().work += amount;
    }
}

pub fn count_call(context: u64) {
    world().truth.borrow_mut().entry(context).or_default().calls += 1;
}

pub fn with_interrupts<T>(on: bool, body: impl FnOnce() -> T) -> T {
    let before = world().interrupts_on.replace(on);
    let result = body();
    world().interrupts_on.set(before);
    result
}
