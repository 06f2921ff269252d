//! The writer. After every system call that it makes, the file on disk is a valid perf.data.
//!
//! ```text
//! header | two slots for metadata | records | feature table | (metadata that outgrew its slot)
//! ```
//!
//! Metadata changes as contexts appear, so it alternates between two slots and the header is
//! switched over. Records are appended past the table, and only then does the header include them.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::format::{ATTR_LEN, HEADER_LEN, MAGIC, MAX_SECTION, OWN_MAGIC, feature};
use super::metadata::{self, Block, Features};
use super::{BuildId, Error, Event, Header, Reader, tracing_data};
use crate::sampling::abi::kind;
use crate::sampling::encode::{self, MAX_RECORD, Put};
use crate::tracepoint::Format;

/// What each slot has to spare at first: enough for some sixty more events.
const SLOT_ROOM: u64 = 32 << 10;
/// How far ahead of the records metadata is put that outgrew its slot.
const LEAD: u64 = 4 << 20;
const MAX_TABLE: u64 = 256 * 16;

/// Writes perf.data. Nothing reaches the file before [`flush`](Self::flush), and everything
/// up to the last flush survives `kill -9` and a full disk.
pub struct Writer {
    file: File,
    header: Header,
    features: Features,
    changed: bool,
    finished: bool,
    /// The metadata that the file's header points to.
    block: Block,
    /// Fixed by the first flush.
    slot_len: u64,
    stored: u64,
    pending: Vec<u8>,
}

impl Writer {
    /// Writes into an empty file.
    pub fn new(file: File) -> Self {
        Self {
            file,
            header: Header::default(),
            features: metadata::machine_features(),
            changed: true,
            finished: false,
            block: Block::default(),
            slot_len: 0,
            stored: 0,
            pending: Vec::new(),
        }
    }

    pub fn events(&self) -> &[Event] {
        &self.header.events
    }

    /// Adds an event, at any time, and returns its index. perf needs one before the first flush.
    pub fn add_event(&mut self, event: Event) -> usize {
        self.changed = true;
        self.header.add_event(event)
    }

    /// Marks the file as one of counts.
    pub fn set_stat(&mut self) {
        (self.header.is_stat, self.changed) = (true, true);
    }

    /// Stores a small value of our own, for `Header::extra`.
    pub fn set_extra(&mut self, key: &str, value: serde_json::Value) {
        self.header.extra.insert(key.to_owned(), value);
        self.changed = true;
    }

    pub fn add_build_id(&mut self, path: &str, id: BuildId) {
        self.header.build_ids.insert(path.to_owned(), id);
        self.changed = true;
    }

    /// Stores the formats of the tracepoint events, without which perf refuses to open them.
    pub fn set_tracepoints(&mut self, tracefs: &Path, formats: &[Format]) -> io::Result<()> {
        self.features.insert(feature::TRACING_DATA, tracing_data::build(tracefs, formats)?);
        self.changed = true;
        Ok(())
    }

    /// Reads what has been flushed. `None` if that went to a device.
    pub fn read_back(&self) -> Result<Option<Reader>, Error> {
        if !self.file.metadata()?.is_file() {
            return Ok(None);
        }
        // Our descriptor is for writing alone, and the path may lead elsewhere by now.
        let file = File::open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        Reader::from_file(file).map(Some)
    }

    /// How large one more section can be, after a flush, in a file of at most `max_size` bytes.
    pub fn room_for_section(&self, max_size: u64) -> u64 {
        // Its entries in the two tables come on top.
        let metadata = self.block.bytes.len() as u64 + 64;
        let apart = max_size.saturating_sub(self.size() + metadata + MAX_TABLE);
        // It is written twice, and a file system that can't tell has 0 blocks.
        let disk = rustix::fs::fstatvfs(&self.file).ok().filter(|it| it.f_blocks != 0);
        let free = disk.map_or(u64::MAX, |it| it.f_bavail.saturating_mul(it.f_frsize));
        let apart = apart.min((free / 3).saturating_sub(metadata));
        self.slot_len.saturating_sub(metadata).max(apart).min(MAX_SECTION)
    }

    pub fn set_user_symbols(&mut self, section: Vec<u8>) {
        self.features.insert(feature::USER_SYMBOLS, section);
        self.changed = true;
    }

    /// Queues whole records, from a ring or from [`encode`].
    #[inline]
    pub fn write(&mut self, records: &[u8]) {
        self.pending.extend_from_slice(records);
    }

    /// Queues data of our own, up to 256 MiB. perf skips it; our reader yields `Record::Note`.
    /// Tags below 100 are for stat files, and the rest for sampling files.
    pub fn note(&mut self, tag: u32, bytes: &[u8]) -> io::Result<()> {
        const PIECE: usize = MAX_RECORD - 32;
        if bytes.len() as u64 > MAX_SECTION {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        for offset in (0..bytes.len().max(1)).step_by(PIECE) {
            let piece = &bytes[offset..bytes.len().min(offset + PIECE)];
            self.write(&encode::record(kind::HEADER_EVENT_TYPE, 0, |out| {
                out.u64(OWN_MAGIC).u32(tag).u32(bytes.len() as u32);
                out.u32(offset as u32).u32(piece.len() as u32).put(piece)
            }));
        }
        Ok(())
    }

    /// The size that the file has after the next flush, if its metadata does not grow.
    pub fn size(&self) -> u64 {
        let apart = if self.block.offset > self.data_start() { self.block.bytes.len() } else { 0 };
        self.data_end() + (self.pending.len() + self.block.table.len() + apart) as u64
    }

    /// Makes what was queued part of the file. After a failure the file is as it was before.
    pub fn flush(&mut self) -> io::Result<()> {
        // perf takes a file with no records for one that was never finished.
        if self.stored == 0 && self.pending.is_empty() {
            self.write(&encode::finished_round());
        }
        let needed = self.data_end() + self.pending.len() as u64 + MAX_TABLE;
        if self.changed || (self.data_start()..needed).contains(&self.block.offset) {
            self.store_metadata(LEAD)?;
        }
        if self.pending.is_empty() {
            return Ok(());
        }
        let len = self.pending.len();
        let table_len = self.block.table.len();
        let mut bytes = std::mem::take(&mut self.pending);
        bytes.extend_from_slice(&self.block.table);
        let (over_table, past_table) = bytes.split_at(table_len);
        let result = (self.file.write_all_at(past_table, self.data_end() + table_len as u64))
            .and_then(|()| self.replace_table(over_table, len as u64));
        bytes.truncate(if result.is_ok() { 0 } else { len });
        self.pending = bytes;
        result
    }

    /// Flushes, marks the recording as complete, and returns the file's size.
    pub fn finish(mut self) -> io::Result<u64> {
        self.flush()?;
        self.finished = true;
        self.store_metadata(0)?;
        let table_end = self.data_end() + self.block.table.len() as u64;
        let size = table_end.max(self.block.end());
        if self.file.metadata()?.is_file() {
            self.file.set_len(size)?;
        }
        Ok(size)
    }

    fn data_start(&self) -> u64 {
        HEADER_LEN + 2 * self.slot_len
    }

    fn data_end(&self) -> u64 {
        self.data_start() + self.stored
    }

    /// Writes the metadata where it overlaps neither its previous copy nor the queued records.
    fn store_metadata(&mut self, lead: u64) -> io::Result<()> {
        metadata::update_features(&mut self.features, &self.header, self.finished);
        let build = |offset| Block::build(offset, &self.header.events, &self.features);
        let len = build(0).bytes.len() as u64;
        if self.slot_len == 0 {
            self.slot_len = (len + SLOT_ROOM).next_multiple_of(8);
        }
        let offset = if len <= self.slot_len {
            HEADER_LEN + if self.block.offset == HEADER_LEN { self.slot_len } else { 0 }
        } else {
            let ahead = self.data_end() + self.pending.len() as u64 + MAX_TABLE + lead;
            if ahead + len <= self.block.offset { ahead } else { ahead.max(self.block.end()) }
        };
        let block = build(offset);
        self.file.write_all_at(&block.bytes, offset)?;
        let table = block.table.clone();
        self.block = block;
        self.replace_table(&table, 0)?;
        self.changed = false;
        Ok(())
    }

    /// Overwrites the feature table and takes `added` bytes into the records. Meanwhile the
    /// header claims no features, so perf never sees half a table; we have the spare one.
    fn replace_table(&mut self, bytes: &[u8], added: u64) -> io::Result<()> {
        self.store_header([0; 4])?;
        self.file.write_all_at(bytes, self.data_end())?;
        self.stored += added;
        self.store_header(self.block.feature_map).inspect_err(|_| self.stored -= added)
    }

    fn store_header(&self, feature_map: [u64; 4]) -> io::Result<()> {
        let mut out = Vec::new();
        out.u64(MAGIC).u64(HEADER_LEN).u64(ATTR_LEN as u64 + 16);
        out.u64(self.block.attrs.0).u64(self.block.attrs.1).u64(self.data_start()).u64(self.stored);
        // perf does not read the section of event types. An empty one points to our spare table.
        out.u64(self.block.offset).u64(0).words(&feature_map[..]);
        self.file.write_all_at(&out, 0)
    }
}
