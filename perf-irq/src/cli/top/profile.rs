//! The hottest functions, from samples.

use perf_core::data::EventContext;
use perf_irq::{Context, ContextId};

use super::board::Load;
use super::ranking::{Ranking, function, rank};
use crate::options::MeasureArgs;
use crate::record::live::{HotFunction, LiveProfile};

/// A load's `calls` are its samples, and its `time_ns` their periods, in whatever unit they have.
#[derive(Clone, Default)]
pub struct Functions {
    pub ranking: Ranking,
    /// What could not be sampled.
    pub caveat: Option<String>,
}

pub struct Profile {
    sampler: Option<LiveProfile>,
    functions: Functions,
}

impl Profile {
    /// Samples `members`, or without any, all that `args` selects.
    pub fn start(args: &MeasureArgs, members: &[ContextId]) -> Self {
        const BLIND: &str = "Handlers and vectors can be sampled only by a PMU that raises NMIs.";
        let masks = |key: &ContextId| matches!(key.context, Context::Hardirq | Context::Vector);
        let (sampler, caveat) = match LiveProfile::start(&args.contexts, &args.targets) {
            Ok(sampler) if sampler.sees_hardirqs() => (Some(sampler), None),
            Ok(sampler) if members.is_empty() => (Some(sampler), Some(BLIND.into())),
            Ok(_) if members.iter().any(masks) => (None, Some(BLIND.into())),
            Ok(sampler) => (Some(sampler), None),
            Err(error) => (None, Some(crate::exit::describe(&error))),
        };
        Self { sampler, functions: Functions { ranking: Ranking::new(), caveat } }
    }

    /// All that was sampled so far.
    pub fn update(&mut self, members: &[ContextId]) -> Functions {
        let label = |hot: &HotFunction| {
            let function = function(&hot.function, hot.module.as_deref());
            match members.is_empty() {
                true => Some(format!(
                    "{function} in {}",
                    hot.context.name.as_ref().unwrap_or(&hot.context.kind)
                )),
                false => members.iter().any(|key| is_same(key, &hot.context)).then_some(function),
            }
        };
        let new = self.sampler.iter_mut().flat_map(LiveProfile::take).filter_map(|hot| {
            Some((label(&hot)?, Load { calls: hot.samples, time_ns: hot.period }))
        });
        self.functions.ranking = rank(self.functions.ranking.drain(..).chain(new));
        self.functions.clone()
    }
}

fn is_same(key: &ContextId, context: &EventContext) -> bool {
    (key.context.as_str(), key.irq, key.action) == (&context.kind, context.irq, context.action)
        && (key.irq.is_some() || context.name.as_deref().unwrap_or_default() == key.name)
}
