//! Formula files, `--metric` and vendors' expressions, as far as their values.
#![no_main]

use perf_core::formula::{Error, Formulas, StoredRun, Variables, VendorMetric};

const EVENTS: [&str; 5] = ["cycles", "instructions", "branches", "a", "b"];
const COUNTS: [Option<f64>; 4] = [Some(300.0), Some(0.0), None, Some(1e19)];

fn evaluate(formulas: &Formulas, run: &StoredRun) -> Result<(), Error> {
    let evaluator = formulas.plan(&[] as &[&str], run)?.bind(&EVENTS)?;
    let variables = Variables::new().calls(3).time_ns(0).elapsed_ns(u64::MAX);
    let values = evaluator.evaluate(|event| COUNTS[event % COUNTS.len()], variables);
    assert_eq!(values.len(), evaluator.outputs().len());
    assert!(values.iter().flatten().all(|value| value.is_finite()), "{values:?}");
    Ok(())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let run = StoredRun::new(EVENTS).with_vendor_metric("m", VendorMetric::new(text, Some(text)));
    let [mut file, mut inline, mut vendor] = std::array::from_fn(|_| Formulas::new());
    vendor.add_vendor_metric("m");
    let results = [
        file.add_sets("input", text).and_then(|()| evaluate(&file, &run)),
        inline.add_metric(text).and_then(|()| evaluate(&inline, &run)),
        evaluate(&vendor, &run),
    ];
    for error in results.into_iter().filter_map(Result::err) {
        assert!(!error.to_string().is_empty());
    }
});
