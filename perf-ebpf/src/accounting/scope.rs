//! What a context's call keeps of its parts, and the counters that those read.
//!
//! A part reads its context's virtual counter less the sum of the parts that have ended. So the
//! counter stands still for a part while another runs inside it, and what the context has left in
//! the end is its own.

use super::reading::Edge;
use super::{device, lose, soft, thread};
use crate::Machine;
use crate::layout::{
    Cpu, Details, Layer, Level, Loss, PartStack, Reading, SCOPES, SOFT_SCOPE, Scope, THREAD_SCOPE,
    Workspace, mode,
};
use crate::word::{element, opaque};

/// The place of the innermost context's scope; past the last if no context is running.
#[inline(always)]
pub(super) fn innermost(cpu: &Cpu) -> u64 {
    match cpu.hard_depth.get() {
        0 if cpu.task.soft.open.is_set() => SOFT_SCOPE,
        0 if cpu.task.call.action.is_set() => THREAD_SCOPE,
        0 => SCOPES as u64,
        // Linux 5.10's verifier forgets that it is not 0, and gets lost if its bounds are then checked.
        depth => opaque(depth - 1),
    }
}

#[inline(always)]
pub(super) fn is_counted(cpu: &Cpu, place: u64) -> bool {
    match place {
        SOFT_SCOPE => cpu.task.soft.mode.get() == mode::COUNTED,
        THREAD_SCOPE => cpu.task.call.counted.is_set(),
        _ => element(&cpu.hard, place).is_some_and(|frame| frame.mode.get() == mode::COUNTED),
    }
}

#[inline(always)]
pub(super) fn layer(place: u64) -> Layer {
    match place {
        SOFT_SCOPE => Layer::Soft,
        THREAD_SCOPE => Layer::Task,
        _ => Layer::Hard,
    }
}

/// The scope at `place`, if the run has scopes.
#[inline(always)]
pub(super) fn at<M: Machine>(m: M, cpu: &Cpu, place: u64) -> Option<&'static Scope> {
    if m.scopes() == 0 {
        return None;
    }
    element(&m.details(cpu)?.stack.scopes, place)
}

/// A context's call begins. `is_nested`: it interrupts another, whose parts stay open.
#[inline(always)]
pub(super) fn open<M: Machine>(m: M, cpu: &Cpu, place: u64, is_nested: impl FnOnce() -> bool) {
    if m.scopes() != 0 {
        clear(m, cpu, place, is_nested().into());
    }
}

#[inline(never)]
fn clear<M: Machine>(m: M, cpu: &Cpu, place: u64, is_nested: u64) {
    let Some(Details { stack, .. }) = m.details(cpu) else { return };
    let Some(scope) = element(&stack.scopes, place) else { return };
    // This also frees the levels of a call whose exit was missed.
    stack.depth.set(stack.depth.get() & is_nested.wrapping_neg());
    scope.base.set(stack.depth.get());
    scope.refused.set(0);
    scope.callback[0].set(0);
    if m.trace() != 0 {
        scope.ended.set(0);
        scope.last[0].set(0);
        scope.longest.iter().for_each(|word| word.set(0));
    }
    if m.by_device() != 0 {
        scope.poll.exhausted_device.set(0);
    }
    scope.sum.clear(m);
    scope.rest.start.clear(m);
    scope.rest.clear(m);
}

/// A context's call is about to end.
#[inline(always)]
pub(super) fn close<M: Machine>(m: M, cpu: &Cpu, place: u64) {
    let Some(scope) = at(m, cpu, place) else { return };
    let Some(details) = m.details(cpu) else { return };
    if details.stack.depth.get() > scope.base.get() {
        details.stack.depth.set(scope.base.get());
        lose(m, cpu, layer(place), Loss::Part, 0);
    }
    device::end_piece(m, cpu, place);
}

impl Level {
    #[inline(always)]
    pub(super) fn clear<M: Machine>(&self, m: M) {
        self.children.iter().for_each(|children| children.set(0));
        if m.by_device() != 0 {
            self.served.address.set(0);
        }
    }
}

impl PartStack {
    /// The part of `scope` that is running, or else the call itself.
    #[inline(always)]
    pub(super) fn top<'a>(&'a self, scope: &'a Scope) -> &'a Level {
        let depth = self.depth.get();
        if depth <= scope.base.get() {
            return &scope.rest;
        }
        element(&self.levels, depth - 1).unwrap_or(&scope.rest)
    }
}

impl Workspace {
    /// Runs `work` unless another program has this workspace, and returns its result or false.
    ///
    /// The other may have been preempted, as tracepoints can be on `PREEMPT_RT` and since Linux 7.0,
    /// or interrupted by something that has no tracepoints. Nothing waits.
    #[inline(always)]
    pub(super) fn alone(&self, work: impl FnOnce() -> bool) -> bool {
        self.users.add_atomically(1);
        let is_done = self.users.get() == 1 && work();
        self.users.add_atomically(u64::MAX);
        is_done
    }
}

/// Reads how much the context has used since its call began, outside its parts. It returns the
/// clock, or 0 if it was interrupted at every attempt.
#[inline(always)]
pub(super) fn read<M: Machine>(m: M, cpu: &Cpu, place: u64, reading: &Reading, edge: Edge) -> u64 {
    match edge {
        Edge::Start => read_at::<M, true>(m, cpu, place, reading),
        Edge::End => read_at::<M, false>(m, cpu, place, reading),
    }
}

#[inline(never)]
fn read_at<M: Machine, const START: bool>(m: M, cpu: &Cpu, place: u64, reading: &Reading) -> u64 {
    let edge = if START { Edge::Start } else { Edge::End };
    if place == THREAD_SCOPE {
        return thread::read_running(m, cpu, reading, edge).unwrap_or(0);
    }
    let Some(scope) = at(m, cpu, place) else { return 0 };
    let (now, start) = match element(&cpu.hard, place) {
        Some(frame) => (reading.take(m, cpu, edge), &frame.start),
        None => (soft::try_read(m, cpu, reading, edge).unwrap_or(0), &cpu.task.soft.start),
    };
    reading.sub(m, start);
    reading.sub(m, &scope.sum);
    reading.add_unread(m, start);
    now
}
