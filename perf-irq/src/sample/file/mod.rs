//! Turns what a stream yields into the records of a perf.data file.

mod events;
mod history;
mod kernel;
mod tasks;
mod window;

use events::FileEvents;
use kernel::Kernel;
pub(crate) use kernel::entered_through;
use perf_core::Attr;
use perf_core::internal::sampling::{RawRecord, SampleId, encode};
pub use tasks::describe_tasks;
pub use window::Window;

use super::stream::{Drained, Stream, tracker};

/// The events and the kernel's code, as far as the records so far need them.
pub struct Converter {
    pub events: FileEvents,
    pub kernel: Kernel,
    /// Samples that were left out because they hit the probes.
    pub in_probes: u64,
}

impl Converter {
    pub fn new(stream: &Stream) -> Self {
        let kernel = Kernel::describe(stream.events.iter().any(|event| !event.attr.exclude_kernel));
        Self { events: FileEvents::new(stream), kernel, in_probes: 0 }
    }

    /// Replaces `record` with the form that a file holds. Returns false if it is to be left out.
    pub fn convert(&mut self, drained: Drained<'_>, record: &mut Vec<u8>) -> bool {
        record.clear();
        match drained {
            Drained::Sample(kept) if self.kernel.inspect(&kept) => self.in_probes += 1,
            Drained::Sample(kept) => self.events.translate(&kept, record),
            Drained::Other(raw) if tasks::is_outside_namespace(raw) => {}
            Drained::Other(raw) => events::translate_other(raw, record),
            Drained::Lost(lost) => *record = encode::lost(0, lost, &blank_trailer()),
        }
        !record.is_empty()
    }
}

/// Every event's records have their id and time where this layout has them.
pub fn common_layout() -> Attr {
    tracker(false, false)
}

/// The trailer of a synthesised record: no time, and the id that stands for the first event.
fn blank_trailer() -> Vec<u8> {
    encode::trailer(&common_layout(), &SampleId::default())
}

pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = RawRecord<'_>> {
    std::iter::from_fn(move || {
        let record = RawRecord::first_in(bytes).ok()?;
        bytes = &bytes[record.bytes().len()..];
        Some(record)
    })
}
