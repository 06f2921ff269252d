//! Turns the growing totals of one session into what each added.

use super::Measurement;
use crate::Snapshot;

/// The latest whole run and the latest interval, as they were given.
#[derive(Clone, Debug, Default)]
pub(super) struct Increments([Option<Snapshot>; 2]);

impl Increments {
    /// One that overlaps the one before and does not hold it stays as it is, for
    /// [`check`](super::report::check) to refuse.
    pub fn next(&mut self, mut measurement: Measurement) -> Measurement {
        let latest = &mut self.0[usize::from(measurement.end_ns.is_some())];
        let given = &measurement.snapshot;
        let earlier = std::mem::replace(latest, given.start_id.map(|_| given.clone()));
        if let Some(new) = earlier.filter(|it| given.overlaps(it)).and_then(|it| given.since(&it)) {
            measurement.snapshot = new;
        }
        measurement
    }

    pub fn of(&mut self, measurements: &[Measurement]) -> Vec<Measurement> {
        measurements.iter().map(|it| self.next(it.clone())).collect()
    }
}
