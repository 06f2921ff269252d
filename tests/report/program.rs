//! A directory with fixtures/work.c built in it, as `work`.

use perf_irq_tests::{Cmd, Result, Run, binary, need, scratch_dir};
use serde_json::Value;
use tempfile::TempDir;

pub struct Program(pub TempDir);

impl Program {
    pub fn build() -> Result<Self> {
        need::root()?;
        let (gcc, dir) = (Cmd::new(need::tool("gcc")?), scratch_dir()?);
        let gcc = gcc.words("-O0 -Wl,--build-id -o work").arg(crate::fixture("work.c"));
        gcc.dir(dir.path()).run()?.ok()?;
        Ok(Self(dir))
    }

    /// A line of shell, in which `$0` is perf-irq. perf's cache of binaries is out of reach.
    pub fn shell(&self, line: &str) -> Cmd {
        Cmd::new("sh")
            .arg("-ec")
            .arg(line)
            .arg(binary())
            .dir(self.0.path())
            .env("HOME", self.0.path())
    }

    pub fn run(&self, line: &str) -> Result<Run> {
        self.shell(line).run()?.ok()
    }

    pub fn record(&self, options_and_workload: &str) -> Result {
        self.run(&format!("$0 record --unbound -e cpu-clock {options_and_workload}")).map(drop)
    }

    pub fn report(&self, options: &str) -> Result<Value> {
        self.run(&format!("$0 report --format json {options}"))?.json()
    }
}
