//! `-g`: a tree of callers or callees under each row.

use perf_irq::internal::{Call, Direction};
use perf_irq::profile::{FunctionRow, Histogram, Key, Profile};

#[derive(Clone, Copy)]
pub struct CallGraph {
    pub direction: Option<Direction>,
    /// Ways with a smaller share of all samples are left out.
    least_share: f64,
}

impl CallGraph {
    /// perf's words name the end that a tree starts from, so its `caller` shows callees.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut graph = Self { direction: Some(Direction::Callers), least_share: 0.005 };
        for word in text.split(',') {
            match (word, word.parse::<f64>()) {
                ("callers" | "callee", _) => graph.direction = Some(Direction::Callers),
                ("callees" | "caller", _) => graph.direction = Some(Direction::Callees),
                ("none", _) => graph.direction = None,
                ("graph" | "function" | "percent", _) => {}
                (_, Ok(percent @ 0.0..=100.0)) => graph.least_share = percent / 100.0,
                _ => return Err("write callers or callees, and the least percent, as in callers,0.5; for whole stacks use --format folded".into()),
            }
        }
        Ok(graph)
    }

    pub fn shows_callees(self) -> bool {
        self.direction == Some(Direction::Callees)
    }

    /// The trees of the first of `rows`, as far as they are heavy enough to have one.
    pub fn trees(
        self,
        profile: &Profile,
        histogram: &Histogram,
        rows: &[&FunctionRow],
        keys: &[Key],
    ) -> Vec<Vec<Call>> {
        let least = (histogram.total.period as f64 * self.least_share).ceil() as u64;
        let rows = &rows[..rows.partition_point(|row| row.inclusive.period >= least)];
        self.direction.map(|it| profile.call_trees(rows, keys, it, least)).unwrap_or_default()
    }
}
