//! NMI handlers. `nmi_handle` times each itself and tells afterwards, so they have no events.
//!
//! An NMI can land inside any of our programs. So this touches only its own layer's state, and the
//! handler's time also stays in the context that it interrupted.

use super::call::Call;
use super::{lose, rows, victim_counts};
use crate::Machine;
use crate::fingerprint::Fingerprint;
use crate::layout::{Cpu, EntryTime, Kind, Layer, Loss, Workspace};

const CONTEXT: u64 = Kind::Nmi.context(0);

#[inline(always)]
pub fn handler_ran<M: Machine>(m: M, cpu: &Cpu, function: u64, time: u64, was_handled: bool) {
    let Some(details) = m.details(cpu).filter(|_| victim_counts(m, cpu)) else { return };
    let Workspace { own, pool, .. } = &details.workspaces[Layer::Nmi as usize];
    pool.key.begin(m, CONTEXT);
    pool.key.function.set(function);
    let id = rows::find_in(m, cpu, pool, Layer::Nmi, Fingerprint::of(CONTEXT).and(function));
    let Some(row) = m.row(id) else {
        return lose(m, cpu, Layer::Nmi, Loss::TableFull, CONTEXT);
    };
    let (entered, end) = (&EntryTime::default(), if m.trace() == 0 { 0 } else { m.clock() });
    entered.at.set(end.wrapping_sub(time));
    own.time.set(time);
    let (thread, scope) = (None, None);
    Call { layer: Layer::Nmi, id, row, time, own, entered, end, thread, scope }.finish(
        m,
        cpu,
        #[inline(always)]
        || row.unhandled.add((!was_handled).into()),
    );
}
