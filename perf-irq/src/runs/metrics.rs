//! The formulas of several plans, as one list.

use indexmap::IndexMap;
use perf_core::formula::{Evaluator, Output, Plan, Variables};

use crate::Error;

#[derive(Debug)]
pub(super) struct Metrics {
    evaluators: Vec<Evaluator>,
    pub outputs: Vec<Output>,
    /// For each of `outputs`, the events that it is computed from.
    pub inputs: Vec<Vec<usize>>,
    /// For each of the evaluators' outputs, its index in `outputs`.
    slots: Vec<usize>,
}

impl Metrics {
    /// A later formula takes the place of an earlier one of the same name.
    pub fn bind(plans: &[Plan], events: &[&str]) -> Result<Self, Error> {
        let evaluators = plans.iter().map(|plan| plan.bind(events));
        let evaluators = evaluators.collect::<Result<Vec<_>, _>>()?;
        let (mut by_name, mut slots) = (IndexMap::new(), Vec::new());
        for (output, inputs) in
            evaluators.iter().flat_map(|it| it.outputs().iter().zip(it.inputs()))
        {
            slots.push(by_name.insert_full(output.name(), (output.clone(), inputs)).0);
        }
        let (outputs, inputs) = by_name.into_values().unzip();
        Ok(Self { evaluators, outputs, inputs, slots })
    }

    pub fn evaluate(
        &self,
        count: impl Fn(usize) -> Option<f64>,
        variables: Variables,
    ) -> Vec<Option<f64>> {
        let mut values = vec![None; self.outputs.len()];
        let computed = self.evaluators.iter().flat_map(|it| it.evaluate(&count, variables));
        computed.zip(&self.slots).for_each(|(value, &slot)| values[slot] = value);
        values
    }
}
