//! A profile's stacks, added up by the sort keys.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::stacks::OriginIds;
use super::{Event, Function, Key, Origin, Profile, Weight};

/// One event's samples, added up by some keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Histogram {
    /// The event.
    pub event: Event,
    /// What shares are taken of: the samples that passed the filters.
    pub total: Weight,
    /// The heaviest first. There is at least one.
    pub rows: Vec<FunctionRow>,
}

/// A row of a [`Histogram`]. Its origin and function hold only what the keys ask for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionRow {
    /// Its samples' `context`, `comm`, `pid`, `tid`, `cpu` and tracepoint `field`.
    pub origin: Origin,
    /// The function.
    pub function: Function,
    /// The samples in the function itself.
    pub own: Weight,
    /// With those in all that it calls, if [`Options::callers`](super::Options::callers) were kept.
    pub inclusive: Weight,
    pub(super) ids: OriginIds,
}

#[derive(Default)]
struct Sums {
    own: Weight,
    inclusive: Weight,
    /// The number of the last stack that was added, since recursion must count once.
    last_stack: usize,
}

impl Profile {
    /// A histogram for each event that has samples. A key that was not
    /// [kept](super::Options::keep) is `None` in every row.
    pub fn histograms(&self, keys: &[Key]) -> Vec<Histogram> {
        let (classes, class_of) = classify(&self.functions, keys);
        let empty = |event| Histogram { event, total: Weight::default(), rows: Vec::new() };
        let mut histograms: Vec<_> = self.events.iter().cloned().map(empty).collect();
        let mut origins: FxHashMap<OriginIds, FxHashMap<u32, Sums>> = FxHashMap::default();
        for (number, stack) in (1..).zip(&self.stacks) {
            let origin = stack.origin().by(keys);
            histograms[origin.event as usize].total += stack.weight;
            let rows = origins.entry(origin).or_default();
            for (depth, &function) in stack.frames().iter().enumerate() {
                let sums = rows.entry(class_of[function as usize]).or_default();
                if depth == 0 {
                    sums.own += stack.weight;
                }
                if std::mem::replace(&mut sums.last_stack, number) != number {
                    sums.inclusive += stack.weight;
                }
            }
        }
        let mut rows = Vec::new();
        for (origin, sums) in origins {
            rows.extend(sums.into_iter().map(|(at, sums)| (sums, &classes[at as usize], origin)));
        }
        rows.sort_by_key(|&(Sums { own, inclusive, .. }, function, origin)| {
            (Reverse((inclusive.period, own.period, own.samples)), function, origin)
        });
        for (Sums { own, inclusive, .. }, function, ids) in rows {
            let row = FunctionRow {
                origin: self.origin(ids),
                function: function.clone(),
                own,
                inclusive,
                ids,
            };
            histograms[ids.event as usize].rows.push(row);
        }
        histograms.retain(|histogram| histogram.total.samples > 0);
        histograms
    }
}

/// The distinct functions as `keys` see them, and which of those each function is.
pub(super) fn classify(functions: &[Function], keys: &[Key]) -> (Vec<Function>, Vec<u32>) {
    let (mut classes, mut known) = (Vec::new(), FxHashMap::default());
    let class_of = functions.iter().map(|function| {
        let class = Function {
            name: function.name.clone().filter(|_| keys.contains(&Key::Symbol)),
            dso: function.dso.clone().filter(|_| keys.contains(&Key::Dso)),
            file: function.file.clone().filter(|_| keys.contains(&Key::File)),
        };
        *known.entry(class).or_insert_with_key(|class| {
            classes.push(class.clone());
            classes.len() as u32 - 1
        })
    });
    let class_of = class_of.collect();
    (classes, class_of)
}

impl Histogram {
    /// The histogram that there would be if no callers had been kept.
    #[must_use]
    pub fn without_children(mut self) -> Self {
        self.rows.retain(|row| row.own.samples > 0);
        self.rows.iter_mut().for_each(|row| row.inclusive = row.own);
        self.rows.sort_by_key(|row| Reverse(row.own.period));
        self
    }
}

impl FunctionRow {
    /// Its value for `key` as text.
    pub fn text(&self, key: Key) -> Option<String> {
        self.function.text(key).or_else(|| self.origin.text(key))
    }
}
