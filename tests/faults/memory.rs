//! Little memory. A cgroup's limit stands for what a small board has free.

use std::fs;
use std::path::PathBuf;

use perf_irq_tests::{Cmd, Result, Rows, Run, Test, binary, load, need, scratch_dir, skip, tests};

pub fn tests() -> Vec<Test> {
    tests![a_board_has_room_for_every_command, too_little_is_refused_and_nothing_is_killed]
}

/// A memory cgroup of either version, which is removed when this is dropped.
struct Limit(PathBuf);

impl Limit {
    fn new(mebibytes: u64) -> Result<Self> {
        need::bpf()?;
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let (parent, file) = match own.lines().find_map(|line| line.split_once(":memory:")) {
            Some((_, path)) => (format!("/sys/fs/cgroup/memory{path}"), "memory.limit_in_bytes"),
            None => ("/sys/fs/cgroup".into(), "memory.max"),
        };
        let limit =
            Self(format!("{parent}/perf-irq-test-{}-{mebibytes}", std::process::id()).into());
        if fs::create_dir(&limit.0).is_err() || !limit.0.join(file).exists() {
            return skip("needs a memory cgroup");
        }
        fs::write(limit.0.join(file), (mebibytes << 20).to_string())?;
        Ok(limit)
    }

    fn perf_irq(&self, words: &str) -> Cmd {
        let enter = Cmd::new("sh").args(["-ec", "echo $$ > \"$0/cgroup.procs\"; exec \"$@\""]);
        enter.arg(&self.0).arg(binary()).words(words)
    }
}

impl Drop for Limit {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// With tables of their full size, `diagnose` takes 120 MB on two CPUs.
fn a_board_has_room_for_every_command() -> Result {
    if fs::read_to_string("/sys/devices/system/cpu/possible")?
        .trim()
        .parse::<perf_irq::CpuSet>()?
        .len()
        > 4
    {
        return skip("needs a machine of at most 4 CPUs");
    }
    let (limit, dir) = (Limit::new(80)?, scratch_dir()?);
    let run = |words| limit.perf_irq(words).dir(dir.path()).around(|| load::loopback(500));
    let report = run("stat --by victim,callback --format json")?.ok()?.json()?;
    assert!(report["dropped"]["table_full"] == 0 && report.rows()?.len() > 1, "{report}");
    let calls = run("trace --softirq=NET_RX --format json")?.ok()?.json_lines()?;
    assert!(calls.len() > 450, "{}", calls.len());
    run("record -g")?.ok()?;
    let Run { code, stdout, stderr, .. } =
        limit.perf_irq("diagnose --duration 300ms --format json").run()?;
    assert!(matches!(code, Some(0 | 3)) && !stdout.contains("MiB of memory"), "{stdout}{stderr}");
    Ok(())
}

fn too_little_is_refused_and_nothing_is_killed() -> Result {
    let (limit, dir) = (Limit::new(12)?, scratch_dir()?);
    for words in ["stat", "trace", "late", "record"] {
        let run = limit.perf_irq(words).words("--duration 10ms").dir(dir.path()).run()?;
        run.exits(1)?
            .stderr_has("MiB of memory, and the cgroup")?
            .stderr_has("free some memory")?;
    }
    limit.perf_irq("stat --backend proc true").run()?.ok().map(drop)
}
