//! `struct task_struct` and `struct kthread`, from our own threads and the kernel's workers.

use std::io::{self, Read};
use std::sync::mpsc;
use std::time::Duration;
use std::{iter, thread};

use perf_core::{CpuSet, Root};
use rustix::process::MachineCheckMemoryCorruptionKillPolicy as KillPolicy;
use rustix::process::{getpriority_process, set_machine_check_memory_corruption_kill_policy};

use super::members::Members;
use super::memory::{Block, Memory, Thread};
use crate::backend::ebpf::checks::isolation::isolated_cpus;
use crate::thread::{affinity, signal};

/// That of the thread that does the survey. With its NUL it fills `comm`.
pub(super) const NAME: &str = "perf-irq-survey";
const TASK: &str = "task_struct";
/// More pointers than any `task_struct` has room for before its last member that we read.
const TASK_SLOTS: usize = 2048;
const PF_MCE_EARLY: u32 = 0x800_0000;
const TASK_INTERRUPTIBLE: u32 = 1;
const DEFAULT_PRIO: i32 = 120;
const KTHREADD: u32 = 2;
/// The most that a task switch saves, up to the stack pointer.
const SAVED_REGISTERS: usize = 12;
const LARGEST_STACK: u64 = 64 << 10;
/// It ends a walk through a list that changes meanwhile.
const MOST_TASKS: usize = 1024;

/// The way to the kernel's threads.
pub(super) struct KernelThreads {
    kthreadd: u64,
    family: Family,
    comm: usize,
}

/// The offsets of `real_parent`, `children` and `sibling`.
#[derive(Clone, Copy)]
struct Family {
    parent: u64,
    children: u64,
    sibling: u64,
}

impl Family {
    fn children_of(self, memory: &Memory, parent: u64) -> impl Iterator<Item = u64> {
        let head = parent + self.children;
        let links = iter::successors(Some(head), |link| Some(memory.read_pointer(*link))).skip(1);
        let tasks = links.take_while(move |link| *link != head && memory.is_pointer(*link));
        let tasks = tasks.map(move |link| link - self.sibling).take(MOST_TASKS);
        tasks.take_while(move |task| memory.read_pointer(task + self.parent) == parent)
    }
}

impl KernelThreads {
    pub fn named(&self, memory: &Memory, start: &str) -> impl Iterator<Item = u64> {
        let has_name =
            move |task: &u64| memory.read(task + self.comm as u64, 16).has_text(0, start);
        self.family.children_of(memory, self.kthreadd).filter(has_name)
    }
}

fn read_task(memory: &Memory, task: u64) -> Block {
    memory.read(task, TASK_SLOTS * memory.pointer_size())
}

/// It takes two CPUs to move between. A task can't migrate to an isolated one.
pub(super) fn find_cpu(memory: &Memory, members: &mut Members) -> Option<()> {
    let cpus = CpuSet::online(&Root::host()).ok()?.difference(&isolated_cpus());
    let cpus: CpuSet = cpus.iter().filter(|cpu| affinity::pin(*cpu)).take(2).collect();
    let on = |cpu| affinity::pin(cpu).then(|| (cpu, read_task(memory, memory.own.task)));
    let (first, second) = (cpus.iter().next()?, cpus.iter().nth(1)?);
    // A counter could go from one of the numbers to the other, but not back.
    let copies = [on(second)?, on(first)?, on(second)?];
    let at =
        copies[0].1.ints().find(|at| copies.iter().all(|(cpu, task)| task.u32(*at) == *cpu))?;
    members.set(TASK, "cpu", at);
    Some(())
}

pub(super) fn find(memory: &Memory, members: &mut Members) -> Option<KernelThreads> {
    let (task, word) = (read_task(memory, memory.own.task), memory.pointer_size());
    let comm = task.ints().find(|at| task.has_text(*at, NAME))?;
    members.set(TASK, "comm", comm);
    let pid = task.ints().find(|at| task.u64(*at) == memory.own.ids)?;
    members.set(TASK, "pid", pid);
    members.set(TASK, "tgid", pid + 4);
    let pid_of = |task: u64| memory.read(task + pid as u64, 4).u32(0);

    // A thread that has started nothing has neither children nor siblings.
    let is_children = |at| task.has_empty_list(at) && task.has_empty_list(at + 2 * word);
    let children = task.slots().find(|at| *at > pid && is_children(*at))?;
    let leader = Some(task.pointer(children + 4 * word)).filter(|it| memory.is_pointer(*it))?;
    (pid_of(leader) == task.u32(pid + 4)).then_some(())?;
    members.set(TASK, "group_leader", children + 4 * word);

    // `prio`, `static_prio` and `normal_prio`.
    let prio = (DEFAULT_PRIO + getpriority_process(None).ok()?) as u32;
    let is_prio = |at: &usize| [0, 4, 8].iter().all(|next| task.u32(at + next) == prio);
    members.set(TASK, "prio", task.ints().find(is_prio)?);
    members.set(TASK, "flags", find_flags(memory)?);
    members.set(TASK, "task_works", find_task_works(memory)?);
    find_state_and_stack_pointer(memory, members)?;

    let [parent, children, sibling] =
        [children - 2 * word, children, children + 2 * word].map(|at| at as u64);
    let family = Family { parent, children, sibling };
    let parent_of = |task: &u64| Some(memory.read_pointer(task + parent));
    let ancestors = iter::successors(Some(leader), parent_of).take(MOST_TASKS);
    let idle = ancestors.take_while(|it| memory.is_pointer(*it)).find(|it| pid_of(*it) == 0)?;
    let kthreadd = family.children_of(memory, idle).find(|it| pid_of(*it) == KTHREADD)?;
    let threads = KernelThreads { kthreadd, family, comm };
    find_kthread(memory, &threads, &task, members)?;
    Some(threads)
}

/// The choice of when to be killed for a broken page is a flag that a thread may set freely.
fn find_flags(memory: &Memory) -> Option<usize> {
    let with = |policy| {
        set_machine_check_memory_corruption_kill_policy(Some(policy)).ok()?;
        Some(read_task(memory, memory.own.task))
    };
    let (early, late) = (with(KillPolicy::Early)?, with(KillPolicy::Late)?);
    early.ints().find(|at| early.u32(*at) ^ late.u32(*at) == PF_MCE_EARLY)
}

/// It follows the address, size and flags of the stack for signals.
fn find_task_works(memory: &Memory) -> Option<usize> {
    let (mut stack, word) = (vec![0; 64 << 10], memory.pointer_size());
    let known = [stack.as_ptr() as u64, stack.len() as u64, 0, 0];
    let task = signal::with_stack(&mut stack, || read_task(memory, memory.own.task))?;
    let is_it = |at: &usize| (0..4).all(|next| task.pointer(at + next * word) == known[next]);
    Some(task.slots().find(is_it)? + 3 * word)
}

/// Both are read from a second thread, which sleeps on the same CPU.
fn find_state_and_stack_pointer(memory: &Memory, members: &mut Members) -> Option<()> {
    let (mut reader, writer) = io::pipe().ok()?;
    let (sender, sleeper) = mpsc::channel();
    thread::scope(|scope| {
        let _ends_the_sleep = writer;
        let sleep = move || (sender.send(memory.calling_thread()), reader.read(&mut [0]));
        thread::Builder::new().spawn_scoped(scope, sleep).ok()?;
        let Thread { task, stack, .. } = sleeper.recv().ok()??;
        let (own, word) = (read_task(memory, memory.own.task), memory.pointer_size());
        let is_base =
            |word: u64| word.is_multiple_of(4096) && stack.wrapping_sub(word) < LARGEST_STACK;
        let look = || {
            thread::sleep(Duration::from_micros(200));
            let task = read_task(memory, task);
            let base = task.slots().find(|at| is_base(task.pointer(*at)))?;
            // Only `saved_state` can lie between the two.
            let mut before = (base.saturating_sub(2 * word)..base).step_by(4).rev();
            let state = before.find(|at| task.u32(*at) == TASK_INTERRUPTIBLE && own.u32(*at) == 0);
            Some((state?, task.pointer(base), task))
        };
        let (state, base, task) = (0..1000).find_map(|_| look())?;
        members.set(TASK, "__state", state);
        // The thread's vector registers come later, and can hold `stack` since it has copied that.
        let is_on_stack = |word: u64| word != stack && (base + 1..=stack | 4095).contains(&word);
        let saved: Vec<_> = task.slots().filter(|at| is_on_stack(task.pointer(*at))).collect();
        // Other registers point further up the stack. On Arm the frame pointer can be equal, and comes first.
        let registers = saved.iter().copied().filter(|at| *at < saved[0] + SAVED_REGISTERS * word);
        if let Some(at) = registers.rev().min_by_key(|at| task.pointer(*at)) {
            members.set(TASK, "thread.sp", at);
        }
        Some(())
    })
}

/// A kernel thread's `vfork_done` points into its `struct kthread`, and a worker's data names its task.
fn find_kthread(
    memory: &Memory,
    threads: &KernelThreads,
    own: &Block,
    members: &mut Members,
) -> Option<()> {
    let mut workers = threads.named(memory, "kworker/").map(|task| read_task(memory, task));
    let (workers, word) = ([workers.next()?, workers.next()?], memory.pointer_size());
    let leads_to_task = |at: usize, data: usize| {
        workers.iter().all(|task| {
            let worker = memory.read_pointer(task.pointer(at) + data as u64);
            let worker = memory.read(if memory.is_pointer(worker) { worker } else { 0 }, 128);
            worker.slots().any(|at| worker.pointer(at) == task.address)
        })
    };
    // `vfork_done`, `set_child_tid`, `clear_child_tid` and, since Linux 5.17, `worker_private`.
    let is_ours = |at: &usize| own.pointer(*at) == 0 && own.pointer(at + 2 * word) != 0;
    for done in own.slots().filter(is_ours) {
        for (name, at) in [("worker_private", done + 3 * word), ("set_child_tid", done + word)] {
            let [size, other] =
                workers.each_ref().map(|it| it.pointer(done).wrapping_sub(it.pointer(at)));
            let fits =
                |it: &Block| memory.is_pointer(it.pointer(at)) && it.pointer(done + 2 * word) == 0;
            if size == other
                && (1..512).contains(&size)
                && workers.iter().all(fits)
                && let Some(data) =
                    (0..size as usize).step_by(word).find(|it| leads_to_task(at, *it))
            {
                members.set(TASK, name, at);
                members.set("kthread", "data", data);
                return Some(());
            }
        }
    }
    None
}
