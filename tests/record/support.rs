use std::collections::BTreeMap;
use std::path::PathBuf;

use perf_irq_tests::{Cmd, Context, Result, checkout, need, perf_irq, scratch_dir};
use serde_json::Value;
use tempfile::TempDir;

/// A directory in which commands run, with their perf.data.
pub struct Bench(TempDir);

impl Bench {
    pub fn new() -> Result<Self> {
        need::root()?;
        scratch_dir().map(Self)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn perf_irq(&self, words: &str) -> Cmd {
        perf_irq(words).dir(self.0.path())
    }

    pub fn tool(&self, name: &str, words: &str) -> Result<Cmd> {
        Ok(Cmd::new(need::tool(name)?).words(words).dir(self.0.path()))
    }

    /// Builds `./nine`.
    pub fn compile(&self, flags: &str) -> Result {
        let cc = self.tool("cc", "-g -O1 -fno-omit-frame-pointer -Wl,--build-id -o nine")?;
        cc.words(flags).arg(checkout().join("tests/record/programs/nine.c")).run()?.ok().map(drop)
    }

    pub fn report(&self, words: &str) -> Result<Value> {
        self.perf_irq("report --format json").words(words).run()?.ok()?.json()
    }

    /// The samples that perf counts for each pair of event and function that it can name.
    pub fn perf_counts(&self) -> Result<BTreeMap<(String, String), u64>> {
        let words = "report -i perf.data --stdio --no-children -g none -F sample,sym";
        let run = self.tool("perf", words)?.run()?.ok()?;
        let (mut counts, mut event) = (BTreeMap::new(), "");
        for line in run.stdout.lines() {
            if line.starts_with("# Samples:") {
                event = line.split('\'').nth(1).context("no event in perf's heading")?;
            } else if let [samples, _mode, symbol] = line.split_whitespace().collect::<Vec<_>>()[..]
                && let Ok(samples) = samples.parse::<u64>()
            {
                *counts.entry((event.to_owned(), symbol.to_owned())).or_default() += samples;
            }
        }
        Ok(counts)
    }
}

pub fn rows(report: &Value) -> impl Iterator<Item = &Value> {
    report["rows"].as_array().into_iter().flatten()
}

/// The sum of `column` over the rows that have all of `wanted`.
pub fn sum(report: &Value, column: &str, wanted: &[(&str, &str)]) -> u64 {
    let matching = rows(report).filter(|row| wanted.iter().all(|(key, value)| row[key] == *value));
    matching.filter_map(|row| row[column].as_u64()).sum()
}
