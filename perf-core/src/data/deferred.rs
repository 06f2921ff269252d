//! Joins the two halves of the call chains of `perf record --call-graph fp,defer`.
//!
//! A sample taken in the kernel ends with a marker and a cookie. The user half comes in a record of
//! its own when the task returns to user mode, once for all its samples since it left.

use std::collections::{BTreeMap, VecDeque};

use crate::Attr;
use crate::sampling::abi::kind;
use crate::sampling::encode::{self, MAX_RECORD, Put};
use crate::sampling::{Cursor, RawRecord, Record, Words};
use crate::sys::{PERF_CONTEXT_USER, PERF_CONTEXT_USER_DEFERRED};

/// Past this size, waiting samples are released without their user half.
const MAX_WAITING_BYTES: usize = 64 << 20;

struct Waiting {
    record: Vec<u8>,
    /// Where the chain's entries are in the record's body.
    chain: std::ops::Range<usize>,
}

#[derive(Default)]
pub(super) struct Deferred {
    /// By cookie.
    waiting: BTreeMap<u64, Vec<Waiting>>,
    waiting_bytes: usize,
    ready: VecDeque<Vec<u8>>,
    pub current: Vec<u8>,
}

impl Deferred {
    /// Returns whether the record was one of the halves.
    pub fn take(&mut self, raw: RawRecord<'_>, layout: &Attr) -> bool {
        if raw.kind() == kind::CALLCHAIN_DEFERRED {
            let mut c = Cursor(raw.body());
            let (cookie, user) = (c.u64(), c.u64().and_then(|len| c.words(len)));
            if let (Ok(cookie), Ok(user)) = (cookie, user) {
                self.release(cookie, Some(user));
            }
            return true;
        }
        let Ok(Record::Sample(sample)) = raw.decode(layout) else { return false };
        let mut tail = sample.callchain.iter().rev();
        let (Some(cookie), Some(PERF_CONTEXT_USER_DEFERRED)) = (tail.next(), tail.next()) else {
            return false;
        };
        let entries = sample.callchain.as_bytes();
        let start = entries.as_ptr().addr() - raw.body().as_ptr().addr();
        let waiting = Waiting { record: raw.bytes().into(), chain: start..start + entries.len() };
        self.waiting_bytes += waiting.record.len();
        self.waiting.entry(cookie).or_default().push(waiting);
        if self.waiting_bytes > MAX_WAITING_BYTES {
            self.give_up();
        }
        true
    }

    /// Releases all waiting samples as they are. Returns whether there were any.
    pub fn give_up(&mut self) -> bool {
        while let Some(&cookie) = self.waiting.keys().next() {
            self.release(cookie, None);
        }
        !self.ready.is_empty()
    }

    /// Moves to the next sample that is done waiting.
    #[inline]
    pub fn pop(&mut self) -> bool {
        self.ready.pop_front().map(|record| self.current = record).is_some()
    }

    fn release(&mut self, cookie: u64, user: Option<Words<'_>>) {
        for Waiting { record, chain } in self.waiting.remove(&cookie).into_iter().flatten() {
            self.waiting_bytes -= record.len();
            let user = user.filter(|user| record.len() + 8 * user.len() <= MAX_RECORD);
            let joined = user.zip(RawRecord::first_in(&record).ok()).map(|(user, raw)| {
                // One marker takes the place of the other and its cookie.
                let (body, kernel) = (raw.body(), chain.start..chain.end - 16);
                encode::record(kind::SAMPLE, raw.misc(), |out| {
                    out.put(&body[..chain.start - 8])
                        .u64((kernel.len() / 8 + 1 + user.len()) as u64);
                    out.put(&body[kernel]).u64(PERF_CONTEXT_USER).put(user.as_bytes());
                    out.put(&body[chain.end..])
                })
            });
            self.ready.push_back(joined.unwrap_or(record));
        }
    }
}
