//! End-to-end tests of the event language, plain counting and `doctor`.

mod against_perf;
mod doctor;
mod explain;
mod generator;
mod listing;
mod partial_tables;
mod region;
mod unbound;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::ExitCode;

use perf_irq_tests::{Cmd, Result, binary, checkout, need, run_tests};

/// `root` is a made-up sysfs, and `perf-6.1.jsonl` is what perf opens there for each string.
fn fixture(name: &str) -> PathBuf {
    checkout().join("tests/events/fixtures").join(name)
}

/// Runs perf-irq as nobody, with only the given capabilities, such as `+bpf,+perfmon`. The
/// directory holds a copy of the binary that nobody can reach.
fn as_nobody(capabilities: &str) -> Result<(tempfile::TempDir, Cmd)> {
    need::root()?;
    need::tool("setpriv")?;
    let dir = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir()?;
    let copy = dir.path().join("perf-irq");
    std::fs::hard_link(binary(), &copy).or_else(|_| std::fs::copy(binary(), &copy).map(drop))?;
    let mut command = Cmd::new("setpriv").words("--reuid 65534 --regid 65534 --clear-groups");
    if !capabilities.is_empty() {
        command = command.args(["--inh-caps", capabilities, "--ambient-caps", capabilities]);
    }
    let command = command.arg(copy).dir("/");
    Ok((dir, command))
}

fn paranoid_level() -> Result<i32> {
    Ok(std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")?.trim().parse()?)
}

fn main() -> ExitCode {
    run_tests([
        explain::tests(),
        against_perf::tests(),
        listing::tests(),
        partial_tables::tests(),
        region::tests(),
        unbound::tests(),
        doctor::tests(),
    ])
}
