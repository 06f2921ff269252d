//! `--overwrite`: the latest records, and from the older ones what those still depend on.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use perf_core::data::Writer;
use perf_core::sampling::abi::kind;
use perf_core::sampling::{Layout, RawRecord, Record};
use rustc_hash::FxHashMap;

/// Records leave the window in pieces of about this size.
const PIECE: usize = 16 << 10;

pub struct Window {
    pieces: VecDeque<Vec<u8>>,
    size: u64,
    capacity: u64,
    past: Past,
}

/// The records that name the tasks and code that were alive when the window begins.
#[derive(Clone, Default)]
struct Past {
    /// Numbered in the order that they came.
    records: BTreeMap<u64, Vec<u8>>,
    size: u64,
    numbered: u64,
    tasks: FxHashMap<u32, Task>,
    /// The latest record of each piece of generated kernel code, by address.
    kernel_code: FxHashMap<u64, u64>,
}

#[derive(Clone, Default)]
struct Task {
    records: Vec<u64>,
    parent: Option<u32>,
    /// They have their name and mappings from this one, so it is needed as long as they are.
    children: usize,
    exited: bool,
}

fn records(mut piece: &[u8]) -> impl Iterator<Item = RawRecord<'_>> {
    std::iter::from_fn(move || {
        let record = RawRecord::first_in(piece).ok()?;
        piece = &piece[record.bytes().len()..];
        Some(record)
    })
}

impl Window {
    pub fn new(capacity: u64) -> Self {
        Self { pieces: VecDeque::new(), size: 0, capacity, past: Past::default() }
    }

    pub fn push(&mut self, record: &[u8]) {
        match self.pieces.back_mut().filter(|piece| piece.len() + record.len() <= PIECE) {
            Some(piece) => piece.extend_from_slice(record),
            None => self.pieces.push_back(record.to_vec()),
        }
        self.size += record.len() as u64;
        while self.size > self.capacity
            && let Some(oldest) = self.pieces.pop_front()
        {
            self.size -= oldest.len() as u64;
            self.past.absorb(&oldest);
        }
    }

    /// Writes as much as fits in `room`, and at least the latest piece. Returns its samples.
    pub fn write_to(&self, writer: &mut Writer, room: u64) -> io::Result<u64> {
        let (mut past, mut size, mut pieces) = (self.past.clone(), self.size, self.pieces.iter());
        while size + past.size > room
            && pieces.len() > 1
            && let Some(oldest) = pieces.next()
        {
            size -= oldest.len() as u64;
            past.absorb(oldest);
        }
        past.records.values().for_each(|record| writer.write(record));
        let mut samples = 0;
        for (index, piece) in pieces.enumerate() {
            samples += records(piece).filter(|record| record.kind() == kind::SAMPLE).count() as u64;
            writer.write(piece);
            if index % 256 == 255 {
                writer.flush()?;
            }
        }
        Ok(samples)
    }
}

impl Past {
    fn absorb(&mut self, piece: &[u8]) {
        for raw in records(piece).filter(|record| record.kind() != kind::SAMPLE) {
            match raw.decode(&Layout::default()) {
                Ok(Record::Mmap(map)) => self.keep_for(map.pid, raw),
                Ok(Record::Comm(comm)) => self.keep_for(comm.tid, raw),
                Ok(Record::Fork(task)) => {
                    self.keep_for(task.tid, raw);
                    let child = self.tasks.entry(task.tid).or_default();
                    child.exited = false;
                    if child.parent.is_none() {
                        child.parent = Some(task.ptid);
                        self.tasks.entry(task.ptid).or_default().children += 1;
                    }
                }
                Ok(Record::Exit(task)) => {
                    self.tasks.entry(task.tid).or_default().exited = true;
                    self.release(task.tid);
                }
                Ok(Record::Ksymbol(code)) => {
                    let number = self.keep(raw);
                    let replaced = self.kernel_code.insert(code.addr, number);
                    replaced.into_iter().for_each(|number| self.discard(number));
                }
                _ => {}
            }
        }
    }

    fn keep(&mut self, raw: RawRecord<'_>) -> u64 {
        self.numbered += 1;
        self.size += raw.bytes().len() as u64;
        self.records.insert(self.numbered, raw.bytes().to_vec());
        self.numbered
    }

    fn keep_for(&mut self, tid: u32, raw: RawRecord<'_>) {
        let number = self.keep(raw);
        self.tasks.entry(tid).or_default().records.push(number);
    }

    fn discard(&mut self, number: u64) {
        self.size -= self.records.remove(&number).map_or(0, |record| record.len() as u64);
    }

    /// Forgets a task that has exited with all its children, and then perhaps its parent.
    fn release(&mut self, mut tid: u32) {
        while self.tasks.get(&tid).is_some_and(|task| task.exited && task.children == 0)
            && let Some(task) = self.tasks.remove(&tid)
        {
            task.records.into_iter().for_each(|number| self.discard(number));
            let Some(parent) = task.parent else { return };
            self.tasks.entry(parent).and_modify(|parent| parent.children -= 1);
            tid = parent;
        }
    }
}

#[cfg(test)]
mod tests {
    use perf_core::sampling::Comm;
    use perf_core::sampling::encode::{self, Put};

    use super::*;

    fn task(kind: u32, tid: u32, parent: u32) -> Vec<u8> {
        encode::record(kind, 0, |out| out.u32(tid).u32(parent).u32(tid).u32(parent).u64(0))
    }

    #[test]
    fn a_parent_is_remembered_only_while_its_children_live() {
        let mut past = Past::default();
        past.absorb(&encode::comm(&Comm { pid: 1, tid: 1, name: b"daemon", exec: true }, &[]));
        past.absorb(&[task(kind::FORK, 2, 1), task(kind::EXIT, 1, 0)].concat());
        assert_eq!(past.records.len(), 2);
        past.absorb(&task(kind::EXIT, 2, 1));
        assert_eq!((past.records.len(), past.size, past.tasks.len()), (0, 0, 0));
    }
}
