//! `struct irqaction`, from a line whose number and names /proc/interrupts gives.
//!
//! No interrupt has to arrive: a line's directory in sysfs leads to its `struct irq_desc`.

use std::cmp::Reverse;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

use super::members::Members;
use super::memory::Memory;
use super::task::KernelThreads;
use crate::namespace::Interrupts;

/// The pointers with which the struct begins, by their place.
const POINTERS: [(&str, usize); 6] = [
    ("handler", 0),
    ("dev_id", 1),
    ("next", NEXT),
    ("thread_fn", 4),
    ("thread", THREAD),
    ("secondary", 6),
];
const NEXT: usize = 3;
const THREAD: usize = 5;
/// `irq` and `flags` follow, and then `thread_flags`, `thread_mask` and `name`.
const IRQ: usize = 7;
/// The pointers that an inode or an `irq_desc` has room for, with the larger locks of a debugging kernel.
const SLOTS: usize = 256;
const LINES_TO_TRY: usize = 8;

pub(super) fn find(
    memory: &mut Memory,
    threads: &KernelThreads,
    members: &mut Members,
) -> Option<()> {
    let word = memory.pointer_size();
    let (irq_at, name_at) = (IRQ * word, IRQ * word + 8 + 2 * word);
    let has_names = |memory: &Memory, mut action: u64, irq: u32, names: &[String]| {
        let is_next = |name: &String| {
            let copy =
                memory.read(if memory.is_pointer(action) { action } else { 0 }, name_at + word);
            action = copy.pointer(NEXT * word);
            copy.u32(irq_at) == irq && memory.has_string(copy.pointer(name_at), name)
        };
        names.iter().all(is_next) && action == 0
    };
    let mut rows = Interrupts::read("/".as_ref()).ok()?.rows;
    rows.retain(|row| row.irq.is_some() && !row.actions.is_empty());
    // A shared line proves `next` as well.
    rows.sort_by_key(|row| Reverse(row.actions.len()));
    memory.watch("flock_lock_inode", |memory| {
        rows.iter().take(LINES_TO_TRY).find_map(|row| {
            let irq = row.irq?;
            let mut actions = first_action(memory, kobject(memory, irq)?, irq)?.into_iter();
            actions.find(|action| has_names(memory, *action, irq, &row.actions))
        })
    })?;
    check_thread(memory, threads, members)?;
    POINTERS.iter().for_each(|(name, place)| members.set("irqaction", name, place * word));
    members.set("irqaction", "irq", irq_at);
    members.set("irqaction", "thread_flags", irq_at + 8);
    members.set("irqaction", "name", name_at);
    Some(())
}

/// Locking the line's directory shows its inode, whose `kernfs_node` has the kobject beside its id.
fn kobject(memory: &Memory, irq: u32) -> Option<u64> {
    let directory = File::open(format!("/sys/kernel/irq/{irq}")).ok()?;
    let (id, word) = (directory.metadata().ok()?.ino() as u32, memory.pointer_size());
    let inode = memory.catch(0, || directory.try_lock_shared())?.address;
    let inode = memory.read(inode, SLOTS * word);
    let is_named = |kobject: &u64| {
        memory.is_pointer(*kobject)
            && memory.has_string(memory.read_pointer(*kobject), &irq.to_string())
    };
    let mut pointers =
        inode.slots().map(|at| inode.pointer(at)).filter(|it| memory.is_pointer(*it));
    pointers.find_map(|node| {
        let node = memory.read(node, SLOTS / 4 * word);
        let at = node.slots().skip(2).find(|at| node.u32(*at) == id)?;
        // A 32-bit kernel may pad before the id.
        [at + 8, at - word, at - 8].map(|at| node.pointer(at)).into_iter().find(is_named)
    })
}

/// The kobject lies in the `irq_desc`, whose `irq_data` has the line's number and points back to its
/// start. From there to `action` is one pointer more where interrupt domains nest.
fn first_action(memory: &Memory, kobject: u64, irq: u32) -> Option<[u64; 2]> {
    let word = memory.pointer_size();
    let descriptor = memory.read(kobject - (SLOTS * word) as u64, SLOTS * word);
    let is_common = |at: &usize| {
        (descriptor.address..descriptor.address + *at as u64).contains(&descriptor.pointer(*at))
            && descriptor.u32(at - word - 4) == irq
    };
    let common = descriptor.slots().rev().take_while(|at| *at >= 2 * word).find(is_common)?;
    Some([6, 7].map(|place| descriptor.pointer(common + place * word)))
}

/// If there are interrupt threads, one of them must be its action's, and have queued its clean-up.
fn check_thread(memory: &Memory, threads: &KernelThreads, members: &Members) -> Option<()> {
    let of_task = |path| members.get("task_struct", path);
    let kthread = of_task("worker_private").or(of_task("set_child_tid"))?;
    let (data, works) = (members.get("kthread", "data")?, of_task("task_works")?);
    let is_right = |task: u64| {
        let action = memory.read_pointer(memory.read_pointer(task + kthread) + data);
        memory.read_pointer(action + (THREAD * memory.pointer_size()) as u64) == task
            && memory.read_pointer(task + works) != 0
    };
    let mut threads = threads.named(memory, "irq/").peekable();
    (threads.peek().is_none() || threads.any(is_right)).then_some(())
}
