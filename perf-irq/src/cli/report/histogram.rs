//! A profile's stacks, added up by the sort keys.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::args::{Args, Key};
use super::profile::{Function, Origin, Profile, Weight};

/// One event's rows, the heaviest first.
#[derive(Default)]
pub struct Histogram {
    pub event: usize,
    pub total: Weight,
    pub rows: Vec<Row>,
}

/// Its origin and function hold only what the keys ask for.
pub struct Row {
    pub origin: Origin,
    pub function: Function,
    pub own: Weight,
    /// With all that it calls. Without `--children`, the same as `own`.
    pub inclusive: Weight,
}

#[derive(Default)]
struct Sums {
    own: Weight,
    inclusive: Weight,
    /// The number of the last stack that was added, since recursion must count once.
    last_stack: usize,
}

/// A histogram for each event that has samples.
pub fn build(profile: &Profile, args: &Args) -> Vec<Histogram> {
    let keys = args.keys();
    let (classes, class_of) = classify(&profile.functions, &keys);
    let mut histograms: Vec<_> = (0..profile.events.len())
        .map(|event| Histogram { event, ..Histogram::default() })
        .collect();
    let mut origins: FxHashMap<Origin, FxHashMap<u32, Sums>> = FxHashMap::default();
    for (number, stack) in (1..).zip(&profile.stacks) {
        let origin = stack.origin().by(&keys);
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
    for (origin, rows) in origins {
        let histogram = &mut histograms[origin.event as usize];
        for (class, Sums { own, inclusive, .. }) in rows {
            let function = classes[class as usize].clone();
            histogram.rows.push(Row { origin, function, own, inclusive });
        }
    }
    histograms.retain(|histogram| histogram.total.samples > 0);
    for histogram in &mut histograms {
        let weights = |row: &Row| Reverse((row.inclusive.period, row.own.period, row.own.samples));
        histogram.rows.sort_by(|a, b| {
            (weights(a), &a.function, a.origin).cmp(&(weights(b), &b.function, b.origin))
        });
    }
    histograms
}

/// The distinct functions as `keys` see them, and which of those each function is.
fn classify(functions: &[Function], keys: &[Key]) -> (Vec<Function>, Vec<u32>) {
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
    /// The rows that `--percent-limit` leaves.
    pub fn shown(&self, args: &Args) -> impl Iterator<Item = &Row> {
        let limit = args.percent_limit / 100.0;
        self.rows.iter().take_while(move |row| row.inclusive.share_of(self.total) >= limit)
    }
}

impl Row {
    pub fn cell(&self, profile: &Profile, key: Key) -> Option<String> {
        match key {
            Key::Symbol => Some(self.function.name().to_owned()),
            Key::Dso => self.function.dso.clone(),
            Key::File => self.function.file.as_ref().map(|file| file.name.clone()),
            _ => profile.describe(self.origin, key),
        }
    }
}
