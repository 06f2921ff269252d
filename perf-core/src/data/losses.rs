use super::Item;
use crate::sampling::Record;
use crate::sampling::abi::misc;

/// Counts the losses that a recording's records report.
#[derive(Default)]
pub struct Losses {
    lost_records: u64,
    lost_samples: u64,
    pub throttled: u64,
}

impl Losses {
    /// Counts the losses in a record. Call it for every record that is not a sample.
    pub fn add(&mut self, item: &Item<'_>) {
        match item.record {
            Record::Lost { lost, .. } => self.lost_records = self.lost_records.saturating_add(lost),
            Record::LostSamples { lost } if item.raw.misc() & misc::LOST_TO_FILTER == 0 => {
                self.lost_samples = self.lost_samples.saturating_add(lost);
            }
            Record::Throttle(_) => self.throttled += 1,
            _ => {}
        }
    }

    /// Since 6.1 perf ends a file with the total of what the rings had reported as lost.
    pub fn lost(&self) -> u64 {
        self.lost_records.max(self.lost_samples)
    }
}
