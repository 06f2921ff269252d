//! Parts that have an entry and an exit: callbacks, chosen functions and nested threaded handlers.
//!
//! Each is a level on a stack, and has a row of its own whose key names its context's row.
//! Nested handlers, and tasklets under `tasklet_calls`, count as calls of a context instead.

use super::call::Call;
use super::reading::Edge;
use super::{counter, ledger, lose, rows, scope, soft_row};
use crate::Machine;
use crate::fingerprint::Fingerprint;
use crate::layout::{
    Cpu, Details, Key, Kind, LAYERS, LEVELS, Layer, Level, Loss, MAX_PART_DEPTH, Mechanism, NO_ROW,
    Part, Pool, SOFT_SCOPE, Scope, THREAD_SCOPE, Workspace, ownership, softirq, unit,
};
use crate::word::{element, opaque};

/// Whether a callback of this kind can be the work of the context at `place`. It may also run in
/// an idle loop, in a task, or in an interrupt that has no tracepoints.
#[inline(always)]
fn runs_in(cpu: &Cpu, place: u64, part: Part) -> bool {
    let is_in = |softirq: u64| place == SOFT_SCOPE && cpu.task.soft.open.get() == softirq + 1;
    match part {
        Part::Hrtimer => place < SOFT_SCOPE || is_in(softirq::HRTIMER),
        Part::RemoteCall => place < SOFT_SCOPE,
        Part::Timer => is_in(softirq::TIMER),
        _ => is_in(softirq::HI) || is_in(softirq::TASKLET),
    }
}

/// No tracepoint tells who schedules a tasklet.
#[inline(always)]
fn has_owner<M: Machine>(m: M, part: Part) -> bool {
    matches!(part, Part::Hrtimer | Part::Timer | Part::RemoteCall | Part::BhWork)
        && m.by_owner() != 0
}

#[inline(always)]
pub fn enter_callback<M: Machine>(
    m: M,
    cpu: &Cpu,
    part: Part,
    token: u64,
    function: impl FnOnce() -> u64,
) {
    let place = scope::innermost(cpu);
    let is_counted = || scope::is_counted(cpu, place);
    let is_followed = m.by_cause() | m.by_owner() != 0;
    if !runs_in(cpu, place, part) || !is_followed && !is_counted() {
        return;
    }
    let function = function();
    if m.by_cause() != 0
        && let Some(scope) = scope::at(m, cpu, place)
    {
        scope.callback[1].set(function);
        scope.callback[0].set(part as u64);
    }
    if !is_followed || is_counted() {
        enter(m, cpu, place, (part, Mechanism::Tracepoint), function, token);
    } else if has_owner(m, part)
        && let Some(scope) = scope::get(m, cpu, place)
    {
        // It is not selected, and still passes its owner on.
        ledger::look_up(m, token, function, &scope.rest.owner);
    }
}

#[inline(always)]
pub fn exit_callback<M: Machine>(m: M, cpu: &Cpu, part: Part, token: u64) {
    let place = scope::innermost(cpu);
    if !runs_in(cpu, place, part) {
        return;
    }
    if scope::is_counted(cpu, place) {
        exit(m, cpu, place, token);
    } else if has_owner(m, part)
        && let Some(scope) = scope::get(m, cpu, place)
    {
        scope.rest.owner.state.set(ownership::NONE);
    }
    if m.by_cause() != 0
        && let Some(scope) = scope::at(m, cpu, place)
    {
        scope.callback[0].set(0);
    }
}

/// `token` is an address on the stack, so that a function that calls itself is told from its caller.
#[inline(always)]
pub fn enter_function<M: Machine>(
    m: M,
    cpu: &Cpu,
    mechanism: Mechanism,
    function_and_token: impl FnOnce() -> (u64, u64),
) {
    let place = scope::innermost(cpu);
    if scope::is_counted(cpu, place) {
        let (function, token) = function_and_token();
        enter(m, cpu, place, (Part::Function, mechanism), function, token);
    }
}

#[inline(always)]
pub fn exit_function<M: Machine>(m: M, cpu: &Cpu, token: impl FnOnce() -> u64) {
    let place = scope::innermost(cpu);
    if scope::is_counted(cpu, place) {
        exit(m, cpu, place, token());
    }
}

/// A part that gets no level is counted as lost at once, since a kretprobe may miss its exit.
#[inline(always)]
pub(super) fn enter<M: Machine>(
    m: M,
    cpu: &Cpu,
    place: u64,
    (part, mechanism): (Part, Mechanism),
    function: u64,
    token: u64,
) {
    let Some(Details { stack, .. }) = m.details(cpu) else { return };
    let depth = stack.depth.get();
    let Some(scope) = element(&stack.scopes, place) else { return };
    let has_room = depth.wrapping_sub(scope.base.get()) < MAX_PART_DEPTH;
    let Some(level) = element(&stack.levels, depth).filter(|_| has_room) else {
        scope.refused.add(1);
        return lose(m, cpu, scope::layer(place), Loss::Part, 0);
    };
    // Take the level before filling it, so that an interrupt's parts go above it.
    stack.depth.set(depth + 1);
    level.part.set(part as u64);
    level.mechanism.set(mechanism as u64);
    level.function.set(function);
    level.token.set(token);
    level.clear(m);
    if has_owner(m, part) {
        ledger::recall(m, cpu, scope::layer(place), (token, function), &level.owner);
        if m.by_callback() == 0 {
            level.function.set(0);
        }
    }
    if m.tasklet_calls() & m.latency() != 0 {
        // Only the first tasklet of a run has waited since the raise.
        let is_first = place == SOFT_SCOPE && !scope.ended.is_set();
        level.entered.latency.set(if is_first { cpu.task.soft.entered.latency.get() } else { 0 });
    }
    level.entered.at.set(counter::read_part(m, cpu, place, &level.start, Edge::Start));
}

#[inline(always)]
pub(super) fn exit<M: Machine>(m: M, cpu: &Cpu, place: u64, token: u64) {
    if !close_level(m, cpu, place, token) {
        lose(m, cpu, scope::layer(place), Loss::Part, 0);
    }
}

/// False if the part is lost, and has not been counted as such.
#[inline(never)]
fn close_level<M: Machine>(m: M, cpu: &Cpu, place: u64, token: u64) -> bool {
    let Some(details @ Details { stack, .. }) = m.details(cpu) else { return false };
    let Some(scope) = element(&stack.scopes, place) else { return false };
    let Some(level) = unwind_to(cpu, details, place, token) else {
        let was_refused = scope.refused.is_set();
        scope.refused.sub(was_refused.into());
        return was_refused;
    };
    let workspace = &details.workspaces[scope::layer(place) as usize];
    let is_charged = level.entered.at.is_set()
        && workspace.alone(|| {
            let end = counter::read_part(m, cpu, place, &workspace.own, Edge::End);
            // With `tasklet_calls`, tasklets are the only parts of a softirq that have programs.
            if m.tasklet_calls() != 0 && place == SOFT_SCOPE {
                end != 0 && charge::<M, true>(m, cpu, place, level, end)
            } else {
                end != 0 && charge::<M, false>(m, cpu, place, level, end)
            }
        });
    let mechanism = level.mechanism.get();
    stack.depth.sub(1);
    if let Some(children) = element(&stack.top(scope).children, mechanism) {
        children.add(1);
    }
    is_charged
}

/// The level that `token` names, if there is one. Any levels above it are dropped.
#[inline(always)]
fn unwind_to<'a>(
    cpu: &Cpu,
    Details { stack, .. }: &'a Details,
    place: u64,
    token: u64,
) -> Option<&'a Level> {
    let base = element(&stack.scopes, place)?.base.get();
    for above in 0..opaque(LEVELS as u64) {
        // Else the loop would count down from a negated bound, whose value older verifiers lose.
        let above = opaque(above);
        let depth = stack.depth.get().wrapping_sub(above);
        if depth <= base {
            return None;
        }
        if element(&stack.levels, depth - 1)?.token.get() == token {
            stack.depth.set(depth);
            cpu.lost[scope::layer(place) as usize][Loss::Part as usize].add(above);
            break;
        }
    }
    element(&stack.levels, stack.depth.get().wrapping_sub(1))
}

/// Adds what `level` has used since its start to its row, as one call. The caller has the
/// workspace, and has read the level's end into it.
///
/// Tasklets get a copy of their own, as the calls from `device::cut` down leave none of BPF's 512 bytes of stack.
#[inline(never)]
pub(super) fn charge<M: Machine, const IS_TASKLET_CALL: bool>(
    m: M,
    cpu: &Cpu,
    place: u64,
    level: &Level,
    end: u64,
) -> bool {
    let Some(details) = m.details(cpu) else { return false };
    let layer = scope::layer(place);
    let workspace = &details.workspaces[layer as usize];
    let own = &workspace.own;
    own.since(m, &level.start);
    let id = find_row(m, cpu, place, workspace, level);
    let (Some(row), Some(scope)) = (m.row(id), element(&details.stack.scopes, place)) else {
        return false;
    };
    let entered = &level.entered;
    let (time, thread) = (own.time.get(), None);
    let call = Call { layer, id, row, time, own, entered, end, thread, scope: None };
    call.add(
        m,
        #[inline(always)]
        || {
            row.add_counts(m, own);
            row.add_children(level);
            if IS_TASKLET_CALL && m.current_is_ksoftirqd(cpu) {
                row.ksoftirqd_calls.add(1);
            }
            if m.by_device() != 0 && level.served.address.is_set() {
                row.work.add(level.served.count.get());
                row.exhausted.add(level.served.exhausted.get());
            }
        },
    );
    scope.sum.add(m, own);
    if IS_TASKLET_CALL {
        scope.ended.add(1);
    }
    if m.trace() != 0 {
        if IS_TASKLET_CALL || is_nested_thread(m, level) {
            call.trace(m, cpu);
        } else {
            note_longest(scope, id, own.time.get());
            if m.window() != 0 {
                call.add_to_window(m, cpu, LAYERS + layer as usize, [own.time.get(), 0, 1, 0]);
            }
        }
    }
    true
}

#[inline(always)]
fn is_nested_thread<M: Machine>(m: M, level: &Level) -> bool {
    m.nested_threads() != 0 && level.part.get() == Part::NestedThread as u64
}

#[inline(always)]
fn note_longest(scope: &Scope, id: u64, time: u64) {
    let ([last, last_time], [longest, longest_time]) = (&scope.last, &scope.longest);
    last_time.set(if last.get() == id { last_time.get() + time } else { time });
    last.set(id);
    if last_time.get() > longest_time.get() {
        longest.set(id);
        longest_time.set(last_time.get());
    }
    scope.ended.add(1);
}

#[inline(never)]
fn find_row<M: Machine>(m: M, cpu: &Cpu, place: u64, workspace: &Workspace, level: &Level) -> u64 {
    let (pool, served) = (&workspace.pool, &level.served);
    let key = &pool.key;
    if is_nested_thread(m, level) {
        key.begin(m, Kind::NestedThread.context(level.function.get() as u32));
        key.mechanism.set(level.mechanism.get());
        let print = Fingerprint::of(key.context.get());
        return rows::find_in(m, cpu, pool, scope::layer(place), print);
    }
    let parent = match element(&cpu.hard, place) {
        Some(frame) => frame.row.get(),
        None if place == THREAD_SCOPE => cpu.task.call.row.get(),
        None => {
            let function = if m.tasklet_calls() == 0 { 0 } else { level.function.get() };
            let row =
                soft_row::find(m, cpu, pool, function, &workspace.own.time, &workspace.chosen_row);
            if m.tasklet_calls() != 0 {
                return row;
            }
            row
        }
    };
    let mut print = key.name_part(parent, level.part.get(), level.function.get());
    key.mechanism.set(level.mechanism.get());
    if m.by_device() != 0 && served.address.is_set() {
        key.unit.set(served.unit.get());
        key.queue.set(served.queue.get());
        m.read_device_name(served.address.get(), served.unit.get(), key);
        let has_xdp = served.unit.get() == unit::PACKETS && m.has_xdp(served.address.get());
        key.xdp.set(has_xdp.into());
        print = print.and(served.address.get()).and(key.queue.get()).and(key.xdp.get());
        print = key.name[..4].iter().fold(print, |print, word| print.and(word.get()));
    }
    if m.by_owner() != 0 && level.owner.state.is_set() {
        key.cause.set(level.owner.state.get());
        key.cgroup.set(level.owner.cgroup.get());
        key.sender.copy_from(&level.owner.process);
        print = print.and(key.cause.get()).and(key.cgroup.get()).and_process(&key.sender);
    }
    find_part(m, cpu, pool, print, || {
        if m.by_device() != 0 && key.unit.get() == unit::PACKETS {
            key.netns.set(m.network_namespace(served.address.get()));
            key.link.set(m.link_of(served.address.get()));
        }
    })
}

/// The row that stands for the callback which is running in `scope`, as the cause of something.
#[inline(never)]
pub(super) fn callback_row<M: Machine>(m: M, cpu: &Cpu, scope: &Scope, parent: u64) -> u64 {
    let Some(details) = m.details(cpu) else { return parent };
    // Causes are noted with interrupts off.
    let workspace = &details.workspaces[Layer::Hard as usize];
    let mut row = NO_ROW;
    workspace.alone(|| {
        let [part, function] = &scope.callback;
        let print = workspace.pool.key.name_part(parent, part.get(), function.get());
        row = find_part(m, cpu, &workspace.pool, print, || {});
        true
    });
    if row == NO_ROW { parent } else { row }
}

#[inline(always)]
fn find_part<M: Machine>(
    m: M,
    cpu: &Cpu,
    pool: &Pool,
    print: Fingerprint,
    complete_key: impl FnOnce(),
) -> u64 {
    rows::find_or_claim(m, cpu, pool, &pool.split, print.value(), complete_key)
}

impl Key {
    /// Starts the key of a part that has no device and no owner.
    #[inline(always)]
    fn name_part(&self, parent: u64, part: u64, function: u64) -> Fingerprint {
        self.context.set(Kind::Part.context(part as u32));
        self.parent.set(parent);
        self.function.set(function);
        self.mechanism.set(Mechanism::Tracepoint as u64);
        self.unit.set(0);
        self.cause.set(ownership::NONE);
        Fingerprint::of(parent).and(self.context.get()).and(function)
    }
}
