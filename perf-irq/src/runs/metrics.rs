//! The formulas of several plans, as one list.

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
        let (mut outputs, mut slots) = (Vec::new(), Vec::new());
        let mut by_name = std::collections::BTreeMap::new();
        for output in evaluators.iter().flat_map(Evaluator::outputs) {
            let slot = *by_name.entry(output.name()).or_insert(outputs.len());
            match outputs.get_mut(slot) {
                Some(earlier) => *earlier = output.clone(),
                None => outputs.push(output.clone()),
            }
            slots.push(slot);
        }
        let mut inputs = vec![Vec::new(); outputs.len()];
        for (events, &slot) in evaluators.iter().flat_map(Evaluator::inputs).zip(&slots) {
            inputs[slot] = events;
        }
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
