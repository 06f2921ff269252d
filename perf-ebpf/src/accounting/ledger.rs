//! Remembers who armed a timer, queued a work item, sent a remote call, submitted a bio or used a
//! socket, by that object's address.
//!
//! Addresses are reused, and the kernel does not report every end. So each note has a *tag*, such as
//! the callback's address, and is found only with the same one.

use super::{lose, scope};
use crate::fingerprint::Fingerprint;
use crate::layout::{
    Cpu, Details, LEDGER_BITS, Layer, LedgerPage, Loss, Owner, PAGE_ENTRIES, THREAD_SCOPE,
    ownership, task_kind,
};
use crate::word::element;
use crate::{Machine, Scheduler};

#[inline(always)]
fn page_of<M: Machine>(m: M, object: u64) -> Option<&'static LedgerPage> {
    m.ledger_page(Fingerprint::of(object).value() % (1 << LEDGER_BITS))
}

#[inline(always)]
fn checksum(object: u64, tag: u64, owner: &Owner) -> u64 {
    Fingerprint::of(object).and(tag).and_process(&owner.process).and(owner.cgroup.get()).value()
}

/// The object's place in its page; past the last if it has none.
#[inline(always)]
fn place_in(page: &LedgerPage, object: u64) -> u64 {
    page.objects.iter().position(|it| it.get() == object).unwrap_or(PAGE_ENTRIES) as u64
}

/// Notes that what is running asks for `object`'s work.
#[inline(always)]
pub fn note<M: Scheduler>(m: M, cpu: &Cpu, object: u64, tag: u64) {
    // Two CPUs can write one entry at once, so the checksum comes from a private copy.
    let owner = Owner::default();
    find_acting(m, cpu, &owner);
    write(m, object, tag, &owner);
}

#[inline(never)]
fn write<M: Machine>(m: M, object: u64, tag: u64, owner: &Owner) {
    let Some(page) = page_of(m, object) else { return };
    let mut place = place_in(page, object);
    if place == PAGE_ENTRIES as u64 {
        place = make_room(page);
    }
    let Some(entry) = element(&page.entries, place) else { return };
    let (Some(name), Some(tick)) = (element(&page.objects, place), element(&page.ticks, place))
    else {
        return;
    };
    // Most notes repeat the last. Leaving those unwritten keeps the lines in other CPUs' caches.
    let (checksum, now) = (checksum(object, tag, owner), m.tick());
    if entry.checksum.get() != checksum || name.get() != object {
        name.set(object);
        entry.process.copy_from(&owner.process);
        entry.cgroup.set(owner.cgroup.get());
        entry.checksum.set(checksum);
    }
    if tick.get() != now {
        tick.set(now);
    }
}

#[inline(never)]
fn make_room(page: &LedgerPage) -> u64 {
    let free = place_in(page, 0);
    if free < PAGE_ENTRIES as u64 {
        return free;
    }
    page.has_overflowed.set(1);
    (0..PAGE_ENTRIES).min_by_key(|place| page.ticks[*place].get()).unwrap_or(0) as u64
}

/// Fills in for whom the CPU is working, if that is known.
///
/// An interrupt never works for the task that it hit. It passes the owner of its own work on, so a
/// timer that queues a work item does so for whoever armed it.
#[inline(always)]
fn find_acting<M: Scheduler>(m: M, cpu: &Cpu, owner: &Owner) {
    if !cpu.measured.is_set() {
        let marks = &cpu.unmeasured;
        if marks.in_hardirq.is_set() || marks.softirq_host.get() == m.current_ids() + 1 {
            return;
        }
    } else if let Some(Details { stack, .. }) = m.details(cpu)
        && let place = scope::innermost(cpu)
        && let Some(scope) = element(&stack.scopes, place)
    {
        let running = &stack.top(scope).owner;
        // Work items are followed only when they are selected, so they act as their worker.
        let is_item = place == THREAD_SCOPE && cpu.task.call.kind() == task_kind::WORK;
        if running.state.get() == ownership::KNOWN && !is_item {
            owner.process.copy_from(&running.process);
            owner.cgroup.set(running.cgroup.get());
            return;
        }
        if place != THREAD_SCOPE {
            return;
        }
    }
    if !m.current_is_idle() {
        m.describe_current(&owner.process);
        owner.cgroup.set(m.current_cgroup());
    }
}

/// Fills in who asked for `object`'s work. False if the note may have been lost for lack of room.
#[inline(never)]
pub(super) fn look_up<M: Machine>(m: M, object: u64, tag: u64, owner: &Owner) -> bool {
    let Some(page) = page_of(m, object) else { return true };
    let Some(entry) = element(&page.entries, place_in(page, object)) else {
        owner.begin(ownership::UNKNOWN);
        return !page.has_overflowed.is_set();
    };
    owner.process.copy_from(&entry.process);
    owner.cgroup.set(entry.cgroup.get());
    let is_empty = owner.process.pid.get() | owner.cgroup.get() == 0;
    if !is_empty && entry.checksum.get() == checksum(object, tag, owner) {
        owner.state.set(ownership::KNOWN);
    } else {
        owner.begin(ownership::UNKNOWN);
    }
    true
}

/// As [`look_up`], for work that is counted.
#[inline(always)]
pub(super) fn recall<M: Machine>(
    m: M,
    cpu: &Cpu,
    layer: Layer,
    (object, tag): (u64, u64),
    owner: &Owner,
) {
    if !look_up(m, object, tag, owner) {
        lose(m, cpu, layer, Loss::Split, 0);
        // A periodic timer is lost once, and not at each expiry.
        write(m, object, tag, owner);
    }
}

/// A hardirq or a softirq begins or ends. Only a CPU that is not measured needs to be told.
#[inline(always)]
pub fn mark<M: Scheduler>(m: M, cpu: &Cpu, layer: Layer, begins: bool) {
    if cpu.measured.is_set() {
        return;
    }
    match layer {
        Layer::Soft => {
            cpu.unmeasured.softirq_host.set(if begins { m.current_ids() + 1 } else { 0 })
        }
        _ => cpu.unmeasured.in_hardirq.set(begins.into()),
    }
}
