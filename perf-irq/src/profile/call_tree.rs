//! Who called a function, or whom it called.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::histogram::classify;
use super::{Function, FunctionRow, Key, Profile, Weight};

/// Which way a tree of [`Call`]s leads from its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Towards the context's entry.
    Callers,
    /// Towards the sampled functions.
    Callees,
}

/// One function of a call tree. The tree is a list, in which a call is followed by those beyond it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// How many calls lie between it and the row's function.
    pub depth: usize,
    /// The function.
    pub function: Function,
    /// The samples whose stacks take this path.
    pub weight: Weight,
}

impl Profile {
    /// A tree for each of these rows of a histogram by `keys`, the heavier path first. It has the
    /// samples of [`FunctionRow::inclusive`], and leaves out paths with a period below `least`. It takes a
    /// profile with [`Options::callers`](super::Options::callers).
    pub fn call_trees(
        &self,
        rows: &[&FunctionRow],
        keys: &[Key],
        direction: Direction,
        least: u64,
    ) -> Vec<Vec<Call>> {
        let (classes, class_of) = classify(&self.functions, keys);
        let tree = |row: &&FunctionRow| {
            let class = classes.iter().position(|class| *class == row.function);
            let is_it = |id: &u32| Some(class_of[*id as usize] as usize) == class;
            let depth = if row.inclusive.samples == row.own.samples { 1 } else { usize::MAX };
            let stacks = self.stacks.iter().filter(|stack| stack.origin().by(keys) == row.ids);
            let ways = stacks.filter_map(|stack| {
                let frames = stack.frames();
                let way = match direction {
                    Direction::Callers => &frames[frames.iter().take(depth).position(is_it)? + 1..],
                    Direction::Callees => &frames[..frames.iter().rposition(is_it)?],
                };
                Some((way, stack.weight))
            });
            self.tree(ways.collect(), direction, least)
        };
        rows.iter().map(tree).collect()
    }

    fn tree(&self, ways: Vec<(&[u32], Weight)>, direction: Direction, least: u64) -> Vec<Call> {
        let (mut calls, mut pending) = (Vec::new(), vec![(None, 0, ways)]);
        while let Some((call, depth, ways)) = pending.pop() {
            calls.extend(call);
            let mut branches = FxHashMap::<u32, (Weight, Vec<_>)>::default();
            for (frames, weight) in ways {
                let step = match direction {
                    Direction::Callers => frames.split_first(),
                    Direction::Callees => frames.split_last(),
                };
                if let Some((&next, rest)) = step {
                    let (sum, ways) = branches.entry(next).or_default();
                    *sum += weight;
                    ways.push((rest, weight));
                }
            }
            let mut branches: Vec<_> =
                branches.into_iter().filter(|(_, it)| it.0.period >= least).collect();
            branches.sort_by_key(|(id, (weight, _))| (weight.period, Reverse(*id)));
            pending.extend(branches.into_iter().map(|(id, (weight, ways))| {
                let function = self.functions[id as usize].clone();
                (Some(Call { depth, function, weight }), depth + 1, ways)
            }));
        }
        calls
    }
}
