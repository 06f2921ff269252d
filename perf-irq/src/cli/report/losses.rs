//! What a recording lacks. Every reader's warnings come from here.

use perf_core::data::{Item, Reader};
use perf_core::sampling::Record;
use perf_core::sampling::abi::misc;

use crate::output::number::count;

/// The key under which a file's header has the warnings of its run.
pub const RECORDED_WARNINGS: &str = "warnings";

#[derive(Default)]
pub struct Losses {
    lost_records: u64,
    lost_samples: u64,
    pub throttled: u64,
}

impl Losses {
    /// Give it every record that is no sample.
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

    /// The file's damage, what `record` warned of, and the losses among the records so far.
    pub fn warnings(&self, reader: &Reader) -> Vec<String> {
        let mut warnings = reader.warnings();
        let recorded = reader.header().extra.get(RECORDED_WARNINGS).and_then(|all| all.as_array());
        let recorded = recorded.into_iter().flatten().filter_map(|warning| warning.as_str());
        warnings.extend(recorded.map(|warning| format!("when recorded: {warning}")));
        if self.lost() > 0 {
            let lost = count(self.lost());
            warnings
                .push(format!("{lost} records were lost while recording; raise -m or lower -F"));
        }
        if self.throttled > 0 {
            let times = count(self.throttled);
            warnings.push(format!("the kernel paused sampling {times} times; lower -F"));
        }
        warnings
    }
}
