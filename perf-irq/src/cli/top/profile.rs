//! The hottest functions, from samples.

use std::time::Duration;

use perf_irq::profile::{self, FunctionRow, Key, Layer};
use perf_irq::sample::{Options, Sampler};
use perf_irq::{Context, ContextId, Session};

use super::stats::{Load, Ranking, function, rank};
use crate::options::MeasureArgs;

/// In the ranking, `calls` holds a function's samples and `time_ns` the sum of their periods.
#[derive(Clone, Default)]
pub struct Functions {
    pub ranking: Ranking,
    /// The same by layer, for one line. It is empty if all is in no layer.
    pub layers: Ranking,
    /// What could not be sampled.
    pub caveat: Option<String>,
}

pub struct Profile {
    sampler: Option<Sampler>,
    functions: Functions,
    layers: Ranking,
}

impl Profile {
    /// Samples `members`, or without any, all that `args` selects.
    pub fn start(args: &MeasureArgs, members: &[ContextId]) -> Self {
        const BLIND: &str = "Handlers and vectors can be sampled only by a PMU that raises NMIs.";
        let has_interrupts_off = |key: &ContextId| {
            matches!(key.context, Context::Hardirq | Context::Vector | Context::Nmi)
        };
        let builder = args.targets.apply(args.contexts.apply(Session::builder()));
        // Only its stack shows that a sample hit one of our probes, and is to be left out.
        let options = Options::default().frequency(997).without_tasks().stacks();
        let (sampler, caveat) = match Sampler::start(builder, &options) {
            Ok(sampler) if sampler.sees_hardirqs() => (Some(sampler), None),
            Ok(sampler) if members.is_empty() => (Some(sampler), Some(BLIND.into())),
            Ok(_) if members.iter().any(has_interrupts_off) => (None, Some(BLIND.into())),
            Ok(sampler) => (Some(sampler), None),
            Err(error) => (None, Some(crate::flags::in_message(error))),
        };
        Self { sampler, functions: Functions { caveat, ..<_>::default() }, layers: Ranking::new() }
    }

    /// All that was sampled so far.
    pub fn update(&mut self, members: &[ContextId]) -> Functions {
        let label = |row: &FunctionRow| {
            let id = row.origin.context.as_ref()?;
            let module = row.function.dso.as_deref().filter(|dso| *dso != "[kernel.kallsyms]");
            let module = module.filter(|_| row.function.name.is_some());
            let function =
                function(row.function.name(), module.map(|m| m.trim_matches(['[', ']'])));
            if members.is_empty() {
                Some(format!("{function} in {}", id.name().unwrap_or(id.context.as_str())))
            } else {
                members.iter().any(|key| is_same(key, id)).then_some(function)
            }
        };
        let layer = |row: &FunctionRow| {
            let id = row.origin.context.as_ref()?;
            let layer = row.text(Key::Layer).unwrap_or_else(|| "unknown".into());
            members.iter().any(|key| is_same(key, id)).then_some(layer)
        };
        let histograms = self.sampler.iter_mut().flat_map(|sampler| {
            let options = profile::Options::default().keep([Key::Layer]);
            let profile = profile::Profile::sample(sampler, Duration::ZERO, &options);
            profile.histograms(&[Key::Context, Key::Layer, Key::Dso, Key::Symbol])
        });
        let rows = Vec::from_iter(histograms.flat_map(|histogram| histogram.rows));
        let add = |ranking: &mut Ranking, label: &dyn Fn(&FunctionRow) -> Option<String>| {
            let new = rows.iter().filter_map(|row| {
                Some((label(row)?, Load { calls: row.own.samples, time_ns: row.own.period }))
            });
            *ranking = rank(ranking.drain(..).chain(new));
        };
        add(&mut self.functions.ranking, &label);
        add(&mut self.layers, &layer);
        if self
            .layers
            .iter()
            .any(|(name, _)| ![Layer::Other.as_str(), "unknown"].contains(&&**name))
        {
            self.functions.layers.clone_from(&self.layers);
        }
        self.functions.clone()
    }
}

/// A line's action is the same whatever its name.
fn is_same(a: &ContextId, b: &ContextId) -> bool {
    (a.context, a.irq, a.action) == (b.context, b.irq, b.action)
        && (a.irq.is_some() || a.name == b.name)
}
