use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::abi::{field, kind, misc, read};
use super::encode::{self, Put};
use super::*;
use crate::Attr;

fn decode<'a>(bytes: &'a [u8], layout: &Attr) -> Record<'a> {
    RawRecord::first_in(bytes).unwrap().decode(layout).unwrap()
}

fn values(format: u64, words: &[u64]) -> (Option<u64>, Vec<(u64, Option<u64>)>) {
    let layout = Attr { sample_type: field::READ, read_format: format, ..Attr::default() };
    let bytes = encode::record(kind::SAMPLE, 0, |out| words.iter().fold(out, |o, &w| o.u64(w)));
    let Record::Sample(Sample { read: Some(read), .. }) = decode(&bytes, &layout) else { panic!() };
    (read.time_enabled, read.iter().map(|value| (value.value, value.id)).collect())
}

#[test]
fn a_lone_value_precedes_its_times_and_a_group_follows_them() {
    let format = read::ENABLED | read::ID;
    assert_eq!(values(format, &[5, 100, 7]), (Some(100), vec![(5, Some(7))]));
    assert_eq!(
        values(format | read::GROUP, &[2, 100, 5, 7, 6, 8]),
        (Some(100), vec![(5, Some(7)), (6, Some(8))])
    );
}

#[test]
fn markers_switch_the_mode_of_a_call_chain() {
    let layout = Attr { sample_type: field::CALLCHAIN, ..Attr::default() };
    let bytes = encode::record(kind::SAMPLE, misc::KERNEL, |out| {
        out.u64(4).u64(-128i64 as u64).u64(0xc000_0000).u64(-512i64 as u64).u64(0x1000)
    });
    let Record::Sample(sample) = decode(&bytes, &layout) else { panic!() };
    let frames: Vec<_> = sample.frames().collect();
    assert_eq!(frames, [(CpuMode::Kernel, 0xc000_0000), (CpuMode::User, 0x1000)]);
}

#[test]
fn made_records_decode_to_what_went_in() {
    let sample_type = field::TID | field::TIME | field::CPU | field::IDENTIFIER;
    let layout = Attr { sample_type, sample_id_all: true, ..Attr::default() };
    let (pid, tid, cpu) = (Some(1), Some(2), Some(3));
    let id = SampleId { pid, tid, cpu, time: Some(4), id: Some(5), stream_id: None };
    let map = Mmap { mode: CpuMode::User, build_id: b"abc", path: b"/bin/x", ..Mmap::default() };
    let bytes = encode::mmap(&map, &encode::trailer(&layout, &id));
    assert_eq!(decode(&bytes, &layout), Record::Mmap(map));
    let raw = RawRecord::first_in(&bytes).unwrap();
    assert_eq!((raw.trailer(&layout), raw.event_id(&layout)), (id, Some(5)));
    assert_eq!(decode(&encode::cpu_map(&[-1, 7]), &layout), Record::CpuMap(vec![-1, 7]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 2000, ..Default::default() })]

    #[test]
    fn no_body_makes_the_decoder_panic(
        kind in prop_oneof![Just(kind::SAMPLE), 0..90u32],
        words in prop::collection::vec(prop_oneof![0..4u64, any::<u64>()], 0..40),
        (sample_type, read_format, flags) in any::<(u64, u64, u16)>(),
    ) {
        let layout = Attr { sample_type, read_format, sample_id_all: true, ..Attr::default() };
        let bytes = encode::record(kind, flags, |out| words.iter().fold(out, |o, &w| o.u64(w)));
        let raw = RawRecord::first_in(&bytes).unwrap();
        let (id, time) = (raw.event_id(&layout), raw.time(&layout));
        if let Ok(Record::Sample(sample)) = raw.decode(&layout) {
            prop_assert_eq!((sample.id, sample.time), (id, time));
        }
    }
}
