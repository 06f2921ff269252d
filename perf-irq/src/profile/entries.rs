//! Where on a stack an interrupt context begins.

use perf_core::internal::symbols::{FunctionId, Machine};

use crate::Context;
use crate::sample::entered_through;

/// For each function, the kind of context that the kernel enters through it, if any.
#[derive(Default)]
pub struct Entries(Vec<Option<Context>>);

impl Entries {
    /// How many of `frames`, from the leaf, belong to the context. The rest is whatever happened
    /// to be interrupted. All are kept if the entry is not among them.
    pub fn depth(&mut self, machine: &Machine, context: Context, frames: &[u32]) -> usize {
        while self.0.len() < machine.functions().len() {
            let function = machine.function(FunctionId(self.0.len() as u32));
            let in_kernel = function.dso.is_some_and(|dso| machine.dso(dso).kernel);
            self.0.push(function.name.as_deref().filter(|_| in_kernel).and_then(entered_through));
        }
        let entry = frames.iter().position(|&id| self.0[id as usize] == Some(context));
        entry.map_or(frames.len(), |position| position + 1)
    }
}
