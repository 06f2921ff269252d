//! Samples that read their group's counters, as with `{cycles,instructions}:S`.

use rustc_hash::FxHashMap;

use super::Header;
use crate::sampling::Sample;

/// The fields that every tracepoint's data begins with.
const COMMON_FIELDS_LEN: usize = 8;

/// Turns such a sample into one of each counter that has moved since the last.
#[derive(Default)]
pub struct Members {
    /// The latest value of each counter, by its id.
    values: FxHashMap<u64, u64>,
}

impl Members {
    /// Calls `each` with an event's index and its sample; for any other sample, with that itself.
    /// Give it every sample, in order.
    #[inline]
    pub fn expand<E>(
        &mut self,
        header: &Header,
        index: usize,
        sample: &Sample<'_>,
        mut each: impl FnMut(usize, &Sample<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(read) = sample.read.filter(|read| read.iter().all(|value| value.id.is_some()))
        else {
            return each(index, sample);
        };
        let format = |index: usize| header.events[index].tracepoint.as_ref().map(|f| f.id);
        for (id, value) in read.iter().filter_map(|counter| Some((counter.id?, counter.value))) {
            let period = value.saturating_sub(self.values.insert(id, value).unwrap_or(0));
            let Some(member) = header.event_index(id).filter(|_| period > 0) else { continue };
            // The data is the leader's, and would be nonsense as another tracepoint's fields.
            let raw = if format(member).is_some() && format(member) != format(index) {
                sample.raw.get(..COMMON_FIELDS_LEN).unwrap_or_default()
            } else {
                sample.raw
            };
            each(member, &Sample { period, id: Some(id), raw, ..*sample })?;
        }
        Ok(())
    }
}
