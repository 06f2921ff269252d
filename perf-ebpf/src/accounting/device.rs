//! Divides a context's call among the devices that it works for.
//!
//! The kernel marks only one end of such work: `napi_poll` fires after a poll, and
//! `netif_receive_skb` and `block_rq_complete` before a packet or a request is passed up. So a call
//! is cut after each poll and wherever the device changes, and each piece goes to the device that
//! was seen in it.

use super::reading::Edge;
use super::{lose, part, scope};
use crate::Machine;
use crate::layout::{
    Cpu, Details, KNOWN_QUEUES, Level, Loss, Mechanism, Part, SOFT_SCOPE, Scope, Served,
    THREAD_SCOPE, softirq, task_kind, unit,
};
use crate::word::element;

/// A NAPI poll that has just ended.
pub trait EndedPoll: Copy {
    /// The `struct napi_struct`.
    fn napi(self) -> u64;
    /// Its device; 0 for the backlog.
    fn device(self) -> u64;
    fn function(self) -> u64;
    fn packets(self) -> u64;
    fn is_exhausted(self) -> bool;
    fn queues(self, device: u64) -> Queues;
}

/// What is known of a device's receive queues.
#[derive(Clone, Copy, PartialEq)]
pub enum Queues {
    One,
    /// A driver writes the queue into its packets.
    Recorded,
    /// A virtual device's packets may still have the sender's queue.
    Unknown,
}

/// Whether the context at `place` runs NAPI polls. Busy polling and netpoll run them elsewhere.
#[inline(always)]
fn polls(cpu: &Cpu, place: u64) -> bool {
    match place {
        SOFT_SCOPE => cpu.task.soft.open.get() == softirq::NET_RX + 1,
        THREAD_SCOPE => cpu.task.call.kind() == task_kind::NAPI,
        _ => false,
    }
}

#[inline(always)]
fn polling_scope<M: Machine>(m: M, cpu: &Cpu) -> Option<(u64, &'static Scope)> {
    let place = scope::innermost(cpu);
    (polls(cpu, place) && scope::is_counted(cpu, place)).then_some(())?;
    Some((place, scope::at(m, cpu, place)?))
}

/// A packet is being passed up the stack. `queue` is its `queue_mapping`, and `stack_mark` an
/// address on the stack.
#[inline(always)]
pub fn packet<M: Machine>(
    m: M,
    cpu: &Cpu,
    stack_mark: u64,
    device: impl FnOnce() -> u64,
    queue: impl FnOnce() -> u64,
) {
    let Some((place, Scope { poll, rest, .. })) = polling_scope(m, cpu) else { return };
    let (served, tallies) = (&rest.served, &rest.children[Mechanism::Tally as usize]);
    tallies.add(1);
    // A bridge passes a packet up again, from within the first time, as its own.
    if served.address.is_set() && stack_mark < poll.stack_mark.get() {
        return;
    }
    let device = device();
    // After a poll that used up its budget, `__napi_poll` flushes what GRO still holds. That poll
    // has counted those packets.
    if device == poll.exhausted_device.get() {
        return;
    }
    if device == served.address.get() {
        return served.count.add(1);
    }
    if served.address.is_set() {
        poll.charged.add(served.count.get());
        served.queue.set(0);
        // Only the poll's end tells its function.
        rest.function.set(0);
        tallies.sub(1);
        cut(m, cpu, place, Part::NapiPoll);
    }
    poll.exhausted_device.set(0);
    poll.stack_mark.set(stack_mark);
    served.begin(device, unit::PACKETS);
    served.queue.set(queue());
}

#[inline(always)]
pub fn poll_ended<M: Machine>(m: M, cpu: &Cpu, ended: impl EndedPoll) {
    if let Some((place, scope)) = polling_scope(m, cpu) {
        cut_with(m, cpu, place, Part::NapiPoll, || describe_poll(m, cpu, scope, ended));
        scope.poll.charged.set(0);
    }
}

/// False if the poll is neither a device's nor asked for as a callback.
#[inline(always)]
fn describe_poll<M: Machine>(m: M, cpu: &Cpu, scope: &Scope, ended: impl EndedPoll) -> bool {
    let Scope { poll, rest, .. } = scope;
    let served = &rest.served;
    if m.by_device() != 0 {
        let owner = ended.device();
        if !served.address.is_set() {
            // The backlog has no device, and Wi-Fi drivers poll for one that is only a stand-in.
            let goes_on = owner == 0 || ended.napi() == poll.exhausted_napi.get();
            let before = if goes_on { poll.exhausted_device.get() } else { 0 };
            served.begin(if before == 0 { owner } else { before }, unit::PACKETS);
        }
        // GRO merges packets, so the poll's own count is the right one.
        served.count.set(ended.packets().saturating_sub(poll.charged.get()));
        served.exhausted.set(ended.is_exhausted().into());
        let is_own = owner != 0 && owner == served.address.get();
        served.queue.set(if is_own { queue_of(m, cpu, ended, served) } else { 0 });
        let holds_packets = owner != 0 && ended.is_exhausted();
        poll.exhausted_device.set(if holds_packets { served.address.get() } else { 0 });
        poll.exhausted_napi.set(ended.napi());
    }
    rest.function.set(if m.by_callback() == 0 { 0 } else { ended.function() });
    m.by_callback() != 0 || served.address.is_set()
}

/// A poll may pass no packet up, as when GRO holds them all, so each instance's queue is remembered.
#[inline(always)]
fn queue_of<M: Machine>(m: M, cpu: &Cpu, ended: impl EndedPoll, served: &Served) -> u64 {
    match ended.queues(served.address.get()) {
        Queues::One => return 1,
        Queues::Unknown => return 0,
        Queues::Recorded => {}
    }
    let napi = ended.napi();
    let position = napi.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - KNOWN_QUEUES.ilog2());
    let Some(known) = m.details(cpu).and_then(|details| element(&details.queues, position)) else {
        return 0;
    };
    if served.queue.is_set() {
        known.set(napi << 16 | served.queue.get());
    }
    let known = known.get() ^ napi << 16;
    if known >> 16 == 0 { known } else { 0 }
}

/// A disk has completed a request.
#[inline(always)]
pub fn completion<M: Machine>(m: M, cpu: &Cpu, disk: impl FnOnce() -> u64) {
    let place = scope::innermost(cpu);
    let Some(Details { stack, .. }) = m.details(cpu).filter(|_| scope::is_counted(cpu, place))
    else {
        return;
    };
    let Some(scope) = element(&stack.scopes, place) else { return };
    let disk = disk();
    if disk == 0 {
        return;
    }
    if polls(cpu, place) {
        // The time of a poll is its network device's.
        return lose(m, cpu, scope::layer(place), Loss::Part, 0);
    }
    let Level { served, children, .. } = stack.top(scope);
    children[Mechanism::Tally as usize].add(1);
    if served.address.get() == disk {
        return served.count.add(1);
    }
    end_completions(m, cpu, place);
    served.begin(disk, unit::REQUESTS);
}

/// Gives the disk that the context at `place` is working for, if any, the time up to now.
#[inline(always)]
pub(super) fn end_completions<M: Machine>(m: M, cpu: &Cpu, place: u64) {
    if m.by_device() != 0
        && let Some(Details { stack, .. }) = m.details(cpu)
        && let Some(scope) = element(&stack.scopes, place)
        && let Level { served, .. } = stack.top(scope)
        && served.address.is_set()
        && served.unit.get() == unit::REQUESTS
    {
        scope.rest.function.set(0);
        cut(m, cpu, place, Part::Completions);
    }
}

#[inline(never)]
fn cut<M: Machine>(m: M, cpu: &Cpu, place: u64, part: Part) {
    cut_with(m, cpu, place, part, || true);
}

/// Ends a piece of the level that is running, and starts the next. `part` says what the piece is if
/// it is in no callback. `describe` runs in neither's time, and says whether the piece gets a row.
#[inline(always)]
fn cut_with<M: Machine>(m: M, cpu: &Cpu, place: u64, part: Part, describe: impl FnOnce() -> bool) {
    let Some(details) = m.details(cpu) else { return };
    let Some(scope) = element(&details.stack.scopes, place) else { return };
    let level = details.stack.top(scope);
    let workspace = &details.workspaces[scope::layer(place) as usize];
    let is_done = workspace.alone(|| {
        let end = scope::read(m, cpu, place, &workspace.own, Edge::End);
        scope.rest.part.set(part as u64);
        if m.window() != 0 {
            // A piece has no entry, so its start is taken to be its own time before its end.
            let own = workspace.own.time.get().wrapping_sub(level.start.time.get());
            scope.rest.beginning.at.set(end.wrapping_sub(own));
        }
        scope.rest.mechanism.set(Mechanism::Tracepoint as u64);
        if !describe() {
            // The piece stays with its context.
            level.start.copy_from(m, &workspace.own);
        } else if end == 0 || !part::charge(m, cpu, place, level, end) {
            return false;
        } else {
            level.clear(m);
        }
        // The time since the piece's end goes to no row.
        if end != 0 && scope::read(m, cpu, place, &workspace.own, Edge::Start) != 0 {
            workspace.own.since(m, &level.start);
            scope.sum.add(m, &workspace.own);
        }
        true
    });
    if !is_done {
        // The piece stays with its context, and must not go to the next device.
        scope::read(m, cpu, place, &level.start, Edge::Start);
        level.clear(m);
        lose(m, cpu, scope::layer(place), Loss::Part, 0);
    }
}

impl Served {
    #[inline(always)]
    fn begin(&self, address: u64, unit: u64) {
        self.address.set(address);
        self.unit.set(unit);
        self.count.set(1);
        self.queue.set(0);
        self.exhausted.set(0);
    }
}
