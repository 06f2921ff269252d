//! Counts what a file holds that we don't read.

use std::collections::BTreeMap;

use crate::sampling::abi::kind;
use crate::sampling::{RawRecord, Record};
use crate::sys::PERF_CONTEXT_USER_DEFERRED;

/// A damaged file can have thousands of different markers.
const MAX_NAMED: usize = 8;

#[derive(Default)]
pub(super) struct Unread {
    kinds: BTreeMap<u32, u64>,
    markers: BTreeMap<u64, u64>,
}

impl Unread {
    #[inline]
    pub fn add(&mut self, raw: RawRecord<'_>, record: &Record<'_>) {
        match record {
            Record::Sample(sample) => {
                if let Some(marker) = sample.unread_marker() {
                    *self.markers.entry(marker).or_default() += 1;
                }
            }
            _ if kind::is_known(raw.kind()) && raw.kind() != kind::AUXTRACE_INFO => {}
            _ => *self.kinds.entry(raw.kind()).or_default() += 1,
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        const NEWER: &str = "which this release does not know; read the file with perf";
        let kinds = self.kinds.iter().map(|(&kind, count)| match kind {
            kind::AUXTRACE_INFO => {
                "the file's hardware trace is not read; decode it with perf".into()
            }
            _ => format!("{count} records were skipped: they are of type {kind}, {NEWER}"),
        });
        let markers = self.markers.iter().map(|(&marker, count)| match marker {
            PERF_CONTEXT_USER_DEFERRED => {
                format!(
                    "{count} stacks lack their user half, which was deferred and is not in the file"
                )
            }
            _ => format!("{count} stacks were cut at the marker {}, {NEWER}", marker as i64),
        });
        kinds.take(MAX_NAMED).chain(markers.take(MAX_NAMED))
    }
}
