//! The hottest kernel functions of each interrupt context, for a live view.

use perf_core::data::EventContext;
use perf_core::sampling::Record;
use perf_core::symbols::{SymbolTable, demangle, parse_kallsyms};
use rustc_hash::FxHashMap;

use super::sampler::{Rate, Request, Sampler, Taken};
use crate::options::{ContextArgs, TargetArgs};

/// Samples about a thousand times a second on each CPU until it is dropped. It prints nothing.
pub struct LiveProfile {
    sampler: Sampler,
    symbols: SymbolTable,
    /// Samples and their periods, by context and by the function's address.
    hits: FxHashMap<(usize, Option<u64>), (u64, u64)>,
}

#[derive(Clone, Debug)]
pub struct HotFunction {
    /// `kind` is as `perf_irq::Context::as_str` gives it.
    pub context: EventContext,
    /// `UNKNOWN` if the address has no symbol.
    pub function: String,
    pub module: Option<String>,
    pub samples: u64,
    /// What to work shares out from.
    pub period: u64,
}

impl LiveProfile {
    /// Fails, saying why, if no selected context can be sampled on this machine.
    pub fn start(contexts: &ContextArgs, targets: &TargetArgs) -> anyhow::Result<Self> {
        let sampler = Sampler::open(&Request {
            contexts,
            targets,
            workload: None,
            events: None,
            rate: Some(Rate::Frequency(997)),
            jitter: false,
            stacks: false,
            addresses: false,
            pages: None,
            window: None,
            track_tasks: false,
        })?;
        let symbols =
            parse_kallsyms(&std::fs::read_to_string("/proc/kallsyms").unwrap_or_default());
        sampler.enable()?;
        Ok(Self { sampler, symbols, hits: FxHashMap::default() })
    }

    /// Whether samples can land in hardirq handlers and vectors. If not, those have no functions.
    pub fn sees_hardirqs(&self) -> bool {
        self.sampler.events.iter().any(|event| !event.from_timer)
    }

    /// What was sampled since the last call, the hottest first. Call it at least every 4 seconds;
    /// later samples find the rings full.
    pub fn take(&mut self) -> Vec<HotFunction> {
        self.sampler.follow_cpus();
        self.sampler.drain(&mut |taken| {
            if let Taken::Sample(kept) = taken
                && let (Some((context, _)), Ok(Record::Sample(sample))) =
                    (kept.context, kept.raw.decode(&kept.event.layout))
            {
                let function = sample.ip.and_then(|ip| self.symbols.find(ip));
                let hits = self.hits.entry((context, function.map(|f| f.start))).or_default();
                *hits = (hits.0 + 1, hits.1 + sample.period);
            }
        });
        let describe = |((context, start), (samples, period)): ((usize, Option<u64>), _)| {
            let symbol = start.and_then(|start| self.symbols.find(start));
            HotFunction {
                context: self.sampler.context(context).clone(),
                function: symbol.map_or("UNKNOWN".into(), |symbol| demangle(symbol.name)),
                module: symbol.map(|s| s.module.to_owned()).filter(|module| !module.is_empty()),
                samples,
                period,
            }
        };
        let mut hot: Vec<_> = self.hits.drain().map(describe).collect();
        hot.sort_by(|a, b| (b.period, &a.function).cmp(&(a.period, &b.function)));
        hot
    }
}
