//! Adds the parts of all explained waits up, by source.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::report::Culprit;
use crate::{Share, Source};

/// When there are more sources than this, the lesser half is forgotten.
const MAX_SOURCES: usize = 4096;

#[derive(Default)]
pub(super) struct Ranking(HashMap<Source, Culprit>);

impl Ranking {
    /// Takes the parts of one wait.
    pub fn add(&mut self, parts: &[Share]) {
        for Share { source, ns, .. } in parts {
            let new = || Culprit { source: source.clone(), ..Culprit::default() };
            let culprit = self.0.entry(source.clone()).or_insert_with(new);
            culprit.ns += ns;
            culprit.waits += 1;
            culprit.max_ns = culprit.max_ns.max(*ns);
        }
        if self.0.len() > MAX_SOURCES {
            let kept = self.culprits().into_iter().take(MAX_SOURCES / 2);
            self.0 = kept.map(|culprit| (culprit.source.clone(), culprit)).collect();
        }
    }

    /// The one that caused the most comes first.
    pub fn culprits(&self) -> Vec<Culprit> {
        let mut culprits: Vec<_> = self.0.values().cloned().collect();
        culprits.sort_by(|a, b| (Reverse(a.ns), &a.source).cmp(&(Reverse(b.ns), &b.source)));
        culprits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_short_delays_outrank_one_long_one_however_many_tasks_come_and_go() {
        let (mut ranking, task) = (Ranking::default(), |pid| Source { pid, ..Source::default() });
        ranking.add(&[Share::new(task(Some(0)), 5000)]);
        for pid in 1..=10_000 {
            ranking.add(&[Share::new(task(None), 2), Share::new(task(Some(pid)), 1)]);
        }
        let culprits = ranking.culprits();
        let figures = |it: &Culprit| (it.source.pid, it.ns, it.waits, it.max_ns);
        assert_eq!(figures(&culprits[0]), (None, 20_000, 10_000, 2));
        assert_eq!(figures(&culprits[1]), (Some(0), 5000, 1, 5000));
        assert!(culprits.len() <= MAX_SOURCES);
    }
}
