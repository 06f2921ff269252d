//! Stacks as lines, from the root to the leaf: `softirq:NET_RX;handle_softirqs;net_rx_action 12`.

use std::collections::BTreeMap;

use perf_irq::profile::{Comparison, Event, Key, Profile, Weight};

use super::escape;

/// Each stack with its count or, in a comparison, with its count before and its count.
pub struct Stacks {
    pub lines: Vec<(String, Option<u64>, u64)>,
    /// What they count.
    pub unit: &'static str,
}

pub struct Folded {
    is_clock: bool,
    stacks: BTreeMap<String, Weight>,
    pub total: Weight,
}

/// A name as it stands in a line.
pub fn frame(name: &str) -> String {
    escape::terminal(name).replace(';', ":")
}

impl Folded {
    /// The root is the context, or the thread's name in a recording without contexts.
    pub fn new(profile: &Profile, event: &Event, mut keys: Vec<Key>) -> Self {
        let names: Vec<_> =
            profile.functions().iter().map(|function| frame(function.name())).collect();
        if profile.contexts().iter().all(|context| context.context == perf_irq::Context::Outside)
            && !keys.contains(&Key::Comm)
        {
            keys.insert(1, Key::Comm);
        }
        let mut folded =
            Self { is_clock: event.is_clock, stacks: BTreeMap::new(), total: Weight::default() };
        for stack in profile.stacks().filter(|stack| stack.event.name == event.name) {
            let roots = keys.iter().filter_map(|&key| stack.origin.text(key));
            let roots: Vec<_> = roots.map(|root| frame(&root)).collect();
            let functions = stack.frames.iter().rev().map(|&id| &names[id as usize]);
            let frames: Vec<&str> = roots.iter().chain(functions).map(String::as_str).collect();
            let mut line = frames.join(";");
            // Readers of this format take a leading "# " for a comment, and skip leading blanks.
            if line.starts_with(['#', ' ']) {
                line.insert(0, '_');
            }
            *folded.stacks.entry(line).or_default() += stack.weight;
            folded.total += stack.weight;
        }
        folded
    }

    /// Counts of samples would mislead where samples stand for unequal periods.
    pub fn counts_samples(&self) -> bool {
        self.total.is_even()
    }

    pub fn stacks(&self) -> Stacks {
        let by_samples = self.counts_samples();
        let count = |weight: &Weight| if by_samples { weight.samples } else { weight.period };
        let lines =
            self.stacks.iter().map(|(frames, weight)| (frames.clone(), None, count(weight)));
        Stacks { lines: lines.collect(), unit: if by_samples { "samples" } else { self.unit() } }
    }

    /// The stacks of either, by period.
    pub fn against(&self, before: &Self) -> Stacks {
        let mut periods = BTreeMap::<String, [u64; 2]>::new();
        for (side, folded) in [before, self].into_iter().enumerate() {
            for (line, weight) in &folded.stacks {
                let frames: Vec<_> = line.split(';').map(Comparison::paired_name).collect();
                let period = &mut periods.entry(frames.join(";")).or_default()[side];
                *period = period.saturating_add(weight.period);
            }
        }
        let lines = periods.into_iter().map(|(line, [before, now])| (line, Some(before), now));
        Stacks { lines: lines.collect(), unit: self.unit() }
    }

    fn unit(&self) -> &'static str {
        if self.is_clock { "ns" } else { "events" }
    }
}

impl Stacks {
    pub fn text(&self) -> impl Iterator<Item = String> {
        self.lines.iter().map(|(frames, before, count)| match before {
            Some(before) => format!("{frames} {before} {count}\n"),
            None => format!("{frames} {count}\n"),
        })
    }
}
