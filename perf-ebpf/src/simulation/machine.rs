use core::sync::atomic::Ordering::Relaxed;

use super::script::{self, NAPI_TASK, THREAD_ACTION, THREAD_TASK};
use super::world::{MISS_NS, Words, memory, step, words, world};
use crate::layout::{
    CallRecord, Cpu, Details, Distribution, Extra, Handoff, IndexEntry, Key, LateWakeup,
    LedgerPage, Loss, NAME_WORDS, PartStack, Process, Relay, Row, Sleepers, TaskState,
    TimerInterrupt, Window, WindowRecord, task_kind,
};
use crate::settings::{Configured, Settings, tier};
use crate::{Action, Handler, Machine, Queues, Scheduler, ThreadWakeup, Word};

#[derive(Clone, Copy)]
pub struct Simulated;

/// An action that is alone on its line, and whose name is kept under its own address.
impl Handler for u64 {
    fn address(self) -> u64 {
        self
    }

    fn next(self) -> u64 {
        0
    }

    fn dev_id(self) -> u64 {
        self
    }

    fn name(self) -> u64 {
        self
    }
}

fn name_at(address: u64) -> [u64; NAME_WORDS] {
    let mut bytes = [0; 8 * NAME_WORDS];
    if let Some(name) = world().names.borrow().get(&address) {
        bytes[..name.len()].copy_from_slice(name.as_bytes());
    }
    core::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word]))
}

impl Configured for Simulated {
    const TIER: u8 = tier::FULL;

    fn settings(self) -> Settings {
        world().settings.get()
    }
}

impl Machine for Simulated {
    fn clock(self) -> u64 {
        step();
        world().clock.get()
    }

    fn tick(self) -> u64 {
        world().clock.get() / 4_000_000
    }

    fn read_count(self, _: u64) -> Option<u64> {
        step();
        Some(world().work.get())
    }

    fn read_timed(self, _: u64) -> Option<[u64; 3]> {
        Some([self.clock(); 3])
    }

    fn run_unused_code(self) {
        let misses = world().cold_pages.take();
        world().clock.set(world().clock.get().wrapping_add(misses * MISS_NS));
        world().work.set(world().work.get().wrapping_add(misses));
    }

    fn row(self, id: u64) -> Option<&'static Row> {
        memory().rows.get((id as u32).checked_sub(1)? as usize)
    }

    fn details(self, _: &Cpu) -> Option<&'static Details> {
        Some(&memory().details)
    }

    fn index_entry(self, position: u64) -> Option<&'static IndexEntry> {
        memory().index.get(position as usize)
    }

    fn distribution(self, _: u64, _: Extra) -> Option<&'static Distribution> {
        None
    }

    fn call_record(self, index: u64) -> Option<&'static CallRecord> {
        memory().records.get(index as usize)
    }

    fn window_of(self, _: &Cpu) -> Option<&'static Window> {
        Some(&memory().window)
    }

    fn window_record(self, index: u64) -> Option<&'static WindowRecord> {
        memory().window_records.get(index as usize)
    }

    /// All objects share one.
    fn ledger_page(self, _: u64) -> Option<&'static LedgerPage> {
        Some(&memory().ledger)
    }

    fn log(self, _: Loss, _: u64) {}

    fn describe_action(self, _: &Cpu, action: u64, key: &Key) -> Action {
        key.dev_id.set(action);
        Action { irq: script::line_of(action), name: action, thread_fn: 0 }
    }

    fn read_name(self, address: u64, key: &Key) -> u64 {
        let name = name_at(address);
        key.name.iter().zip(name).for_each(|(word, value)| word.set(value));
        name.map(u64::to_ne_bytes).as_flattened().iter().take_while(|byte| **byte != 0).count()
            as u64
    }

    fn read_name_words(self, cpu: &Cpu, address: u64, bytes: u64) -> bool {
        cpu.name[..bytes as usize / 8]
            .iter()
            .zip(name_at(address))
            .for_each(|(word, value)| word.set(value));
        true
    }

    fn describe_napi(self, _: u64, _: &Key) -> u64 {
        0
    }

    fn read_device_name(self, device: u64, _: u64, key: &Key) {
        key.name[0].set(device);
    }

    fn network_namespace(self, _: u64) -> u64 {
        0
    }

    fn link_of(self, _: u64) -> u64 {
        0
    }

    fn merges_packets(self, _: u64) -> bool {
        true
    }

    fn receive_queues(self, _: u64) -> Queues {
        Queues::One
    }

    fn has_xdp(self, _: u64) -> bool {
        false
    }

    fn describe_current(self, process: &Process) {
        process.pid.set(world().task.get());
    }

    fn current_cgroup(self) -> u64 {
        world().task.get()
    }

    fn current_is_watched(self) -> bool {
        true
    }

    fn current_is_idle(self) -> bool {
        world().task.get() == 0
    }

    fn current_is_ksoftirqd(self, _: &Cpu) -> bool {
        false
    }

    fn as_measured_thread(self, task: u64) -> Option<ThreadWakeup> {
        if task == NAPI_TASK {
            return Some(ThreadWakeup { action: task_kind::NAPI, has_work: true });
        }
        let has_work = self.saved_stack_pointer(task) == script::WAITING_DEPTH;
        (task == THREAD_TASK).then_some(ThreadWakeup { action: THREAD_ACTION, has_work })
    }

    fn is_secondary_thread(self, _: u64, _: &Key) -> bool {
        false
    }

    fn woken_secondary(self, _: u64) -> Option<u64> {
        None
    }

    fn state_of(self, _: u64) -> u64 {
        world().task_state.get()
    }

    fn saved_stack_pointer(self, task: u64) -> u64 {
        world().stack_pointers.borrow().get(&task).copied().unwrap_or(script::WAITING_DEPTH)
    }

    fn has_started(self, _: u64) -> bool {
        true
    }

    fn wakeup(self, _: u64) -> Option<&'static [Word; 3]> {
        Some(&memory().wakeup)
    }

    fn park(self, task: u64, state: &TaskState) -> bool {
        save(task, state)
    }

    fn parked(self, _: u64) -> Option<&'static TaskState> {
        unreachable!("no action has a secondary thread")
    }

    fn discard_parked(self, _: u64) -> bool {
        unreachable!("no action has a secondary thread")
    }

    fn unpark(self, task: u64, state: &TaskState) -> bool {
        restore(task, state)
    }

    fn park_parts(self, task: u64, stack: &PartStack) -> bool {
        save(!task, stack)
    }

    fn unpark_parts(self, task: u64, stack: &PartStack) {
        restore(!task, stack);
    }
}

/// A task's ids are its address.
impl Scheduler for Simulated {
    fn current_cpu(self) -> u64 {
        0
    }

    fn current_ids(self) -> u64 {
        world().task.get()
    }

    fn current_own_ids(self) -> u64 {
        self.current_ids()
    }

    fn times_current(self) -> bool {
        self.times(self.current_ids())
    }

    fn times(self, ids: u64) -> bool {
        script::WATCHED_TASKS.contains(&ids)
    }

    fn ids_of(self, task: u64) -> u64 {
        task
    }

    fn cpu_of(self, _: u64) -> u64 {
        script::OTHER_CPU
    }

    fn run_state(self, _: u64) -> u64 {
        world().task_state.get()
    }

    fn priority_of(self, _: u64) -> i64 {
        120
    }

    fn name_of(self, task: u64) -> [u64; 2] {
        let name = match task {
            THREAD_TASK => b"irq/9-it",
            NAPI_TASK => b"napi/eth",
            _ => b"ordinary",
        };
        [u64::from_le_bytes(*name), 0]
    }

    fn is_kernel_thread(self, task: u64) -> bool {
        [THREAD_TASK, NAPI_TASK].contains(&task)
    }

    fn time_since_queued(self, _: u64) -> Option<u64> {
        world().scheduler_time.get()
    }

    fn time_since_arrival(self, _: u64) -> Option<u64> {
        world().scheduler_time.get()
    }

    fn queue_of(self, _: u64) -> u64 {
        1
    }

    fn is_over_quota(self, _: u64) -> bool {
        world().quota.get().is_used_up
    }

    fn is_throttled(self, _: u64) -> bool {
        world().quota.get().holds_task
    }

    fn throttled_time(self, _: u64) -> u64 {
        world().quota.get().throttled_time
    }

    fn throttled_cgroup(self, _: u64) -> u64 {
        1
    }

    fn is_rt_throttled(self, _: u64) -> bool {
        false
    }

    fn replenished_at(self, _: u64) -> u64 {
        0
    }

    fn has_yielded(self, _: u64) -> Option<bool> {
        Some(false)
    }

    fn thread_of(self, _: u64) -> u64 {
        THREAD_TASK
    }

    fn secondary_of(self, _: u64) -> u64 {
        0
    }

    fn is_pending(self, _: u64) -> bool {
        step();
        world().is_pending.get()
    }

    fn read_interface_name(self, device: u64, name: &[Word; 2]) {
        name[0].set(device);
    }

    fn handoff(self, address: u64) -> Option<&'static Handoff> {
        memory().handoffs.get(address as usize % 4)
    }

    fn relay(self, ids: u64) -> Option<&'static Relay> {
        memory().relays.get(ids as usize % 4)
    }

    fn sleepers(self, _: u64) -> Option<&'static Sleepers> {
        Some(&memory().sleepers)
    }

    fn late_wakeup(self, index: u64) -> Option<&'static LateWakeup> {
        memory().late_wakeups.get(index as usize)
    }

    fn timer_interrupt(self, index: u64) -> Option<&'static TimerInterrupt> {
        memory().timer_interrupts.get(index as usize)
    }
}

fn save(key: u64, state: &impl Words) -> bool {
    world()
        .parked
        .borrow_mut()
        .insert(key, words(state).iter().map(|word| word.load(Relaxed)).collect());
    true
}

fn restore(key: u64, state: &impl Words) -> bool {
    let Some(saved) = world().parked.borrow_mut().remove(&key) else { return false };
    words(state).iter().zip(saved).for_each(|(word, value)| word.store(value, Relaxed));
    true
}
