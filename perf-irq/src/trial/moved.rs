//! What a change did to the interrupts, picked from the comparison that `diff` prints.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::ContextId;
use crate::runs::{Change, ComparedContext, Comparison, Run};

/// A context is listed if it has this share of all interrupts' time, or of their calls.
const LEAST_SHARE: f64 = 0.01;
/// A CPU is where a context runs if it has this share of its calls.
const MOST_CALLS: f64 = 0.7;
/// On fewer calls than this, a CPU is chance.
const FEWEST_CALLS: u64 = 20;

/// A context that differs between the sides. Each pair has the mean of a run in A and in B.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Moved {
    /// The context.
    #[serde(serialize_with = "as_text")]
    pub context: ContextId,
    /// Its calls.
    pub calls: [Option<f64>; 2],
    /// Its time.
    pub time_ns: [Option<f64>; 2],
    /// The CPU that had most of its calls, if one had.
    pub cpu: [Option<u32>; 2],
    /// How it differs, such as `fewer calls`. The wording may change.
    pub why: Vec<String>,
}

fn as_text<S: serde::Serializer>(id: &ContextId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

/// Costliest first.
pub(super) fn between(runs: [&Run; 2], comparison: &Comparison) -> Vec<Moved> {
    let cpus = runs.map(main_cpus);
    let most = |change: Option<&Change>| change?.means().into_iter().flatten().reduce(f64::max);
    let matters = |context: &&ComparedContext| {
        ["time_ns", "calls"].iter().any(|name| {
            let total = most(comparison.total().iter().find(|it| it.name() == *name));
            most(context.change(name)).zip(total).is_some_and(|(own, all)| own >= LEAST_SHARE * all)
        })
    };
    let describe = |context: &ComparedContext| {
        let means = |name| context.change(name).map_or([None; 2], Change::means);
        let cpu = [0, 1].map(|side| cpus[side].get(context.ids()[side]?).copied());
        let why = reasons(context, cpu);
        let (context, calls, time_ns) = (context.id().clone(), means("calls"), means("time_ns"));
        (!why.is_empty()).then_some(Moved { context, calls, time_ns, cpu, why })
    };
    comparison.contexts().iter().filter(matters).filter_map(describe).collect()
}

fn reasons(context: &ComparedContext, cpu: [Option<u32>; 2]) -> Vec<String> {
    let trend = |name, [fell, rose]: [&str; 2]| {
        let change = context.change(name).filter(|it| it.is_significant() == Some(true))?;
        Some(if change.means()[1] < change.means()[0] { fell } else { rose }.to_owned())
    };
    let calls = context.change("calls").map_or([None; 2], Change::means);
    let is_busy = calls.iter().flatten().any(|calls| *calls >= FEWEST_CALLS as f64);
    let mut why = Vec::from_iter(match (context.ids(), cpu) {
        ([None, _], _) if is_busy => Some("runs only in B".into()),
        ([_, None], _) if is_busy => Some("runs only in A".into()),
        (_, [Some(a), Some(b)]) if a != b => Some(format!("from CPU {a} to CPU {b}")),
        _ => None,
    });
    why.extend(trend("calls", ["fewer calls", "more calls"]));
    why.extend(trend("time_ns/call", ["shorter calls", "longer calls"]));
    if why.is_empty() {
        why.extend(trend("time_ns", ["less time", "more time"]));
    }
    why
}

/// The CPU of each context that keeps to one.
fn main_cpus(run: &Run) -> BTreeMap<ContextId, u32> {
    let mut calls = BTreeMap::<ContextId, BTreeMap<u32, u64>>::new();
    let repeats = run.repeats();
    for row in repeats.iter().flat_map(|it| &it.snapshot.rows).filter(|row| !row.is_part()) {
        if let (Some(cpu), Some(count)) = (row.cpu, row.calls) {
            *calls.entry(row.id()).or_default().entry(cpu).or_default() += count;
        }
    }
    let main = |(id, cpus): (ContextId, BTreeMap<u32, u64>)| {
        let least = (MOST_CALLS * cpus.values().sum::<u64>() as f64).max(FEWEST_CALLS as f64);
        Some((id, cpus.into_iter().find(|(_, calls)| *calls as f64 >= least)?.0))
    };
    calls.into_iter().filter_map(main).collect()
}
