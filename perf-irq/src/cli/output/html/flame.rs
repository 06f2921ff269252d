//! Stacks as the frames of a flame graph.

use std::cmp::Reverse;

use perf_irq::profile::Difference;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::output::folded::{self, Stacks};

/// Beyond this many, the narrowest frames are left out, and show as their callers' own.
const MAX_FRAMES: usize = 40_000;

#[derive(Serialize)]
pub struct Flame {
    names: Vec<String>,
    /// Each frame before those that it calls: its depth, its name, its count and its count before.
    pub(super) frames: Vec<(usize, usize, u64, u64)>,
    unit: &'static str,
    /// In a comparison, for each name: the change in its own count over all stacks, and whether
    /// that is more than sampling alone gives.
    changes: Option<Vec<(f64, bool)>>,
    left_out: usize,
}

impl Flame {
    pub fn new(stacks: &Stacks) -> Self {
        let lines = stacks.lines.iter().map(|(line, before, count)| {
            (
                Vec::from_iter(["all"].into_iter().chain(line.split(';'))),
                *count,
                before.unwrap_or(0),
            )
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort_unstable();
        let (mut frames, mut open) = (Vec::<(usize, &str, u64, u64)>::new(), Vec::<usize>::new());
        for (names, count, before) in lines {
            let shared = open.iter().zip(&names).take_while(|(at, name)| frames[**at].1 == **name);
            open.truncate(shared.count());
            for (depth, name) in names.into_iter().enumerate().skip(open.len()) {
                open.push(frames.len());
                frames.push((depth, name, 0, 0));
            }
            for &at in &open {
                frames[at].2 = frames[at].2.saturating_add(count);
                frames[at].3 = frames[at].3.saturating_add(before);
            }
        }

        let mut counts: Vec<_> = frames.iter().map(|frame| frame.2).collect();
        counts.sort_unstable_by_key(|count| Reverse(*count));
        let too_narrow = counts.get(MAX_FRAMES).copied().unwrap_or(0);
        let left_out = counts.iter().filter(|count| (1..=too_narrow).contains(*count)).count();
        let (mut names, mut places) = (Vec::new(), FxHashMap::default());
        let kept = frames.into_iter().filter(|frame| frame.2 > too_narrow).map(
            |(depth, name, count, before)| {
                let place = *places.entry(name).or_insert(names.len());
                if place == names.len() {
                    names.push(name.to_owned());
                }
                (depth, place, count, before)
            },
        );
        let frames = kept.collect();
        Self { names, frames, unit: stacks.unit, changes: None, left_out }
    }

    /// For a comparison: colours each function by its own change.
    pub fn with_changes(self, functions: &[Difference]) -> Self {
        let changes = functions.iter().map(|it| {
            (folded::frame(it.function.name()), (it.change() as f64, it.is_significant()))
        });
        let changes: FxHashMap<_, _> = changes.collect();
        let of_each = self.names.iter().map(|name| changes.get(name).copied().unwrap_or_default());
        Self { changes: Some(of_each.collect()), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_starts_like_another_does_not_split_it() {
        let lines =
            [("a", 1), ("a b;c", 2), ("a;c", 4)].map(|(line, count)| (line.into(), None, count));
        let flame = Flame::new(&Stacks { lines: lines.into(), unit: "samples" });
        let frames =
            flame.frames.iter().map(|&(depth, name, count, _)| (depth, &*flame.names[name], count));
        assert_eq!(
            frames.collect::<Vec<_>>(),
            [(0, "all", 7), (1, "a", 5), (2, "c", 4), (1, "a b", 2), (2, "c", 2)]
        );
    }
}
