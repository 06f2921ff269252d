//! A directory with a perf.data in it, and the two tools that read it.

use std::fs;
use std::path::{Path, PathBuf};

use perf_irq_tests::{Cmd, Result, checkout, ensure, load, need, perf_irq, scratch_dir, skip};
use tempfile::TempDir;

/// Some system calls, of which two fail, in two processes.
pub const SYSCALLS: &str = "-e raw_syscalls:* -- ls /no/such/file /dev/null";

pub struct Lab(TempDir);

impl Lab {
    pub fn empty() -> Result<Self> {
        Ok(Self(scratch_dir()?))
    }

    /// Has perf make the file. `words` follow `perf`; the workload's own status is ignored.
    pub fn perf(words: &str) -> Result<Self> {
        need::root()?;
        let lab = Self::empty()?;
        let run = Cmd::new(need::tool("perf")?).words(words).dir(lab.path("")).run()?;
        ensure!(lab.path("perf.data").exists(), "no file came of {run}");
        Ok(lab)
    }

    pub fn record(words: &str) -> Result<Self> {
        Self::perf(&format!("record --no-buildid-cache --no-bpf-event {words}"))
    }

    /// `stat record --unbound -a -I 100 -e cycles,instructions`, made in the arm64 guest.
    pub fn arm64_counts() -> Result<Self> {
        let lab = Self::empty()?;
        fs::copy(
            checkout().join("tests/script/fixtures/arm64-unbound.data"),
            lab.path("perf.data"),
        )?;
        Ok(lab)
    }

    /// Counts in every softirq. To need no PMU, two other events bear the hardware's names.
    pub fn softirq_counts() -> Result<Self> {
        need::bpf()?;
        let lab = Self::empty()?;
        let events = "cpu-clock/name=cycles/,net:netif_receive_skb/name=instructions/";
        let record = lab.run("stat record --softirq=all -I 20 -e").arg(events);
        let load = || {
            // Time for several intervals, and for other softirqs than NET_RX.
            std::thread::sleep(std::time::Duration::from_millis(50));
            load::loopback(1000)
        };
        record.around(load)?.ok()?;
        Ok(lab)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<&Self> {
        fs::write(self.path(name), text)?;
        Ok(self)
    }

    /// `perf-irq WORDS`, in this directory.
    pub fn run(&self, words: &str) -> Cmd {
        perf_irq(words).dir(self.path(""))
    }

    /// What `perf-irq script WORDS` prints.
    pub fn ours(&self, words: &str) -> Result<String> {
        Ok(self.run("script").words(words).run()?.ok()?.stdout)
    }

    /// What `perf script WORDS` prints, without the notice of perf's own Python helper.
    pub fn theirs(&self, words: &str) -> Result<String> {
        // Without -i, perf would read the pipe that is its standard input.
        let perf = Cmd::new(need::tool("perf")?).words("script -i perf.data");
        let run = perf.words(words).dir(self.path("")).run()?;
        if run.stderr.contains("scripting not supported") {
            return skip("needs a perf that was built with Python and Perl");
        }
        let printed = run.ok()?.stdout;
        let notice = printed.strip_prefix("Install the audit-libs-python");
        Ok(notice
            .and_then(|rest| rest.split_once("\n\n"))
            .map_or(&*printed, |(_, rest)| rest)
            .into())
    }

    /// Fails unless both tools print the same, and returns that.
    pub fn same(&self, words: &str) -> Result<String> {
        let (theirs, ours) = (self.theirs(words)?, self.ours(words)?);
        ensure!(!theirs.is_empty(), "perf script {words} printed nothing");
        for (theirs, ours) in theirs.lines().zip(ours.lines()) {
            assert_eq!(ours, theirs, "script {words}");
        }
        assert_eq!(ours.lines().count(), theirs.lines().count(), "script {words}");
        Ok(ours)
    }
}

/// One of the scripts that come with perf.
pub fn stock(name: &str) -> Result<String> {
    let places = ["/usr/lib/perf-core/scripts", "/usr/libexec/perf-core/scripts"];
    let found = places.iter().map(|place| Path::new(place).join(name)).find(|path| path.exists());
    found
        .map_or_else(|| skip(format!("needs perf's {name}")), |path| Ok(path.display().to_string()))
}
