//! A tracepoint's `format` file, and a sample that is decoded and printed by it.
#![no_main]

use std::hint::black_box;

use perf_core::tracepoint::{Format, Kernel, PrintFormat};

struct OddAddresses;

impl Kernel for OddAddresses {
    fn symbol(&self, address: u64) -> Option<(String, u64)> {
        (address % 2 == 1).then(|| ("function".into(), address % 64))
    }

    fn string(&self, address: u64) -> Option<&str> {
        (address % 2 == 1).then_some("é string")
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (text, raw) = perf_irq_fuzz::halves(data);
    let Some(format) = Format::parse("system", &String::from_utf8_lossy(text), 8) else { return };
    for field in &format.fields {
        assert_eq!(field.value(raw).is_some(), field.bytes(raw).is_some());
        black_box(field.bytes(raw).map(|bytes| field.elements(bytes).count()));
    }
    let print = PrintFormat::of(&format);
    black_box((print.tables().len(), print.text(&format, raw, &OddAddresses)));
});
