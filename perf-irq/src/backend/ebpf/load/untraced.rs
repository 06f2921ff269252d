//! The interrupts that pass no entry and exit tracepoints, and which of them a run times all the same.

use perf_ebpf::layout::Mechanism;

use crate::backend::ebpf::host::vectors::{FunctionVector, X86_FUNCTIONS};
use crate::namespace::{InterruptRow, Interrupts};
use crate::selection::Selection;
use crate::{Context, ContextId};

pub(crate) const NMI: &str = "NMI";
/// A hypervisor's vector carries the tick or the devices if it has fired at least once for this
/// many local timer interrupts.
const TICKS: u64 = 100;

/// What a run means to time, and once it is attached what it does.
#[derive(Default)]
pub(crate) struct Untraced {
    pub nmi: bool,
    pub vectors: Vec<(&'static FunctionVector, Mechanism)>,
    pub nested_threads: bool,
}

impl Untraced {
    /// Each of these has a price for the whole machine, so only what is named or in use is timed.
    pub fn plan(interrupts: &Interrupts, selection: &Selection, sees_softirqs: bool) -> Self {
        let fired = |label: &str| {
            interrupts.rows.iter().find(|row| row.label == label).map_or(0, |row| row.total())
        };
        let is_named = |label: &str| selection.names(&ContextId::new(Context::Vector, label));
        let is_selected = |label: &str| selection.matches(Context::Vector, None, None, label);
        let is_needed = |vector: &&FunctionVector| {
            let is_main_path =
                vector.can_be_main_path && fired(vector.label).saturating_mul(TICKS) > fired("LOC");
            // It must also be taken out of the softirqs and threads that it interrupts.
            is_named(vector.label) || is_main_path && (sees_softirqs || is_selected(vector.label))
        };
        let vectors = X86_FUNCTIONS.iter().filter(|_| interrupts.is_x86()).filter(is_needed);
        let runs_nested = |row: &InterruptRow| {
            let has_thread = |name: &String| {
                let thread = ContextId::new(Context::Thread, name).on_line(row.irq, Some(0));
                selection.contains(&thread)
            };
            let is_named = selection.may_be_nested.iter().any(|irq| row.irq == Some(*irq));
            is_named
                || row.is_on_slow_bus() && row.total() > 0 && row.actions.iter().any(has_thread)
        };
        Self {
            // An NMI's time stays in what it interrupts, so its row would be in a total twice.
            nmi: interrupts.is_x86() && is_named(NMI),
            vectors: vectors.map(|vector| (vector, Mechanism::default())).collect(),
            nested_threads: interrupts.rows.iter().any(runs_nested),
        }
    }

    pub fn has_functions(&self) -> bool {
        self.nested_threads || !self.vectors.is_empty()
    }

    /// The labels of the vectors that are timed.
    pub fn labels(&self) -> impl Iterator<Item = &'static str> {
        self.vectors.iter().map(|(vector, _)| vector.label).chain(self.nmi.then_some(NMI))
    }
}
