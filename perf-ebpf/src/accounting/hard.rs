//! Handlers and system vectors. [`__handle_irq_event_percpu`] runs handlers with interrupts off. They
//! can still nest, because a demultiplexing handler calls others through `generic_handle_irq`.
//!
//! [`__handle_irq_event_percpu`]: https://elixir.bootlin.com/linux/v6.12/source/kernel/irq/handle.c

use super::cache::{self, Cached, NEXT_ACTION};
use super::call::Call;
use super::reading::Edge;
use super::{cause, cold, device, lose, rows, scope, victim_counts};
use crate::fingerprint::Fingerprint;
use crate::layout::{Cpu, HardFrame, IGNORED, Kind, Layer, Loss, NO_ROW, Way, mode};
use crate::settings::tier;
use crate::word::element;
use crate::{Handler, Machine};

/// A handler or a vector that is being entered.
trait Source: Copy {
    /// The value that pairs this entry with its exit: the action's address, or the vector.
    fn token(self) -> u64;
    /// Its row. `None` if there is nothing to measure.
    fn row<M: Machine>(
        self,
        m: M,
        cpu: &Cpu,
        frame: &HardFrame,
        is_nested: impl Fn() -> bool + Copy,
    ) -> Option<u64>;
}

#[derive(Clone, Copy)]
struct Line<H> {
    irq: u64,
    handler: H,
}

#[derive(Clone, Copy)]
struct Vector(u64);

/// A handler is about to be called. `wanted` is false if nothing on its line can be selected.
#[inline(always)]
pub fn enter_handler<M: Machine>(m: M, cpu: &Cpu, irq: u64, handler: impl Handler, wanted: bool) {
    enter(m, cpu, Line { irq, handler }, wanted);
}

#[inline(always)]
pub fn enter_vector<M: Machine>(m: M, cpu: &Cpu, vector: u32, wanted: bool) {
    enter(m, cpu, Vector(vector.into()), wanted);
}

impl<H: Handler> Source for Line<H> {
    #[inline(always)]
    fn token(self) -> u64 {
        self.handler.address()
    }

    #[inline(always)]
    fn row<M: Machine>(
        self,
        m: M,
        cpu: &Cpu,
        frame: &HardFrame,
        is_nested: impl Fn() -> bool + Copy,
    ) -> Option<u64> {
        let handler = self.handler;
        // `__handle_irq_event_percpu` calls a line's actions in list order. So an action that is
        // the `next` of the previous one has the next index, and any other is the first of its
        // line.
        let follows = frame.next_action.get() == handler.address();
        let place = if follows { frame.place.get() } else { self.irq } + NEXT_ACTION;
        frame.place.set(place);
        frame.next_action.set(handler.next());
        if cache::is_used(m) {
            match cache::handler_row(m, cpu, place, handler, is_nested) {
                Cached::Row(row) => return Some(row),
                Cached::LeftOut => return None,
                Cached::Unknown => {}
            }
        }
        let row = look_up_handler(m, cpu, frame, handler.dev_id(), handler.name());
        unless_left_out(m, row, is_nested)
    }
}

impl Source for Vector {
    #[inline(always)]
    fn token(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn row<M: Machine>(
        self,
        m: M,
        cpu: &Cpu,
        frame: &HardFrame,
        is_nested: impl Fn() -> bool + Copy,
    ) -> Option<u64> {
        if cache::is_used(m)
            && let Some(row) = cache::vector_row(cpu, self.0)
        {
            return unless_left_out(m, row, is_nested);
        }
        unless_left_out(m, look_up_vector(m, cpu, frame), is_nested)
    }
}

/// A nested handler is counted even if it is not selected. Its probe then costs the outer frame
/// what calibration measured, which is what user space subtracts.
#[inline(always)]
fn unless_left_out<M: Machine>(m: M, row: u64, is_nested: impl Fn() -> bool) -> Option<u64> {
    (row & IGNORED == 0 || m.sampling() == 0 && is_nested()).then_some(row & !IGNORED)
}

#[inline(never)]
fn look_up_handler<M: Machine>(m: M, cpu: &Cpu, frame: &HardFrame, dev_id: u64, name: u64) -> u64 {
    let (key, place) = (&cpu.hard_pool.key, frame.place.get());
    let (irq, index) = cache::line_and_index(place);
    key.begin(m, Kind::Hardirq.context(irq));
    m.describe_action(cpu, frame.token.get(), key);
    key.dev_id.set(dev_id);
    key.index.set(index);
    let length = m.read_name(name, key);
    cause::add_ipi_sender(m, cpu, key);
    let print = Fingerprint::of(key.context.get()).and(key.index.get()).and_action(key);
    look_up(m, cpu, frame, place, print, Some((name, length)))
}

#[inline(never)]
fn look_up_vector<M: Machine>(m: M, cpu: &Cpu, frame: &HardFrame) -> u64 {
    let (key, vector) = (&cpu.hard_pool.key, frame.token.get());
    key.begin(m, Kind::Vector.context(vector as u32));
    cause::add_ipi_sender(m, cpu, key);
    look_up(m, cpu, frame, vector, Fingerprint::of(key.context.get()), None)
}

#[inline(always)]
fn look_up<M: Machine>(
    m: M,
    cpu: &Cpu,
    frame: &HardFrame,
    place: u64,
    print: Fingerprint,
    name: Option<(u64, u64)>,
) -> u64 {
    // A handler that is not selected needs a row too, as the cause of the softirqs that it raises.
    frame.row.set(rows::find(m, cpu, Layer::Hard, print));
    let Some(row) = m.row(frame.row.get()) else {
        lose(m, cpu, Layer::Hard, Loss::TableFull, cpu.hard_pool.key.context.get());
        return NO_ROW;
    };
    let found = frame.row.get() | if row.ignored.is_set() { IGNORED } else { 0 };
    if cache::is_used(m) {
        cache::remember(m, cpu, place, row, found, name);
    }
    found
}

#[inline(always)]
fn enter<M: Machine>(m: M, cpu: &Cpu, source: impl Source, wanted: bool) {
    // `open` is inlined in both branches, so that the common case, no nesting, finds its frame at a
    // fixed address.
    if !cpu.hard_depth.is_set() {
        let is_nested = || cpu.task.soft.open.get() | cpu.task.call.action.get() != 0;
        if wanted || is_nested() {
            open(m, cpu, &cpu.hard[0], false, source, wanted, is_nested);
        }
    } else if cpu.measured.is_set() {
        let frame = nested_frame(m, cpu);
        open(m, cpu, frame, true, source, wanted, || true);
    }
}

#[inline(always)]
fn open<M: Machine>(
    m: M,
    cpu: &Cpu,
    frame: &HardFrame,
    in_hardirq: bool,
    source: impl Source,
    wanted: bool,
    is_nested: impl Fn() -> bool + Copy,
) {
    frame.token.set(source.token());
    if !cache::is_used(m) {
        // A sampling NMI can arrive from here on, and must not see the previous call's mode and
        // row.
        frame.mode.set(mode::TRACKED);
        frame.row.set(NO_ROW);
    }
    if m.scopes() != 0 {
        scope::open(m, cpu, cpu.hard_depth.get(), is_nested);
        frame.mode.set(mode::TRACKED);
    }
    cpu.hard_depth.set(if in_hardirq { cpu.hard_depth.get() + 1 } else { 1 });
    let Some(row) = (if wanted { source.row(m, cpu, frame, is_nested) } else { Some(NO_ROW) })
    else {
        return frame.mode.set(mode::TRACKED);
    };
    if row != NO_ROW && victim_counts(m, cpu) {
        frame.row.set(row);
        frame.mode.set(mode::COUNTED);
    } else if is_nested() {
        core::hint::cold_path();
        if m.tier() != tier::FULL {
            frame.row.set(NO_ROW);
        }
        frame.mode.set(mode::MEASURED);
    } else {
        return frame.mode.set(mode::TRACKED);
    }
    if m.sampling() == 0 {
        if m.tier() != tier::ONE_EVENT {
            cpu.hard_end.warm(m);
        }
        let now = frame.start.take(m, cpu, Edge::Start);
        if m.trace() != 0 {
            frame.entered.at.set(now);
        }
    }
}

#[inline(always)]
fn nested_frame<M: Machine>(m: M, cpu: &Cpu) -> &HardFrame {
    element(&cpu.hard, cpu.hard_depth.get()).unwrap_or_else(
        #[inline(always)]
        || {
            // The stack is full, probably of frames whose exits we missed. Empty it, or it stays
            // full.
            lose(m, cpu, Layer::Hard, Loss::TableFull, 0);
            cpu.hard_depth.set(0);
            &cpu.hard[0]
        },
    )
}

/// Closes the frame of the handler or vector that `token` names. False if it had no frame.
#[inline(always)]
pub fn exit<M: Machine>(
    m: M,
    cpu: &Cpu,
    way: Way,
    token: u64,
    was_handled: impl FnOnce() -> bool,
) -> bool {
    if cpu.hard_depth.get() == 1 && cpu.hard[0].token.get() == token {
        close(m, cpu, way, &cpu.hard[0], was_handled);
        cpu.hard_depth.set(0);
    } else if let Some(frame) = unwind_to(m, cpu, token) {
        close(m, cpu, way, frame, was_handled);
        cpu.hard_depth.sub(1);
    } else {
        cold::pass(cpu, way);
        return false;
    }
    true
}

#[inline(always)]
fn close<M: Machine>(
    m: M,
    cpu: &Cpu,
    way: Way,
    frame: &HardFrame,
    was_handled: impl FnOnce() -> bool,
) {
    if m.sampling() != 0 || frame.mode.get() == mode::TRACKED {
        return cold::pass(cpu, way);
    }
    let place = if m.scopes() == 0 { 0 } else { cpu.hard_depth.get().wrapping_sub(1) };
    if m.scopes() != 0 {
        scope::close(m, cpu, place);
        device::end_piece(m, cpu, place);
    }
    let (end, count) = cpu.hard_end.take_end(m, cpu);
    // Look the row up first, so that the results below need not be spilled around the helper call.
    let id = frame.row.get();
    // Only the full tier keeps the row of a frame that is not counted, as a cause or a parent.
    let may_count = m.tier() != tier::FULL || frame.mode.get() == mode::COUNTED;
    let row = if may_count { m.row(id) } else { None };
    let has_one_event = m.tier() == tier::ONE_EVENT;
    let count = if has_one_event { frame.start.close_one_event(cpu, count, row) } else { 0 };
    let (mut time, mut nested) = cpu.hard_end.close(m, cpu, &frame.start, end);
    if let Some(row) = row {
        let (own, entered, scope) = (&cpu.hard_end, &frame.entered, scope::at(m, cpu, place));
        if let Some(scope) = scope {
            own.time.set(time);
            own.nested.set(nested);
            own.since(m, &scope.sum);
            (time, nested) = (own.time.get(), own.nested.get());
        }
        Call { layer: Layer::Hard, id, row, time, own, entered, end, thread: None, scope }.finish(
            m,
            cpu,
            #[inline(always)]
            || {
                if !was_handled() {
                    row.unhandled.add(1);
                }
                row.nested.add(nested);
                if has_one_event {
                    row.counts[0].add(count);
                } else {
                    row.add_events(m, own);
                }
            },
        );
        cold::gauge(m, cpu, way, row, end);
    } else {
        cold::pass(cpu, way);
    }
}

/// The frame that `token` names, if there is one. Any frames above it are dropped.
#[inline(always)]
fn unwind_to<M: Machine>(m: M, cpu: &Cpu, token: u64) -> Option<&HardFrame> {
    if cpu.top_frame()?.token.get() != token && !drop_frames_above(m, cpu, token) {
        return None;
    }
    cpu.top_frame()
}

#[inline(never)]
fn drop_frames_above<M: Machine>(m: M, cpu: &Cpu, token: u64) -> bool {
    for (below, frame) in cpu.hard.iter().enumerate().rev() {
        let depth = below as u64 + 1;
        if depth < cpu.hard_depth.get() && frame.token.get() == token {
            cpu.hard_depth.set(depth);
            lose(m, cpu, Layer::Hard, Loss::Unpaired, 0);
            return true;
        }
    }
    false
}
