//! Adds a stored run's intervals up as they are read.

use std::collections::BTreeMap;

use perf_irq::Row;

use super::super::Measurement;

/// How many rows are gathered before they are added to the sum.
const BATCH_ROWS: usize = 4096;

/// Each repeat, or the intervals added up, with one row for each context and CPU.
#[derive(Default)]
pub struct WholeRuns {
    repeats: Vec<Measurement>,
    /// The sum so far, then the intervals since.
    intervals: Vec<Measurement>,
    new_rows: usize,
}

impl WholeRuns {
    pub fn add(&mut self, measurement: Measurement) {
        if measurement.end_ns.is_none() {
            return self.repeats.push(measurement);
        }
        self.new_rows += measurement.snapshot.rows.len().max(1);
        self.intervals.push(measurement);
        if self.new_rows > BATCH_ROWS {
            self.add_up();
        }
    }

    pub fn finish(mut self) -> Vec<Measurement> {
        self.add_up();
        if self.repeats.is_empty() { self.intervals } else { self.repeats }
    }

    fn add_up(&mut self) {
        let Some(mut sum) = Measurement::join(&self.intervals) else { return };
        let mut groups = BTreeMap::<_, Vec<&Row>>::new();
        for row in &sum.snapshot.rows {
            let key = (row.context, row.irq, row.action, &row.name, row.cpu);
            groups.entry(key).or_default().push(row);
        }
        sum.snapshot.rows = groups.into_values().filter_map(Row::total).collect();
        (self.intervals, self.new_rows) = (vec![sum], 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_intervals_are_held_as_their_sum() {
        let mut whole = WholeRuns::default();
        for second in 1..=20_000 {
            let mut row = Row::default();
            (row.cpu, row.calls, row.max_ns) = (Some(second as u32 % 2), Some(3), Some(second));
            let mut interval = Measurement { end_ns: Some(second), ..Measurement::default() };
            (interval.snapshot.elapsed_ns, interval.snapshot.rows) = (1, vec![row]);
            (interval.snapshot.dropped.skipped, interval.snapshot.warnings) = (2, vec!["w".into()]);
            whole.add(interval);
            assert!(whole.intervals.len() <= 1 + BATCH_ROWS);
        }
        let [Measurement { snapshot: sum, .. }] = &whole.finish()[..] else {
            panic!("not one run")
        };
        assert_eq!((sum.elapsed_ns, sum.dropped.skipped, sum.warnings.len()), (20_000, 40_000, 1));
        let rows: Vec<_> = sum.rows.iter().map(|row| (row.calls, row.max_ns)).collect();
        assert_eq!(rows, [(Some(30_000), Some(20_000)), (Some(30_000), Some(19_999))]);
    }
}
