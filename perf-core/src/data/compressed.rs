//! The records of `perf record -z`: one zstd stream, cut into pieces wherever it happens to be.

use std::collections::VecDeque;
use std::io::Read;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::sampling::{Malformed, RawRecord, encode};

/// zstd's own default limit, reached at level 22.
const MAX_WINDOW: u64 = 128 << 20;
const EMPTY_LAST_BLOCK: [u8; 3] = [1, 0, 0];
const CHUNK: usize = 128 << 10;

/// perf never ends its frame, and until a frame ends the decoder keeps the last window's worth of
/// output to itself. So records come out late, and the ends of rounds are held back to match.
#[derive(Default)]
pub(super) struct Decompressor {
    decoder: FrameDecoder,
    /// The window size of the open frame, and whether it ends in a checksum.
    frame: Option<(u64, bool)>,
    input: Vec<u8>,
    input_ended: bool,
    output: Vec<u8>,
    /// How much of `output` has been handed out, and how much before its start.
    consumed: usize,
    discarded: u64,
    /// Positions in the output at which a round ends.
    rounds: VecDeque<u64>,
    round_record: Vec<u8>,
    current: Option<usize>,
}

impl Decompressor {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    /// Notes that a round ends after everything that was fed.
    pub fn end_round(&mut self) {
        let held_back = self.frame.map_or(0, |(window, _)| window);
        let position = self.discarded + self.output.len() as u64 + held_back;
        if self.rounds.back() != Some(&position) {
            self.rounds.push_back(position);
        }
    }

    pub fn end_input(&mut self) {
        self.input_ended = true;
    }

    /// Whether the stream stopped in the middle of something.
    pub fn has_leftovers(&self) -> bool {
        !self.input.is_empty() || self.consumed < self.output.len()
    }

    pub fn current(&self) -> &[u8] {
        self.current.map_or(&self.round_record, |start| &self.output[start..self.consumed])
    }

    /// Moves to the next record; false if that takes more input.
    pub fn advance(&mut self) -> Result<bool, Malformed> {
        loop {
            let position = self.discarded + self.consumed as u64;
            if self.rounds.pop_front_if(|end| *end <= position).is_some() {
                (self.round_record, self.current) = (encode::finished_round(), None);
                return Ok(true);
            }
            let unread = &self.output[self.consumed..];
            if let Ok(record) = RawRecord::first_in(unread) {
                self.current = Some(self.consumed);
                self.consumed += record.bytes().len();
                return Ok(true);
            }
            if unread.len() > usize::from(u16::MAX) {
                return Err(Malformed);
            }
            self.output.drain(..self.consumed);
            (self.discarded, self.consumed, self.current) = (position, 0, None);
            if !self.decompress_some()? {
                return Ok(false);
            }
        }
    }

    /// Takes one step, of one block at most, so that a small input can't fill the memory.
    fn decompress_some(&mut self) -> Result<bool, Malformed> {
        let ready = self.decoder.can_collect().min(CHUNK);
        if ready > 0 {
            let start = self.output.len();
            self.output.resize(start + ready, 0);
            self.decoder.read_exact(&mut self.output[start..]).map_err(|_| Malformed)?;
            return Ok(true);
        }
        let Some((_, checksum)) = self.frame else { return self.open_frame() };
        let block_len = self.input.first_chunk().map(|&[a, b, c]| {
            let header = u32::from_le_bytes([a, b, c, 0]) as usize;
            let is_run = header >> 1 & 3 == 1;
            3 + if is_run { 1 } else { header >> 3 } + if checksum { 4 * (header & 1) } else { 0 }
        });
        let block: Vec<u8> = match block_len.filter(|&len| len <= self.input.len()) {
            Some(len) => self.input.drain(..len).collect(),
            None if self.input_ended => [&EMPTY_LAST_BLOCK[..], &[0; 4]].concat(),
            None => return Ok(false),
        };
        let ended = self.decoder.decode_blocks(&block[..], BlockDecodingStrategy::UptoBlocks(1));
        if ended.map_err(|_| Malformed)? {
            self.frame = None;
        }
        Ok(true)
    }

    fn open_frame(&mut self) -> Result<bool, Malformed> {
        const LONGEST_HEADER: usize = 18;
        if self.input.is_empty() || (self.input.len() < LONGEST_HEADER && !self.input_ended) {
            return Ok(false);
        }
        let &[.., descriptor, window] = self.input.first_chunk::<6>().ok_or(Malformed)?;
        let mut rest = &self.input[..];
        // A fresh decoder grows with the data; a reused one would reserve the stated window.
        self.decoder = FrameDecoder::new();
        self.decoder.init(&mut rest).map_err(|_| Malformed)?;
        let window = match descriptor & 0x20 {
            0 => (8 + u64::from(window & 7)) << (7 + (window >> 3)),
            _ => self.decoder.content_size(),
        };
        if window > MAX_WINDOW {
            return Err(Malformed);
        }
        self.input.drain(..self.input.len() - rest.len());
        self.frame = Some((window, descriptor & 4 != 0));
        Ok(true)
    }
}
