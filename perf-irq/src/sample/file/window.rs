//! The latest records in time order, for a recorder that overwrites.

use std::collections::VecDeque;
use std::io;

use perf_core::Attr;
use perf_core::internal::data::{Sorter, Writer};
use perf_core::internal::sampling::abi::kind;
use perf_core::internal::sampling::{RawRecord, encode};

use super::history::History;
use super::{common_layout, records};

/// Records leave the window in pieces of about this size.
const PIECE: usize = 16 << 10;

pub struct Window {
    /// The rings are emptied one after the other, but the history must be built in time order.
    sorter: Sorter,
    /// Every event's records have their time in the same place.
    layout: Attr,
    /// Reports of losses have no time. They stay in front of the record that they came with.
    losses: Vec<Vec<u8>>,
    latest_time: u64,
    pieces: VecDeque<Vec<u8>>,
    size: u64,
    capacity: u64,
    history: History,
}

impl Window {
    pub fn new(capacity: u64) -> Self {
        let (sorter, losses, pieces, history) = Default::default();
        let layout = common_layout();
        Self { sorter, layout, losses, latest_time: 0, pieces, size: 0, capacity, history }
    }

    pub fn push(&mut self, record: &[u8]) {
        let Ok(raw) = RawRecord::first_in(record) else { return };
        match (raw.kind(), raw.time(&self.layout)) {
            (kind::FINISHED_ROUND, _) => {
                self.queue_losses();
                self.sorter.end_round();
                self.take_sorted();
                self.append(&encode::finished_round());
            }
            (kind::LOST, _) => self.losses.push(record.to_vec()),
            (_, Some(time @ 1..)) => {
                self.latest_time = time;
                self.queue_losses();
                self.queue(record);
            }
            // It describes what was there before the recording began.
            _ => self.history.absorb(raw),
        }
    }

    fn queue_losses(&mut self) {
        std::mem::take(&mut self.losses).iter().for_each(|loss| self.queue(loss));
    }

    fn queue(&mut self, record: &[u8]) {
        self.sorter.push(self.latest_time, record, false);
        self.take_sorted();
    }

    fn take_sorted(&mut self) {
        while self.sorter.pop() {
            let sorter = std::mem::take(&mut self.sorter);
            self.append(sorter.current());
            self.sorter = sorter;
        }
    }

    fn append(&mut self, record: &[u8]) {
        if self.pieces.back().is_none_or(|piece| piece.len() + record.len() > piece.capacity()) {
            self.pieces.push_back(Vec::with_capacity(PIECE.max(record.len())));
        }
        self.pieces.back_mut().into_iter().for_each(|piece| piece.extend_from_slice(record));
        self.size += record.len() as u64;
        while self.size > self.capacity
            && let Some(oldest) = self.pieces.pop_front()
        {
            self.size -= oldest.len() as u64;
            records(&oldest).for_each(|record| self.history.absorb(record));
        }
    }

    /// Writes as much as fits in `room`, and at least the latest piece. Returns its samples.
    pub fn write_to(&mut self, writer: &mut Writer, room: u64) -> io::Result<u64> {
        self.queue_losses();
        self.sorter.release_up_to(u64::MAX);
        self.take_sorted();
        let (mut history, mut size, mut pieces) =
            (self.history.clone(), self.size, self.pieces.iter());
        let preface = loop {
            let preface = history.preface(pieces.clone().flat_map(|p| records(p)), writer.events());
            let fits = |size| size + preface.len() as u64 <= room;
            if fits(size) || pieces.len() <= 1 {
                break preface;
            }
            // Fewer samples need a shorter preface, so at most half goes before the next look.
            let least = pieces.len() / 2;
            while !fits(size)
                && pieces.len() > least
                && let Some(oldest) = pieces.next()
            {
                size -= oldest.len() as u64;
                records(oldest).for_each(|record| history.absorb(record));
            }
        };
        writer.write(&preface);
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

#[cfg(test)]
mod tests {
    use perf_core::internal::data::{Event, Reader};
    use perf_core::internal::sampling::abi::misc;
    use perf_core::internal::sampling::encode::Put;
    use perf_core::internal::sampling::{Comm, CpuMode, Mmap, Record, SampleId};
    use perf_core::internal::symbols::Machine;

    use super::*;
    use crate::sample::stream::tracker;

    const CAPACITY: u64 = 128 << 10;
    const STEPS: u64 = 20_000;

    /// At each step process 1 takes the step's number as its name and maps a file of that name.
    /// Then it is sampled on another CPU, and so is a child that it forked at step 0.
    fn step(number: u64) -> [Vec<u8>; 2] {
        let (name, layout) = (number.to_string(), common_layout());
        let time = 10 * number + 1;
        let at = |time| encode::trailer(&layout, &SampleId { time: Some(time), ..<_>::default() });
        let (mode, name) = (CpuMode::User, name.as_bytes());
        let map =
            Mmap { mode, pid: 1, tid: 1, start: 0x1000, len: 8, path: name, ..<_>::default() };
        let mut changes = encode::comm(&Comm { pid: 1, tid: 1, name, exec: false }, &at(time));
        changes.extend(encode::mmap(&map, &at(time)));
        if number == 0 {
            changes.extend(encode::record(kind::FORK, 0, |out| {
                out.u32(2).u32(1).u32(2).u32(1).u64(time).put(&at(time + 1))
            }));
        }
        let sample = |pid| {
            encode::record(kind::SAMPLE, misc::USER, |out| {
                out.u64(1).u64(0x1004).u32(pid).u32(pid).u64(time + 2).u64(0)
            })
        };
        [changes, [sample(1), sample(2)].concat()]
    }

    #[test]
    fn a_flood_of_names_and_mappings_leaves_the_latest_samples_rightly_named() {
        let mut window = Window::new(CAPACITY);
        for round in (0..STEPS).step_by(1000) {
            for cpu in 0..2 {
                let ring: Vec<_> =
                    (round..round + 1000).flat_map(|n| step(n)[cpu].clone()).collect();
                records(&ring).for_each(|record| window.push(record.bytes()));
            }
            window.push(&encode::finished_round());
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::new(file.reopen().unwrap());
        writer.add_event(Event::new("e", &tracker(false, false).to_bytes(128), vec![1]));
        writer.flush().unwrap();
        let before = writer.size();
        let written = window.write_to(&mut writer, CAPACITY).unwrap();
        assert!(writer.size() - before <= CAPACITY && written > 900, "{written} samples");
        writer.finish().unwrap();

        let mut reader = Reader::open(file.path()).unwrap();
        let (mut machine, mut steps) = (Machine::new(reader.header()), Vec::new());
        while let Some(item) = reader.next_record().unwrap() {
            machine.update(&item);
            let Record::Sample(sample) = item.record else { continue };
            let (pid, number) = (sample.pid.unwrap(), sample.time.unwrap() / 10);
            let expected = if pid == 1 { number } else { 0 }.to_string();
            let map = machine.resolve(pid, CpuMode::User, 0x1004).map.unwrap();
            assert_eq!([&*machine.comm(pid), &*machine.dso(map.dso).path], [&*expected; 2]);
            steps.push(number);
        }
        assert_eq!((steps.len() as u64, steps.last()), (written, Some(&(STEPS - 1))));
    }
}
