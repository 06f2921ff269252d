//! Cuts a file or pipe into records, in the order in which they were written.

use std::io::{self, Read};

use super::compressed::Decompressor;
use super::format::MAX_SECTION;
use crate::sampling::abi::kind;
use crate::sampling::{Cursor, RawRecord};

const BUFFER_LEN: usize = 256 << 10;
/// No perf has a record type near this. A higher type means that the bytes are not a record.
const LAST_PLAUSIBLE_KIND: u32 = 255;

pub(super) struct Stream {
    input: Box<dyn Read + Send>,
    /// How many bytes of records the header promises; a pipe makes no promise.
    expected: Option<u64>,
    buffer: Box<[u8]>,
    /// The current record is `start..next`, and `next..end` is unread.
    start: usize,
    next: usize,
    end: usize,
    read: u64,
    ended: bool,
    decompressor: Option<Box<Decompressor>>,
    in_compressed: bool,
    /// What followed the latest tracing data record.
    pub tracing_data: Vec<u8>,
    /// Why the stream ended early.
    pub damage: Option<String>,
}

impl Stream {
    pub fn new(input: Box<dyn Read + Send>, expected: Option<u64>) -> Self {
        Self {
            input,
            expected,
            buffer: vec![0; BUFFER_LEN].into(),
            start: 0,
            next: 0,
            end: 0,
            read: 0,
            ended: false,
            decompressor: None,
            in_compressed: false,
            tracing_data: Vec::new(),
            damage: None,
        }
    }

    pub fn progress(&self) -> (u64, Option<u64>) {
        (self.read - (self.end - self.next) as u64, self.expected)
    }

    #[inline]
    pub fn current(&self) -> &[u8] {
        match &self.decompressor {
            Some(decompressor) if self.in_compressed => decompressor.current(),
            _ => &self.buffer[self.start..self.next],
        }
    }

    /// Moves to the next record; false at the end.
    #[inline]
    pub fn advance(&mut self) -> io::Result<bool> {
        loop {
            if let Some(decompressor) = &mut self.decompressor {
                let advanced = decompressor.advance();
                self.in_compressed = advanced == Ok(true);
                if self.in_compressed {
                    return Ok(true);
                }
                if advanced.is_err() || (self.ended && decompressor.has_leftovers()) {
                    self.decompressor = None;
                    self.stop("its compressed data is cut off or damaged");
                }
            }
            if self.ended {
                return Ok(false);
            }
            match self.next_stored()? {
                Some(kind @ kind::FIRST_USER..) if self.absorb(kind)? => {}
                Some(_) => return Ok(true),
                None => {
                    self.ended = true;
                    if let Some(decompressor) = &mut self.decompressor {
                        decompressor.end_input();
                    }
                }
            }
        }
    }

    fn stop(&mut self, why: &str) {
        let (position, _) = self.progress();
        self.ended = true;
        self.damage.get_or_insert_with(|| {
            format!("the file is incomplete: {why} after {position} bytes of records")
        });
    }

    #[inline]
    fn next_stored(&mut self) -> io::Result<Option<u32>> {
        loop {
            let unread = &self.buffer[self.next..self.end];
            match RawRecord::first_in(unread) {
                Ok(record) if (1..=LAST_PLAUSIBLE_KIND).contains(&record.kind()) => {
                    self.start = self.next;
                    self.next += record.bytes().len();
                    return Ok(Some(record.kind()));
                }
                Err(_)
                    if unread
                        .get(6..8)
                        .is_none_or(|size| Cursor(size).u16().is_ok_and(|n| n >= 8)) => {}
                _ => {
                    self.stop("it is damaged");
                    return Ok(None);
                }
            }
            if !self.refill()? {
                if self.next < self.end || self.expected.is_some_and(|len| self.read < len) {
                    self.stop("it is cut off");
                }
                return Ok(None);
            }
        }
    }

    fn refill(&mut self) -> io::Result<bool> {
        self.buffer.copy_within(self.next..self.end, 0);
        (self.start, self.end, self.next) = (0, self.end - self.next, 0);
        let count = loop {
            match self.input.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                other => break other?,
            }
        };
        self.end += count;
        self.read += count as u64;
        Ok(count > 0)
    }

    /// Deals with the records that are part of the framing. True if nothing is left to hand out.
    fn absorb(&mut self, kind: u32) -> io::Result<bool> {
        let mut body = Cursor(&self.buffer[self.start + 8..self.next]);
        match kind {
            kind::COMPRESSED => self.decompressor.get_or_insert_default().feed(body.0),
            kind::COMPRESSED2 => match body.u64().and_then(|len| body.take(len)) {
                Ok(bytes) => self.decompressor.get_or_insert_default().feed(bytes),
                Err(_) => self.stop("it is damaged"),
            },
            kind::FINISHED_ROUND => match &mut self.decompressor {
                Some(decompressor) => decompressor.end_round(),
                None => return Ok(false),
            },
            kind::AUXTRACE => {
                let len = body.u64().unwrap_or(0);
                self.take_payload(len, false)?;
            }
            kind::HEADER_TRACING_DATA => {
                let len = u64::from(body.u32().unwrap_or(0));
                self.tracing_data.clear();
                self.take_payload(len, len <= MAX_SECTION)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Consumes bytes that follow a record without being part of it.
    fn take_payload(&mut self, mut len: u64, keep: bool) -> io::Result<()> {
        while len > 0 {
            if self.next == self.end && !self.refill()? {
                self.stop("it is cut off");
                break;
            }
            let count = len.min((self.end - self.next) as u64) as usize;
            if keep {
                self.tracing_data.extend_from_slice(&self.buffer[self.next..][..count]);
            }
            self.next += count;
            len -= count as u64;
        }
        Ok(())
    }
}
