//! Checks on the `before_and_after` examples, in Rust and in Python.

use std::path::Path;

use serde_json::Value;

use crate::{Cmd, Context, Result, binary, checkout};

/// `printed` is what the example at `source` printed when it ran in `directory`.
pub fn check_before_and_after(source: &str, printed: &str, directory: &Path) -> Result {
    assert!(std::fs::read_to_string(checkout().join(source))?.lines().count() < 40);
    let value = |name| printed.lines().find_map(|line| line.strip_prefix(name)).context(name);
    let hottest = value("hottest: ")?;
    let symbols = std::fs::read_to_string("/proc/kallsyms")?;
    // Samples also land in the sampler's own probes, which have left the kernel by now.
    let is_probe = hottest.starts_with("bpf_prog_") && hottest.contains("_softirq_");
    assert!(is_probe || symbols.split_whitespace().any(|name| name == hottest), "{printed}");

    let (before, after) = value("calls: ")?.split_once(" -> ").context("no change")?;
    let calls = [before.parse::<f64>()?, after.parse()?];
    // One call can take two datagrams, and other traffic adds calls.
    assert!(calls[0] >= 9_500.0 && calls[1] >= 28_500.0, "{printed}");
    let diff = Cmd::new(binary()).words("stat diff --format json before.data after.data");
    let diff: Value = diff.dir(directory).run()?.ok()?.stdout.parse()?;
    let measure = &diff["rows"][0]["measures"][0];
    assert_eq!([&measure["a"], &measure["b"]].map(Value::as_f64), calls.map(Some), "{diff}");
    Ok(())
}
