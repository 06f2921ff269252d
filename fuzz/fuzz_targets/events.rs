//! Event strings, on a made-up machine with many kinds of PMU.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use perf_core::{CpuSet, EventParser, Root};

static PARSER: LazyLock<EventParser> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/events/fixtures/root");
    assert!(root.is_dir(), "{} has moved", root.display());
    EventParser::new(Root::new(root))
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    match PARSER.parse(text) {
        Ok(mut list) => {
            assert_eq!(list.user_only().len(), list.len());
            let _ = list.add_filter("vec == 3");
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
    if let Ok(cpus) = text.parse::<CpuSet>() {
        assert!(cpus.is_empty() || cpus.to_string().parse::<CpuSet>().unwrap() == cpus);
    }
});
