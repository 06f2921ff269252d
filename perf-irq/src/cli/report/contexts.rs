//! Where on a stack an interrupt context begins.

use perf_core::data::EventContext;
use perf_core::symbols::{FunctionId, Machine};

/// For each function, the kind of context that the kernel enters through it, if any.
#[derive(Default)]
pub struct Entries(Vec<Option<&'static str>>);

impl Entries {
    /// How many of `frames`, from the leaf, belong to the context. The rest is whatever happened
    /// to be interrupted. All are kept if the entry is not among them.
    pub fn depth(&mut self, machine: &Machine, context: &EventContext, frames: &[u32]) -> usize {
        while self.0.len() < machine.functions().len() {
            let function = machine.function(FunctionId(self.0.len() as u32));
            let in_kernel = function.dso.is_some_and(|dso| machine.dso(dso).kernel);
            self.0.push(function.name.as_deref().filter(|_| in_kernel).and_then(entered_through));
        }
        let entry = frames.iter().position(|&id| self.0[id as usize] == Some(&context.kind));
        entry.map_or(frames.len(), |position| position + 1)
    }
}

/// The kind of context whose handlers this kernel function calls, if any.
pub fn entered_through(function: &str) -> Option<&'static str> {
    // Compilers name their copies of a function `f.isra.0` or `f.llvm.123`.
    match function.split('.').next()? {
        "handle_softirqs" | "__do_softirq" => Some("softirq"),
        "__handle_irq_event_percpu" | "handle_percpu_devid_irq" => Some("hardirq"),
        "irq_thread" => Some("thread"),
        name if name == "ipi_handler" || name.trim_start_matches('_').starts_with("sysvec_") => {
            Some("vector")
        }
        _ => None,
    }
}
