//! perf.data in its file and pipe forms, down to each record's fields.
#![no_main]

use std::hint::black_box;

use perf_core::internal::data::{Error, Reader};
use perf_core::internal::sampling::Record;

fn read(data: &[u8]) -> Result<(), Error> {
    let mut reader = Reader::open(perf_irq_fuzz::file("perf.data", data))?;
    while let Some(item) = reader.next_record()? {
        let event = item.event.map(|event| &item.header.events[event]);
        black_box(event.map(|event| (event.base_name(), event.is_dummy())));
        match &item.record {
            Record::Sample(sample) => {
                assert!(event.is_some(), "a sample has no event");
                black_box(sample.frames().count());
                black_box(sample.read.as_ref().map(|values| values.iter().count()));
            }
            Record::Read { values, .. } => _ = black_box(values.iter().count()),
            _ => {}
        }
    }
    black_box((reader.warnings(), reader.progress()));
    Ok(())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = read(data);
});
