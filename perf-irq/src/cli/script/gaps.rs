//! Finds the places in a file where samples are missing, so that nothing is paired across them.

use perf_core::internal::data::Item;
use perf_core::internal::sampling::Record;
use perf_core::internal::sampling::abi::kind;
use rustc_hash::FxHashSet;

use super::contexts::is_irq_tracepoint;

#[derive(Default)]
pub struct Gaps {
    /// The streams of irq:* tracepoints that the kernel has throttled.
    throttled: FxHashSet<u64>,
}

impl Gaps {
    /// Whether samples may be missing just before this record. Call it for each, in order.
    pub fn precedes(&mut self, item: &Item<'_>) -> bool {
        match item.record {
            Record::Throttle(at) => {
                let event = item.header.event_index(at.id).or(item.event);
                if event.is_some_and(|index| is_irq_tracepoint(&item.header.events[index])) {
                    self.throttled.insert(at.stream_id);
                }
                true
            }
            Record::Unthrottle(at) => {
                self.throttled.remove(&at.stream_id);
                true
            }
            Record::Lost { .. } => true,
            Record::Other if item.raw.kind() == kind::SAMPLE => true,
            _ => item.follows_loss || !self.throttled.is_empty(),
        }
    }
}
