use std::fs::File;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::sampling::Record;
use crate::sampling::abi::{field, kind};
use crate::sampling::encode::{self, Put};
use crate::tracepoint::{Format, Value};

fn event(id: u64) -> Event {
    let mut attr = Vec::new();
    attr.u32(1).u32(64).u64(0).u64(1).u64(field::IDENTIFIER | field::TIME).fixed(&[], 32);
    Event::new("cpu-clock", &attr, vec![id]).with_label(&id)
}

fn sample(id: u64, time: u64) -> Vec<u8> {
    encode::record(kind::SAMPLE, 0, |out| out.u64(id).u64(time))
}

/// Each sample's label and time, and the warnings.
type Contents = (Vec<(u32, u64)>, Vec<String>);

fn read(path: &Path) -> Result<Contents, Error> {
    let mut reader = Reader::open(path)?;
    let mut samples = Vec::new();
    while let Some(item) = reader.next_record()? {
        if let Record::Sample(sample) = item.record {
            let label = item.header.events[item.event.unwrap()].label();
            samples.push((label.unwrap_or(0), sample.time.unwrap_or(0)));
        }
    }
    Ok((samples, reader.warnings().into_iter().map(|it| it.message).collect()))
}

#[test]
fn every_flush_leaves_a_whole_file_even_when_events_outgrow_their_slot() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("perf.data");
    let mut writer = Writer::new(File::create(&path).unwrap());
    let mut expected = Vec::new();
    for id in 1..=300 {
        writer.add_event(event(id));
        writer.write(&sample(id, id));
        expected.push((id as u32, id));
        if id % 50 == 1 {
            writer.note(100, &vec![7; 3 << 20]).unwrap();
            writer.flush().unwrap();
            let (samples, warnings) = read(&path).unwrap();
            assert_eq!(samples, expected);
            assert!(warnings[0].contains("not finished"), "{warnings:?}");
        }
    }
    writer.finish().unwrap();
    assert_eq!(read(&path).unwrap(), (expected, vec![]));
}

#[test]
fn notes_of_any_length_come_back_whole() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("perf.data");
    let notes = [0, 1, 65496, 65497, 200_000].map(|len| (0..len).map(|n| n as u8).collect());
    let mut writer = Writer::new(File::create(&path).unwrap());
    notes.iter().for_each(|note: &Vec<u8>| writer.note(5, note).unwrap());
    writer.finish().unwrap();
    let (mut reader, mut found) = (Reader::open(&path).unwrap(), Vec::new());
    while let Some(item) = reader.next_record().unwrap() {
        if let Record::Note { tag: 5, bytes } = item.record {
            found.push(bytes.to_vec());
        }
    }
    assert!(found == notes);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("perf.data");
    Writer::new(File::create(&path).unwrap()).finish().unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(11).rposition(|text| text == b"\"version\":1").unwrap();
    bytes[at + 10] = b'2';
    std::fs::write(&path, bytes).unwrap();
    assert!(read(&path).unwrap_err().to_string().contains("format version 2, from perf-irq"));
}

#[test]
fn tracepoint_fields_of_every_shape_decode() {
    let text = "name: demo\nID: 7\nformat:\n\
        \tfield:int delta;\toffset:0;\tsize:4;\tsigned:1;\n\
        \tfield:char comm[TASK_COMM_LEN];\toffset:4;\tsize:4;\tsigned:0;\n\
        \tfield:__data_loc char[] name;\toffset:8;\tsize:4;\tsigned:0;\n\
        \tfield:__rel_loc u16[] ports;\toffset:12;\tsize:4;\tsigned:0;\n\
        \tfield:void *outside;\toffset:90;\tsize:8;\tsigned:0;\n\n\
        print fmt: \"%d\", REC->delta\n";
    let format = Format::parse("lab", text, 8).unwrap();
    let mut raw = Vec::new();
    raw.u32(-3i32 as u32).put(b"sh\0x").u32(4 << 16 | 20).u32(4 << 16).u16(80).u16(443);
    raw.put(b"rtc\0");
    let value = |name| format.field(name).unwrap().value(&raw);
    assert_eq!(value("delta"), Some(Value::Signed(-3)));
    assert_eq!(value("comm"), Some(Value::Text(b"sh")));
    assert_eq!(value("name"), Some(Value::Text(b"rtc")));
    assert_eq!(value("outside"), None);
    let ports = format.field("ports").unwrap();
    let ports: Vec<_> = ports.elements(ports.bytes(&raw).unwrap()).collect();
    assert_eq!(ports, [Value::Unsigned(80), Value::Unsigned(443)]);
    assert_eq!((format.id, format.print_fmt.as_str()), (7, "\"%d\", REC->delta"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 100, ..Default::default() })]

    /// Each ring is drained at its own moment of each round, as a recorder does it.
    #[test]
    fn rings_are_merged_in_time_order(rings in prop::collection::vec(1..4u64, 0..300)) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("perf.data");
        let mut writer = Writer::new(File::create(&path).unwrap());
        (1..4).for_each(|id| _ = writer.add_event(event(id)));
        let samples: Vec<_> = rings.iter().map(|&id| id as u32).zip(1u64..).collect();
        let mut drained = [0; 4];
        for (step, now) in (0..340).step_by(7).enumerate() {
            let ring = step % 3 + 1;
            let due = drained[ring]..now;
            for (_, time) in samples.iter().filter(|s| s.0 == ring as u32 && due.contains(&s.1)) {
                writer.write(&sample(ring as u64, *time));
            }
            drained[ring] = now;
            if ring == 3 {
                writer.write(&encode::finished_round());
            }
        }
        writer.finish().unwrap();
        prop_assert_eq!(read(&path).unwrap().0, samples);
    }
}
