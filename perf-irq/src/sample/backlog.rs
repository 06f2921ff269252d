//! The records that wait in memory for a live profile.

use perf_core::internal::sampling::RawRecord;
use perf_core::internal::sampling::abi::kind;

/// Past this size, samples are lost. The records that name tasks and code have an eighth more.
pub(super) fn most_bytes() -> usize {
    perf_core::internal::within_memory(256 << 20, 1)
}

#[derive(Default)]
pub(super) struct Backlog {
    /// The records of each pass over the rings.
    pub rounds: Vec<Vec<u8>>,
    /// Those that found no room.
    pub lost: u64,
    current: Vec<u8>,
    bytes: usize,
}

impl Backlog {
    pub fn push(&mut self, record: &[u8]) {
        let is_sample = RawRecord::first_in(record).is_ok_and(|raw| raw.kind() == kind::SAMPLE);
        if self.bytes > most_bytes() + if is_sample { 0 } else { most_bytes() / 8 } {
            self.lost += 1;
        } else {
            self.bytes += record.len();
            self.current.extend_from_slice(record);
        }
    }

    pub fn end_round(&mut self) {
        if !self.current.is_empty() {
            self.current.shrink_to_fit();
            self.rounds.push(std::mem::take(&mut self.current));
        }
    }
}

#[cfg(test)]
mod tests {
    use perf_core::internal::sampling::encode::{self, Put};

    use super::*;

    #[test]
    fn a_full_backlog_counts_samples_and_keeps_names() {
        let [sample, comm] =
            [kind::SAMPLE, kind::COMM].map(|kind| encode::record(kind, 0, |out| out.put(&[0; 8])));
        let mut backlog = Backlog { bytes: most_bytes(), ..Backlog::default() };
        [&sample, &sample, &comm, &sample].iter().for_each(|record| backlog.push(record));
        backlog.end_round();
        assert_eq!((backlog.lost, backlog.rounds), (2, vec![[sample, comm].concat()]));
    }
}
