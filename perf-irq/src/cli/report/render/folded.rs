//! Stacks as lines, from the root to the leaf: `softirq:NET_RX;handle_softirqs;net_rx_action 12`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use perf_irq::profile::{Key, Profile, Weight};

use crate::exit;
use crate::output::{Output, escape};
use crate::report::args::Args;

pub struct Folded {
    stacks: BTreeMap<String, Weight>,
    pub total: Weight,
}

impl Folded {
    /// The root is the context, or the thread's name in a recording without contexts.
    pub fn new(profile: &Profile, args: &Args) -> Self {
        let frame = |name: &str| escape::terminal(name).replace(';', ":");
        let names: Vec<_> =
            profile.functions().iter().map(|function| frame(function.name())).collect();
        let mut keys = args.keys();
        if profile.contexts().iter().all(|context| context.context == perf_irq::Context::Outside)
            && !keys.contains(&Key::Comm)
        {
            keys.insert(1, Key::Comm);
        }
        let mut folded = Self { stacks: BTreeMap::new(), total: Weight::default() };
        for stack in profile.stacks() {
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

    pub fn lines(&self) -> impl Iterator<Item = (&str, u64)> {
        let by_samples = self.counts_samples();
        self.stacks.iter().map(move |(frames, weight)| {
            (frames.as_str(), if by_samples { weight.samples } else { weight.period })
        })
    }
}

pub fn write(out: &mut Output, profile: &Profile, args: &Args) -> io::Result<()> {
    let folded = Folded::new(profile, args);
    if !folded.counts_samples() {
        exit::say("note", "the period varies, so the numbers count events and not samples");
    }
    folded.lines().try_for_each(|(frames, count)| writeln!(out, "{frames} {count}"))
}
