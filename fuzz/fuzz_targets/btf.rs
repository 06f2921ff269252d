//! The kernel's BTF.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    std::hint::black_box(perf_irq::testing::fuzz_btf(data));
});
