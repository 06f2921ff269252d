//! What a context's call keeps of its parts.
//!
//! A part reads its context's virtual counter less the sum of the parts that have ended. So the
//! counter stands still for a part while another runs inside it, and what the context has left in
//! the end is its own.

use super::lose;
use crate::Machine;
use crate::layout::{
    Cpu, Details, Layer, Level, Loss, PartStack, SCOPES, SOFT_SCOPE, Scope, THREAD_SCOPE,
    Workspace, mode, ownership, softirq,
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
    get(m, cpu, place)
}

/// The scope at `place`, for a caller that knows it to be in use.
#[inline(always)]
pub(super) fn get<M: Machine>(m: M, cpu: &Cpu, place: u64) -> Option<&'static Scope> {
    element(&m.details(cpu)?.stack.scopes, place)
}

/// Whether the open softirq is one whose tasklets count as calls.
#[inline(always)]
pub(super) fn in_tasklet_run<M: Machine>(m: M, cpu: &Cpu) -> bool {
    m.tasklet_calls() != 0 && softirq::runs_tasklets(cpu.task.soft.open.get().wrapping_sub(1))
}

/// Whether the running task's parts are tracked. Counting tasklets alone costs other contexts nothing.
#[inline(always)]
pub(super) fn is_kept<M: Machine>(m: M, cpu: &Cpu) -> bool {
    m.scopes() != 0 || in_tasklet_run(m, cpu)
}

/// A context's call begins. `is_nested`: it interrupts another, whose parts stay open.
#[inline(always)]
pub(super) fn open<M: Machine>(m: M, cpu: &Cpu, place: u64, is_nested: impl FnOnce() -> bool) {
    if m.scopes() != 0 {
        clear(m, cpu, place, is_nested().into());
    }
}

#[inline(never)]
pub(super) fn clear<M: Machine>(m: M, cpu: &Cpu, place: u64, is_nested: u64) {
    let Some(Details { stack, .. }) = m.details(cpu) else { return };
    let Some(scope) = element(&stack.scopes, place) else { return };
    // This also frees the levels of a call whose exit was missed.
    stack.depth.set(stack.depth.get() & is_nested.wrapping_neg());
    scope.base.set(stack.depth.get());
    scope.refused.set(0);
    scope.callback[0].set(0);
    if m.trace() | m.tasklet_calls() != 0 {
        scope.ended.set(0);
        scope.last[0].set(0);
        scope.longest.iter().for_each(|word| word.set(0));
    }
    if m.by_device() != 0 {
        scope.poll.exhausted_device.set(0);
    }
    if m.whole_calls() | m.trace() != 0 {
        scope.between_pieces.set(0);
    }
    scope.sum.clear(m);
    scope.rest.start.clear(m);
    scope.rest.clear(m);
}

/// A context's call is about to end. Parts that are still open are counted as lost.
#[inline(always)]
pub(super) fn close<M: Machine>(m: M, cpu: &Cpu, place: u64) {
    let Some(details) = m.details(cpu) else { return };
    let Some(scope) = element(&details.stack.scopes, place) else { return };
    if details.stack.depth.get() > scope.base.get() {
        details.stack.depth.set(scope.base.get());
        lose(m, cpu, layer(place), Loss::Part, 0);
    }
}

impl Level {
    #[inline(always)]
    pub(super) fn clear<M: Machine>(&self, m: M) {
        self.children.iter().for_each(|children| children.set(0));
        if m.by_device() != 0 {
            self.served.address.set(0);
        }
        if m.by_owner() != 0 {
            self.owner.state.set(ownership::NONE);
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
        let is_done = self.acquire() && work();
        self.release();
        is_done
    }

    /// False if another program has the workspace. `release` must follow either way.
    #[inline(always)]
    pub(super) fn acquire(&self) -> bool {
        self.users.add_atomically(1);
        self.users.get() == 1
    }

    #[inline(always)]
    pub(super) fn release(&self) {
        self.users.add_atomically(u64::MAX);
    }
}
