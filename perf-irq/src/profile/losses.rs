//! What a recording lacks. Every reader's warnings come from here.

use crate::Setting::{BufferPages, Frequency};
use perf_core::internal::data::{Header, Losses, Reader};
use perf_core::internal::sampling::abi::field;

use crate::model::{grouped, warnings_json};
use crate::{Warning, WarningKind, message};

/// The file's damage, what its recorder warned of, and the losses among the records so far.
pub fn file_warnings(losses: &Losses, reader: &Reader) -> Vec<Warning> {
    let extra = serde_json::json!(reader.header().extra);
    let mut recorded = warnings_json::deserialize(extra).unwrap_or_default();
    for warning in &mut recorded {
        warning.message = format!("when recorded: {warning}");
    }
    reader.warnings().into_iter().chain(recorded).chain(loss_warnings(losses)).collect()
}

/// A warning about the stacks.
pub fn stack_warning(header: &Header) -> Option<Warning> {
    const DWARF: &str = "stacks saved by `perf record --call-graph dwarf` are not unwound; only \
                         kernel callers show, and perf has the rest";
    let has_user_stacks = header.events.iter().any(|event| event.layout.has(field::STACK_USER));
    has_user_stacks.then(|| Warning::new(WarningKind::SamplingLimit, DWARF))
}

pub(super) fn loss_warnings(losses: &Losses) -> impl Iterator<Item = Warning> + use<> {
    let (lost, times) = (grouped(losses.lost()), grouped(losses.throttled));
    let lost = (losses.lost() > 0).then(|| {
        message!(
            "{lost} records were lost while recording; raise {BufferPages} or lower {Frequency}"
        )
    });
    let throttled = (losses.throttled > 0)
        .then(|| message!("the kernel paused sampling {times} times; lower {Frequency}"));
    lost.into_iter().chain(throttled).map(|text| Warning::new(WarningKind::SamplesLost, text))
}
