//! What a recording lacks. Every reader's warnings come from here.

use perf_core::data::{Item, Reader};
use perf_core::sampling::Record;
use perf_core::sampling::abi::misc;

use crate::model::grouped;
use crate::sample::RECORDED_WARNINGS;
use crate::{ContextId, Warning, WarningKind};

pub fn to_label(id: &ContextId) -> perf_core::data::EventContext {
    let (irq, action, name) = (id.irq, id.action, id.name().map(Into::into));
    perf_core::data::EventContext { kind: id.context.to_string(), irq, action, name }
}

pub fn from_label(label: &perf_core::data::EventContext) -> ContextId {
    let (kind, name) = (label.kind.parse().unwrap_or(crate::Context::Outside), label.name.clone());
    ContextId::new(kind, name.unwrap_or_default()).on_line(label.irq, label.action)
}

/// Counts the losses that a recording's records report.
#[derive(Default)]
pub struct Losses {
    lost_records: u64,
    lost_samples: u64,
    pub(super) throttled: u64,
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

    /// The file's damage, what its recorder warned of, and the losses among the records so far.
    pub fn warnings(&self, reader: &Reader) -> Vec<Warning> {
        let damage = reader.warnings().into_iter();
        let damage = damage.map(|message| Warning::new(WarningKind::BadInput, message));
        let recorded = reader.header().extra.get(RECORDED_WARNINGS).and_then(|all| all.as_array());
        let recorded = recorded.into_iter().flatten().filter_map(|warning| warning.as_str());
        let recorded =
            recorded.map(|text| Warning::new(WarningKind::Other, format!("when recorded: {text}")));
        damage.chain(recorded).chain(self.own_warnings()).collect()
    }

    pub(super) fn own_warnings(&self) -> impl Iterator<Item = Warning> + use<> {
        let (lost, times) = (grouped(self.lost()), grouped(self.throttled));
        let lost = (self.lost() > 0)
            .then(|| format!("{lost} records were lost while recording; raise `sample::Options::buffer_pages` or lower `sample::Options::frequency`"));
        let throttled = (self.throttled > 0).then(|| {
            format!("the kernel paused sampling {times} times; lower `sample::Options::frequency`")
        });
        lost.into_iter().chain(throttled).map(|text| Warning::new(WarningKind::SamplesLost, text))
    }
}
