//! A function table and an address trace, as `report --func-input` and `--trace` read them.
#![no_main]

use perf_irq::profile::AddressTrace;
use perf_irq_fuzz::{file, halves};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (table, trace) = halves(data);
    let reader = AddressTrace::with_table(file("table", table));
    let reader = if data.len() % 2 == 1 { reader.delta(100) } else { reader };
    if let Ok(profile) = reader.read(file("trace", trace)) {
        let samples = profile.stacks().map(|stack| stack.weight.samples);
        assert_eq!(samples.fold(0, u64::saturating_add), profile.samples());
        assert_eq!(profile.stacks().len(), profile.functions().len());
    }
});
