//! Divides a context's call among the devices that it works for.
//!
//! The kernel marks only one end of such work: `napi_poll` fires after a poll, and
//! `netif_receive_skb` and `block_rq_complete` before a packet or a request is passed up. So a call
//! is cut after each poll and wherever the device changes, and each piece goes to the device that
//! was seen in it.
//!
//! Packets are counted as they are passed up. What a poll returns says only whether it used up its
//! budget: many drivers return the whole budget, or what they sent, while they clean a transmit ring.

use super::reading::Edge;
use super::{counter, lose, part, scope};
use crate::layout::{
    Cpu, Details, KNOWN_QUEUES, Level, Loss, Mechanism, Part, Poll, SOFT_SCOPE, Scope, Served,
    THREAD_SCOPE, softirq, task_kind, unit,
};
use crate::word::element;
use crate::{Machine, Queues};

/// A NAPI poll that has just ended.
pub trait EndedPoll: Copy {
    /// The `struct napi_struct`.
    fn napi(self) -> u64;
    /// Its device; 0 for the backlog.
    fn device(self) -> u64;
    fn function(self) -> u64;
    fn is_exhausted(self) -> bool;
}

/// A `struct sk_buff` that is being passed up the stack.
pub trait Packet: Copy {
    fn device(self) -> u64;
    /// Its `queue_mapping`.
    fn queue(self) -> u64;
    /// Its `gso_segs`: how many packets it stands for, or 0 for one.
    fn segments(self) -> u64;
    /// Whether another device has passed it up already, as a bridge's port has.
    fn is_repeat(self) -> bool;
}

/// The arguments of `block_rq_complete`.
#[derive(Clone, Copy)]
pub struct Completion {
    /// A `REQ_OP_*`.
    pub operation: u64,
    /// How many bytes it completes, and how many the request had left.
    pub bytes: u64,
    pub left: u64,
}

impl Completion {
    /// Read, write, discard, secure erase, write same or zone append, and write zeroes.
    const WITH_DATA: u64 = 1 << 0 | 1 << 1 | 1 << 3 | 1 << 5 | 1 << 7 | 1 << 9;

    /// Whether it makes its request whole. A request with data is ended a second time, with no
    /// bytes, after its flush or by dm-multipath.
    #[inline(always)]
    pub fn is_last(self) -> bool {
        let has_data = self.operation < 64 && Self::WITH_DATA >> self.operation & 1 != 0;
        self.bytes >= self.left && (self.bytes != 0 || !has_data)
    }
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
pub(super) fn polling_scope<M: Machine>(m: M, cpu: &Cpu) -> Option<(u64, &'static Scope)> {
    let place = scope::innermost(cpu);
    if !polls(cpu, place) || !scope::is_counted(cpu, place) {
        return None;
    }
    Some((place, scope::at(m, cpu, place)?))
}

/// A packet is being passed up the stack. `stack_mark` is an address on the stack.
#[inline(always)]
pub fn packet<M: Machine>(m: M, cpu: &Cpu, stack_mark: u64, packet: impl Packet) {
    let Some((place, Scope { poll, rest, .. })) = polling_scope(m, cpu) else { return };
    let (served, tallies) = (&rest.served, &rest.children[Mechanism::Tally as usize]);
    tallies.add(1);
    let (device, segments) = (packet.device(), packet.segments());
    let is_new = u64::from(!packet.is_repeat());
    // A bridge passes a packet up again from within the first time, which has its cost.
    if is_new == 0 && served.address.is_set() && stack_mark < poll.stack_mark.get() {
        return;
    }
    poll.stack_mark.set(stack_mark);
    let is_next_queue = || poll.follows_exhausted(served) && packet.queue() != served.queue.get();
    if device != served.address.get() || is_next_queue() {
        if served.address.is_set() {
            tallies.sub(1);
            cut(m, cpu, place);
            poll.exhausted_device.set(0);
        }
        served.begin(device, unit::PACKETS);
        served.queue.set(packet.queue());
    }
    served.count.add(is_new);
    served.segments.add(is_new * segments.max(1));
}

#[inline(always)]
pub fn poll_ended<M: Machine>(m: M, cpu: &Cpu, ended: impl EndedPoll) {
    let Some((place, scope)) = polling_scope(m, cpu) else { return };
    if m.by_device() != 0 && holds_only_flushed(scope, ended) {
        cut(m, cpu, place);
    }
    cut_with(m, cpu, place, || describe_poll(m, cpu, scope, ended));
}

/// After a poll that used up its budget, `__napi_poll` passes up what GRO still holds. Those
/// packets must not go to the next poll, if that is another queue's and has none of its own.
#[inline(always)]
fn holds_only_flushed(Scope { poll, rest, .. }: &Scope, ended: impl EndedPoll) -> bool {
    let served = &rest.served;
    if !poll.follows_exhausted(served) || ended.napi() == poll.exhausted_napi.get() {
        return false;
    }
    let is_same_queue = served.queue.is_set() && served.queue.get() == poll.exhausted_queue.get();
    match ended.device() {
        0 => false,
        owner => owner != served.address.get() || is_same_queue,
    }
}

/// False if the poll is neither a device's nor asked for as a callback.
#[inline(always)]
fn describe_poll<M: Machine>(m: M, cpu: &Cpu, scope: &Scope, ended: impl EndedPoll) -> bool {
    let Scope { poll, rest, .. } = scope;
    let served = &rest.served;
    rest.part.set(Part::NapiPoll as u64);
    if m.by_device() != 0 {
        let owner = ended.device();
        if !served.address.is_set() {
            // The backlog has no device, and Wi-Fi drivers poll for one that is only a stand-in.
            let goes_on = owner == 0 || ended.napi() == poll.exhausted_napi.get();
            let before = if goes_on { poll.exhausted_device.get() } else { 0 };
            served.begin(if before == 0 { owner } else { before }, unit::PACKETS);
        }
        served.exhausted.set(ended.is_exhausted().into());
        if owner != 0 && owner == served.address.get() {
            served.count.set(served.segments.get());
            served.queue.set(queue_of(m, cpu, ended, served));
        } else {
            describe_packets(m, served);
        }
        let holds_packets = owner != 0 && ended.is_exhausted();
        poll.exhausted_device.set(if holds_packets { served.address.get() } else { 0 });
        poll.exhausted_napi.set(ended.napi());
        poll.exhausted_queue.set(served.queue.get());
    }
    rest.function.set(if m.by_callback() == 0 { 0 } else { ended.function() });
    m.by_callback() != 0 || served.address.is_set()
}

/// Settles the count and the queue of packets that were not passed up by their device's own poll.
#[inline(always)]
fn describe_packets<M: Machine>(m: M, served: &Served) {
    served.queue.set(0);
    // Where nothing merges packets, a large one is what its sender made, and the device counts it as one.
    if m.merges_packets(served.address.get()) {
        served.count.set(served.segments.get());
        // So a poll and the backlog that RPS hands its packets to have one row.
        served.queue.set((m.receive_queues(served.address.get()) == Queues::One).into());
    }
}

/// A poll may pass no packet up, as when GRO holds them all, so each instance's queue is remembered.
#[inline(always)]
fn queue_of<M: Machine>(m: M, cpu: &Cpu, ended: impl EndedPoll, served: &Served) -> u64 {
    match m.receive_queues(served.address.get()) {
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

/// A disk has completed a request, or a part of one.
#[inline(always)]
pub fn completion<M: Machine>(
    m: M,
    cpu: &Cpu,
    disk: impl FnOnce() -> u64,
    completion: impl FnOnce() -> Completion,
) {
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
    stack.top(scope).children[Mechanism::Tally as usize].add(1);
    // As little as can be is kept across `cut`.
    if stack.top(scope).served.address.get() != disk {
        end_piece(m, cpu, place);
        stack.top(scope).served.begin(disk, unit::REQUESTS);
    }
    stack.top(scope).served.count.add(completion().is_last().into());
}

/// Gives the device or owner that the context at `place` is working for, if any, the time up to now.
/// A poll thread is left alone: it can sleep within a poll, and always ends with one.
#[inline(always)]
pub(super) fn end_piece<M: Machine>(m: M, cpu: &Cpu, place: u64) {
    if m.by_owner() != 0
        && let Some(scope) = scope::get(m, cpu, place)
        && scope.rest.owner.state.is_set()
        && scope::is_counted(cpu, place)
        && (place == SOFT_SCOPE || !polls(cpu, place))
    {
        cut(m, cpu, place);
    }
    if m.by_device() != 0
        && let Some(Details { stack, .. }) = m.details(cpu)
        && let Some(scope) = element(&stack.scopes, place)
        && let Level { served, .. } = stack.top(scope)
        && served.address.is_set()
        && (served.unit.get() == unit::REQUESTS || place == SOFT_SCOPE)
    {
        cut(m, cpu, place);
    }
}

/// Ends a piece where no poll ends. Linux 5.10 verifies it anew for each set of values that its caller
/// passes or keeps, and is then near its limit. So it finds out for itself what the piece is.
#[inline(never)]
pub(super) fn cut<M: Machine>(m: M, cpu: &Cpu, place: u64) {
    cut_with(m, cpu, place, || describe_piece(m, cpu, place));
}

/// It has a frame of its own, as the calls below `cut` leave none of BPF's 512 bytes of stack.
#[inline(never)]
fn describe_piece<M: Machine>(m: M, cpu: &Cpu, place: u64) -> bool {
    let Some(Details { stack, .. }) = m.details(cpu) else { return false };
    let Some(scope @ Scope { poll, rest, .. }) = element(&stack.scopes, place) else {
        return false;
    };
    // Only a poll's end tells its function.
    rest.function.set(0);
    if m.by_owner() != 0 {
        rest.part.set(Part::Owned as u64);
        return stack.top(scope).owner.state.is_set();
    }
    let served = &stack.top(scope).served;
    if served.address.is_set() && served.unit.get() == unit::REQUESTS {
        rest.part.set(Part::Completions as u64);
    } else {
        rest.part.set(Part::NapiPoll as u64);
        describe_packets(m, &rest.served);
        if poll.follows_exhausted(&rest.served) {
            rest.served.queue.set(poll.exhausted_queue.get());
        }
    }
    true
}

/// Ends a piece of the level that is running, and starts the next. `describe` runs in neither's time.
/// It notes what the piece is if it is in no callback, and says whether it gets a row.
#[inline(always)]
fn cut_with<M: Machine>(m: M, cpu: &Cpu, place: u64, describe: impl FnOnce() -> bool) {
    let Some(details) = m.details(cpu) else { return };
    let Some(scope) = element(&details.stack.scopes, place) else { return };
    let level = details.stack.top(scope);
    let workspace = &details.workspaces[scope::layer(place) as usize];
    let is_done = workspace.alone(|| {
        let end = counter::read_part(m, cpu, place, &workspace.own, Edge::End);
        if m.window() != 0 {
            // A piece has no entry, so its start is taken to be its own time before its end.
            let own = workspace.own.time.get().wrapping_sub(level.start.time.get());
            scope.rest.entered.at.set(end.wrapping_sub(own));
        }
        scope.rest.mechanism.set(Mechanism::Tracepoint as u64);
        if !describe() {
            // The piece stays with its context.
            level.start.copy_from(m, &workspace.own);
        } else if end == 0 || !part::charge::<M, false>(m, cpu, place, level, end) {
            return false;
        } else {
            level.clear(m);
        }
        // The time since the piece's end goes to no row.
        if end != 0 && counter::read_part(m, cpu, place, &workspace.own, Edge::Start) != 0 {
            workspace.own.since(m, &level.start);
            scope.sum.add(m, &workspace.own);
            if m.whole_calls() | m.trace() != 0 {
                scope.between_pieces.add(workspace.own.time.get());
            }
        }
        true
    });
    if !is_done {
        // The piece stays with its context, and must not go to the next device.
        counter::read_part(m, cpu, place, &level.start, Edge::Start);
        level.clear(m);
        lose(m, cpu, scope::layer(place), Loss::Part, 0);
    }
}

impl Poll {
    /// Whether the piece is of the device whose poll has just used up its budget.
    #[inline(always)]
    fn follows_exhausted(&self, served: &Served) -> bool {
        served.address.is_set() && served.address.get() == self.exhausted_device.get()
    }
}

impl Served {
    #[inline(always)]
    fn begin(&self, address: u64, unit: u64) {
        self.address.set(address);
        self.unit.set(unit);
        self.count.set(0);
        self.segments.set(0);
        self.queue.set(0);
        self.exhausted.set(0);
    }
}
