//! Handlers and system vectors. Interrupts are off, but one handler can call another.

use super::call::Call;
use super::reading::Edge;
use super::{cause, lose, rows, victim_counts};
use crate::Machine;
use crate::fingerprint::Fingerprint;
use crate::layout::{Cpu, HardFrame, Kind, Layer, Loss, MAX_DEPTH, NO_ROW, mode};
use crate::word::element;

/// A handler is about to be called. `wanted` is false if nothing on its line can be selected.
#[inline(always)]
pub fn enter_handler<M: Machine>(m: M, cpu: &Cpu, irq: u32, action: u64, wanted: bool) {
    enter(
        m,
        cpu,
        action,
        wanted,
        #[inline(always)]
        |frame| {
            let key = &cpu.hard_pool.key;
            key.begin(m, Kind::Hardirq.context(irq));
            let next = m.describe_action(cpu, action, key).next;
            // The kernel calls a line's actions in the order of its list.
            let index = if frame.next_action.get() == action { frame.index.get() + 1 } else { 0 };
            frame.index.set(index);
            frame.next_action.set(next);
            key.index.set(index);
            cause::read_mailbox(m, cpu, key);
            let print = Fingerprint::of(key.context.get()).and(index).and_action(key);
            rows::find(m, cpu, Layer::Hard, print)
        },
    );
}

#[inline(always)]
pub fn enter_vector<M: Machine>(m: M, cpu: &Cpu, vector: u32, wanted: bool) {
    enter(
        m,
        cpu,
        vector.into(),
        wanted,
        #[inline(always)]
        |_| {
            let key = &cpu.hard_pool.key;
            key.begin(m, Kind::Vector.context(vector));
            cause::read_mailbox(m, cpu, key);
            rows::find(m, cpu, Layer::Hard, Fingerprint::of(key.context.get()))
        },
    );
}

#[inline(always)]
fn enter<M: Machine>(
    m: M,
    cpu: &Cpu,
    token: u64,
    wanted: bool,
    find_row: impl FnOnce(&HardFrame) -> u64,
) {
    let mut depth = cpu.hard_depth.get();
    let interrupts_a_frame =
        || cpu.hard_depth.get() | cpu.task.soft.open.get() | cpu.task.call.action.get() != 0;
    if !wanted && !interrupts_a_frame() {
        return;
    }
    if depth >= MAX_DEPTH as u64 {
        // Frames whose exits we missed would else block the stack for good.
        lose(m, cpu, Layer::Hard, Loss::TableFull, 0);
        depth = 0;
    }
    let Some(frame) = element(&cpu.hard, depth) else { return };
    frame.token.set(token);
    frame.mode.set(if interrupts_a_frame() { mode::MEASURED } else { mode::TRACKED });
    frame.row.set(NO_ROW);
    if wanted {
        frame.row.set(find_row(frame));
        match m.row(frame.row.get()) {
            None => lose(m, cpu, Layer::Hard, Loss::TableFull, cpu.hard_pool.key.context.get()),
            Some(row) if !row.ignored.is_set() && victim_counts(m) => frame.mode.set(mode::COUNTED),
            Some(_) => {}
        }
    }
    cpu.hard_depth.set(depth + 1);
    if m.sampling() == 0 && frame.mode.get() != mode::TRACKED {
        let now = frame.start.take(m, cpu, Edge::Start);
        if m.trace() != 0 {
            frame.beginning.at.set(now);
        }
    }
}

/// The handler or vector that `token` names has returned. False if it had no frame.
#[inline(always)]
pub fn exit<M: Machine>(m: M, cpu: &Cpu, token: u64, handled: bool) -> bool {
    let Some(frame) = cpu.top_frame() else { return false };
    if frame.token.get() != token && !unwind_to(m, cpu, token) {
        return false;
    }
    let Some(frame) = cpu.top_frame() else { return false };
    if m.sampling() == 0 && frame.mode.get() != mode::TRACKED {
        let own = &cpu.hard_end;
        let end = own.take(m, cpu, Edge::End);
        own.since(m, &frame.start);
        cpu.hard_total.absorb(m, own);
        let id = frame.row.get();
        if frame.mode.get() == mode::COUNTED
            && let Some(row) = m.row(id)
        {
            Call {
                layer: Layer::Hard,
                id,
                row,
                own,
                beginning: &frame.beginning,
                end,
                thread: None,
            }
            .finish(
                m,
                cpu,
                #[inline(always)]
                || {
                    if !handled {
                        row.unhandled.add(1);
                    }
                    row.add_counts(m, own);
                },
            );
        }
    }
    cpu.hard_depth.sub(1);
    true
}

/// Drops the frames above the one that `token` names, if there is one.
#[inline(never)]
fn unwind_to<M: Machine>(m: M, cpu: &Cpu, token: u64) -> bool {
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
