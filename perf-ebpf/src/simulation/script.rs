//! What the simulated kernel does, calling the accounting where the real one has tracepoints.

use std::boxed::Box;
use std::vec::Vec;

use super::machine::Simulated as M;
use super::world::{count_call, memory, with_interrupts, work, world};
use crate::accounting::{cause, hard, part, soft, task};
use crate::layout::{self, Kind, Way};

pub const FIRST_TASK: u64 = 1;
pub const THREAD_TASK: u64 = 2;
pub const NAPI_TASK: u64 = 3;
/// The tasks whose wake-ups are timed. They share one place among the sleepers, which holds four.
pub const WATCHED_TASKS: std::ops::Range<u64> = 100..105;
pub const OTHER_CPU: u64 = 7;
pub const THREAD_ACTION: u64 = 0x900;
/// The stack pointer of a thread that waits for an interrupt. Stacks grow down.
pub const WAITING_DEPTH: u64 = 10_000;
/// Nothing on this line is selected.
pub const UNWANTED_LINE: u32 = 3;

pub fn line_of(action: u64) -> u32 {
    (action >> 8) as u32
}

#[derive(Clone, Debug)]
pub struct Handler {
    pub line: u32,
    pub work: u64,
    pub raises: Option<u32>,
    pub nested: Option<Box<Handler>>,
}

#[derive(Clone, Debug)]
pub struct Softirq {
    pub number: u32,
    pub work: u64,
    pub tasklet: Option<u64>,
}

/// A part of a threaded handler's call.
#[derive(Clone, Debug)]
pub enum Part {
    Work(u64),
    Softirq(Softirq),
    /// An interruptible sleep, during which another task works.
    Sleep(u64),
}

#[derive(Clone, Debug)]
pub enum Activity {
    Work(u64),
    Softirq(Softirq),
    Thread(Vec<Part>),
}

/// What can strike between any two steps.
#[derive(Clone, Debug)]
pub enum Disturbance {
    Interrupt(Handler),
    /// An interrupt that runs a timer's callback.
    Tick(u64),
    /// Something wakes a watched task.
    Wake(super::wakeup_tests::Waker, u64),
    /// Another task works, and may run a softirq of its own.
    Preemption(u64, Option<Softirq>),
}

pub fn run(activities: &[Activity]) {
    with_interrupts(true, || {
        for activity in activities {
            match activity {
                Activity::Work(amount) => work(None, *amount),
                Activity::Softirq(softirq) => run_softirq(softirq),
                Activity::Thread(parts) => run_thread(parts),
            }
        }
    });
}

pub fn disturb(disturbance: &Disturbance) {
    let in_softirq = is_in_softirq();
    match disturbance {
        Disturbance::Interrupt(handler) => with_interrupts(false, || run_handler(handler, 0)),
        Disturbance::Tick(amount) => with_interrupts(false, || super::part_tests::tick(*amount)),
        Disturbance::Wake(waker, task) => super::wakeup_tests::wake(*waker, *task),
        Disturbance::Preemption(..)
            if in_softirq && world().settings.get().preemptible_softirqs == 0 => {}
        Disturbance::Preemption(amount, softirq) => {
            run_other_task(world().task.get() + 10, true, 5000, || {
                work(None, *amount);
                softirq.iter().for_each(run_softirq);
            })
        }
    }
}

fn is_in_softirq() -> bool {
    with_interrupts(false, || memory().cpu.task.soft.open.is_set())
        || !world().active_programs.borrow().is_empty()
}

fn run_handler(handler: &Handler, depth: u64) {
    let (cpu, context) = (&memory().cpu, Kind::Hardirq.context(handler.line));
    let action = u64::from(handler.line) << 8 | depth;
    hard::enter_handler(M, cpu, handler.line.into(), action, handler.line != UNWANTED_LINE);
    work(Some(context), handler.work);
    handler.raises.into_iter().for_each(|softirq| cause::raise(M, cpu, softirq));
    handler.nested.iter().for_each(|nested| run_handler(nested, depth + 1));
    work(Some(context), handler.work);
    hard::exit(M, cpu, Way::Handler, action, || true);
    count_call(context);
}

pub fn guarded(program: &'static str, body: impl FnOnce()) {
    let world = world();
    if world.active_programs.borrow().contains(&program) {
        return world.skipped.set(world.skipped.get() + 1);
    }
    world.active_programs.borrow_mut().push(program);
    body();
    world.active_programs.borrow_mut().pop();
}

fn run_softirq(softirq: &Softirq) {
    let (cpu, context) = (&memory().cpu, Kind::Softirq.context(softirq.number));
    guarded("entry", || soft::enter(M, cpu, softirq.number));
    work(Some(context), softirq.work);
    if let Some(amount) = softirq.tasklet.filter(|_| world().settings.get().tasklet_calls != 0) {
        let tasklet = layout::Part::Tasklet;
        guarded("tasklet entry", || part::enter_callback(M, cpu, tasklet, 1, || 0xf00));
        work(Some(context), amount);
        guarded("tasklet exit", || part::exit_callback(M, cpu, tasklet, 1));
    }
    work(Some(context), softirq.work);
    guarded("exit", || soft::exit(M, cpu, softirq.number));
    count_call(context);
}

fn run_thread(parts: &[Part]) {
    let context = Kind::Thread.context(line_of(THREAD_ACTION));
    switch_to(THREAD_TASK, true, 5000);
    for part in parts {
        match part {
            Part::Work(amount) => work(Some(context), *amount),
            Part::Softirq(softirq) => run_softirq(softirq),
            Part::Sleep(amount) => {
                run_other_task(THREAD_TASK + 10, false, WAITING_DEPTH - 200, || work(None, *amount))
            }
        }
    }
    switch_to(FIRST_TASK, false, WAITING_DEPTH);
    count_call(context);
}

/// Lets another task run, and comes back.
pub fn run_other_task(other: u64, preempted: bool, depth: u64, body: impl FnOnce()) {
    let task = world().task.get();
    switch_to(other, preempted, depth);
    body();
    switch_to(task, false, 7000);
}

pub fn switch_to(next: u64, preempted: bool, depth: u64) {
    let world = world();
    let prev = world.task.get();
    world.task_state.set(1);
    let switch = task::Switch { preempted, prev, next, stack_mark: depth + world.stack_gap.get() };
    with_interrupts(false, || task::switch(M, &memory().cpu, switch));
    world.stack_pointers.borrow_mut().insert(prev, depth);
    world.task.set(next);
}
