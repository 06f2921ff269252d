//! Divides a context's call among the owners of its packets, requests and TLB shootdowns.
//!
//! A packet's piece begins where it is passed up, or where the poll began, and gets its owner when
//! it reaches a socket, is forwarded or is dropped. GRO passes up a batch before it delivers any,
//! so a piece also ends where a second packet arrives somewhere.

use super::device::{Completion, cut, polling_scope};
use super::{ledger, scope};
use crate::Machine;
use crate::layout::{Cpu, Details, Level, Mechanism, SOFT_SCOPE, Scope, ownership};
use crate::word::element;

/// No kernel stack is larger.
const STACK_BYTES: u64 = 64 << 10;
/// What the last TLB shootdown is noted under. No object has this address.
pub const LAST_SHOOTDOWN: u64 = 1;

/// A `struct sk_buff`.
pub trait Buffer: Copy {
    fn address(self) -> u64;
    /// Whether a device has passed it up. One that this machine made has not been.
    fn was_received(self) -> bool;
    /// The `next` of another buffer, which may have been freed.
    fn next_of(self, address: u64) -> u64;
}

/// A `struct sock`.
pub trait Socket: Copy {
    fn address(self) -> u64;
    fn is_internet(self) -> bool;
    /// Its tag in the ledger; 0 if no task has it open.
    fn inode(self) -> u64;
    /// 0 if unknown.
    fn cgroup(self) -> u64;
}

/// A packet is being passed up the stack. `stack_mark` is an address on the stack.
#[inline(always)]
pub fn passed_up<M: Machine>(m: M, cpu: &Cpu, stack_mark: u64, buffer: impl Buffer) {
    let Some((place, Scope { poll, rest, .. })) = polling_scope(m, cpu) else { return };
    // The verifier lets a pointer become a number only by way of a map.
    poll.stack_mark.set(stack_mark);
    let goes_on = match rest.owner.state.get() {
        ownership::NONE => true,
        // A bridge passes a packet up again. One that waits for its batch is last in a list whose
        // head is on the stack.
        ownership::PENDING if poll.packet.get() == buffer.address() => buffer.was_received(),
        ownership::PENDING => {
            buffer.next_of(poll.packet.get()).wrapping_sub(poll.stack_mark.get()) < STACK_BYTES
        }
        _ => false,
    };
    if !goes_on {
        cut(m, cpu, place);
    }
    rest.owner.begin(ownership::PENDING);
    poll.packet.set(buffer.address());
    poll.socket.set(0);
}

/// Makes sure that the running piece is that of a packet which has got nowhere yet.
#[inline(always)]
fn settle<M: Machine>(m: M, cpu: &Cpu, place: u64, scope: &Scope, packet: u64, socket: u64) {
    scope.poll.packet.set(packet);
    scope.poll.socket.set(socket);
    if scope.rest.owner.state.get() > ownership::PENDING {
        cut(m, cpu, place);
    }
    scope.rest.children[Mechanism::Tally as usize].add(1);
}

#[inline(always)]
fn give_to<M: Machine>(m: M, level: &Level, socket: impl Socket, state: u64) {
    // A socket that the ledger lacks still has its cgroup, so that is no loss.
    ledger::look_up(m, socket.address(), socket.inode(), &level.owner);
    level.owner.cgroup.set(socket.cgroup());
    level.owner.state.set(state);
}

/// An established TCP connection takes a segment, which may have no data.
#[inline(always)]
pub fn segment<M: Machine>(m: M, cpu: &Cpu, socket: impl Socket, packet: u64) {
    let Some((place, scope)) = polling_scope(m, cpu) else { return };
    settle(m, cpu, place, scope, packet, socket.address());
    give_to(m, &scope.rest, socket, ownership::KNOWN);
}

/// A socket has something new to read. Packet and netlink sockets get copies of others' packets.
#[inline(always)]
pub fn readable<M: Machine>(m: M, cpu: &Cpu, socket: impl Socket) {
    let Some((place, scope)) = polling_scope(m, cpu) else { return };
    let is_segments = scope.rest.owner.state.get() == ownership::KNOWN
        && scope.poll.socket.get() == socket.address();
    if !is_segments && socket.is_internet() {
        settle(m, cpu, place, scope, 0, 0);
        give_to(m, &scope.rest, socket, ownership::KNOWN);
    }
}

/// A socket has no room for a datagram, which is dropped next.
#[inline(always)]
pub fn overflowed<M: Machine>(m: M, cpu: &Cpu, socket: impl Socket) {
    let Some((place, scope)) = polling_scope(m, cpu) else { return };
    settle(m, cpu, place, scope, 0, 0);
    give_to(m, &scope.rest, socket, ownership::DROPPED);
}

/// A packet is queued for sending, or is dropped: `fate` is that [`ownership`].
#[inline(always)]
pub fn left<M: Machine>(m: M, cpu: &Cpu, buffer: impl Buffer, fate: u64) {
    let Some((place, scope @ Scope { poll, rest, .. })) = polling_scope(m, cpu) else { return };
    let state = rest.owner.state.get();
    if state == ownership::DROPPED && fate == state && !poll.packet.is_set() {
        poll.packet.set(buffer.address());
    } else if state > ownership::PENDING && poll.packet.get() == buffer.address() {
        // It passes a stack of devices, or is dropped after all. Else the address is a reply's by now.
        if fate == ownership::DROPPED {
            rest.owner.state.set(fate);
        }
    } else if buffer.was_received() {
        settle(m, cpu, place, scope, buffer.address(), 0);
        rest.owner.begin(fate);
    }
}

/// What a poll did after its last packet, or with none, must not go to the next poll's first.
#[inline(always)]
pub fn poll_ended<M: Machine>(m: M, cpu: &Cpu) {
    if let Some((place, _)) = polling_scope(m, cpu) {
        cut(m, cpu, place);
    }
}

/// A disk has completed a request, or a part of one. `bio` gives the address and tag of its first.
#[inline(always)]
pub fn completion<M: Machine>(
    m: M,
    cpu: &Cpu,
    completion: impl FnOnce() -> Completion,
    bio: impl FnOnce() -> (u64, u64),
) {
    let place = scope::innermost(cpu);
    if scope::is_counted(cpu, place) && completion().is_last() {
        begin_piece(m, cpu, place, bio);
    }
}

/// For kernels that do not trace remote calls: another CPU has had this one flush the TLB of
/// `address_space`. Only the last sender is known, so it must have had the same one.
#[inline(always)]
pub fn shootdown<M: Machine>(m: M, cpu: &Cpu, address_space: impl FnOnce() -> u64) {
    let place = scope::innermost(cpu);
    if place < SOFT_SCOPE && scope::is_counted(cpu, place) {
        begin_piece(m, cpu, place, || (LAST_SHOOTDOWN, address_space()));
    }
}

#[inline(always)]
fn begin_piece<M: Machine>(m: M, cpu: &Cpu, place: u64, object: impl FnOnce() -> (u64, u64)) {
    let Some(Details { stack, .. }) = m.details(cpu) else { return };
    let Some(scope) = element(&stack.scopes, place) else { return };
    let level = stack.top(scope);
    if level.owner.state.is_set() {
        cut(m, cpu, place);
    }
    level.children[Mechanism::Tally as usize].add(1);
    match object() {
        (0, _) => level.owner.begin(ownership::UNKNOWN),
        object => ledger::recall(m, cpu, scope::layer(place), object, &level.owner),
    }
}

/// For calibration: what a packet's delivery takes when it ends no piece.
#[inline(always)]
pub fn rehearse<M: Machine>(m: M, cpu: &Cpu, socket: impl Socket) {
    if let Some((_, scope)) = polling_scope(m, cpu)
        && socket.is_internet()
    {
        give_to(m, &scope.rest, socket, ownership::NONE);
    }
}
