//! The interrupts that pass no entry and exit tracepoints, and which of them a run times all the same.

use perf_ebpf::layout::Mechanism;

use super::function_probe::{self, Attacher};
use super::probe::Probe;
use super::symbols::Symbol;
use super::vectors::{FunctionVector, X86_FUNCTIONS};
use crate::namespace::{InterruptRow, Interrupts};
use crate::selection::Selection;
use crate::{Context, ContextId, Warning, WarningKind};

pub(super) const NMI: &str = "NMI";
/// A hypervisor's vector carries the tick or the devices if it has fired at least once for this
/// many local timer interrupts.
const TICKS: u64 = 100;

/// What a run means to time, and after [`attach`] what it does.
#[derive(Default)]
pub(super) struct Untraced {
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
            let is_named = selection.may_be_nested().iter().any(|irq| row.irq == Some(*irq));
            is_named
                || row.is_on_slow_bus() && row.total() > 0 && row.actions.iter().any(has_thread)
        };
        Self {
            nmi: interrupts.is_x86() && (is_named(NMI) || is_selected(NMI) && fired(NMI) > 0),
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

/// Attaches to the functions. What can't be had stays untimed, and a warning says why.
pub(super) fn attach(
    probe: &mut Probe,
    attacher: &mut Attacher,
    mechanisms: &[Mechanism],
    refusals: &[String],
) {
    let mut attach = |probe: &mut Probe, what: &str, stem: &str, names: &[&str]| {
        let (mut mechanism, mut reason) = (None, String::new());
        for name in names {
            let function = Symbol { name: (*name).into(), module: None };
            match attacher.attach_by_any(&mut probe.object, stem, &function, mechanisms) {
                Ok(attached) => mechanism = Some(probe.keep(stem, attached)),
                Err(error) => reason = format!("{name} can't be probed: {error}"),
            }
        }
        if mechanisms.is_empty() {
            reason = function_probe::cannot_trace_functions(refusals).to_string();
        }
        if mechanism.is_none() {
            let message = format!("{what} can only be counted, as {reason}");
            probe.warnings.push(Warning::new(WarningKind::StaysUntimed, message).about(what));
        }
        mechanism
    };
    for (vector, _) in std::mem::take(&mut probe.plan.untraced.vectors) {
        let mechanism = attach(probe, vector.label, &vector.label.to_lowercase(), vector.functions);
        probe.plan.untraced.vectors.extend(mechanism.map(|mechanism| (vector, mechanism)));
    }
    if probe.plan.untraced.nested_threads {
        let what = "a handler that runs in another line's thread";
        probe.plan.untraced.nested_threads =
            attach(probe, what, "nested", &["handle_nested_irq"]).is_some();
    }
    let labels: Vec<_> = probe.plan.untraced.labels().collect();
    probe.plan.selection.note_timed(&labels);
}
