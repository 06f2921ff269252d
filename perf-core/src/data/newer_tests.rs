//! Records and markers from kernels that are newer than some of our readers.

use super::{ATTR_LEN, Event, Reader, Writer};
use crate::Attr;
use crate::sampling::Record;
use crate::sampling::abi::{field, kind, misc};
use crate::sampling::encode::{self, Put};
use crate::sys::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_USER_DEFERRED};

#[test]
fn halves_are_joined_and_what_is_unknown_is_counted_and_not_misread() {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    (attr.sample_type, attr.sample_id_all) = (field::TIME | field::CALLCHAIN, true);
    let mut attr = attr.to_bytes(ATTR_LEN);
    // defer_callchain
    attr[44] |= 1 << 6;
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.reopen().unwrap());
    writer.add_event(Event::new("cpu-clock", &attr, vec![1]));
    let (kernel, deferred, unknown) =
        (PERF_CONTEXT_KERNEL, PERF_CONTEXT_USER_DEFERRED, -700i64 as u64);
    for (kind, words) in [
        (kind::SAMPLE, &[1, 4, kernel, 0xa, deferred, 77][..]),
        (kind::SAMPLE, &[2, 4, kernel, 0xb, deferred, 88]),
        (kind::SAMPLE, &[3, 4, kernel, 0xc, unknown, 99]),
        (kind::CALLCHAIN_DEFERRED, &[77, 2, 0x1, 0x2, 4]),
        (40, &[5]),
    ] {
        writer.write(&encode::record(kind, misc::KERNEL, |out| {
            words.iter().fold(out, |out, it| out.u64(*it))
        }));
    }
    writer.finish().unwrap();

    let (mut reader, mut stacks) = (Reader::open(file.path()).unwrap(), Vec::new());
    while let Some(item) = reader.next_record().unwrap() {
        if let Record::Sample(sample) = item.record {
            stacks.push(Vec::from_iter(sample.frames().map(|(_, address)| address)));
        }
    }
    assert_eq!(stacks, [vec![0xc], vec![0xa, 0x1, 0x2], vec![0xb]]);
    let warnings = reader.warnings().iter().map(|it| format!("{it}\n")).collect::<String>();
    for expected in ["1 records were skipped: they are of type 40", "marker -700", "1 stacks lack"]
    {
        assert!(warnings.contains(expected), "{warnings}");
    }
}
