//! What a test needs from the machine. Each of these skips the test, saying why, if it is missing.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::thread::{CapabilitySet, capabilities};

use crate::{Cmd, Result, checkout, skip};

/// To be root.
pub fn root() -> Result {
    if rustix::process::geteuid().is_root() { Ok(()) } else { skip("needs root") }
}

/// Root, with the right to load tracing programs, on a kernel with BTF.
///
/// This doesn't ask perf-irq, so that a fault there can't turn into a skip.
pub fn bpf() -> Result {
    root()?;
    let held = capabilities(None)?.effective;
    let tracing = CapabilitySet::BPF | CapabilitySet::PERFMON;
    if !held.contains(CapabilitySet::SYS_ADMIN) && !held.contains(tracing) {
        return skip("needs CAP_BPF and CAP_PERFMON");
    }
    file("/sys/kernel/btf/vmlinux").map(drop)
}

/// A hardware PMU.
pub fn pmu() -> Result {
    let is_core = |name: &str| name.starts_with("cpu") || name.starts_with("armv");
    let mut pmus = fs::read_dir("/sys/bus/event_source/devices")?.flatten();
    let found = pmus.any(|pmu| is_core(&pmu.file_name().to_string_lossy()));
    if found { Ok(()) } else { skip("needs a hardware PMU") }
}

/// At least `count` CPUs.
pub fn cpus(count: usize) -> Result {
    let enough = rustix::thread::sched_getaffinity(None)?.count() as usize >= count;
    if enough { Ok(()) } else { skip(format!("needs {count} CPUs")) }
}

/// A file or directory.
pub fn file(path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = path.as_ref();
    if path.exists() { Ok(path.into()) } else { skip(format!("needs {}", path.display())) }
}

/// A program in `$PATH` or an `sbin` directory.
pub fn tool(name: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs = env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    let found = dirs.map(|dir| dir.join(name)).find(|program| program.is_file());
    found.map_or_else(|| skip(format!("needs the program {name}")), Ok)
}

/// A module that `python3` can import.
pub fn python_module(name: &str) -> Result {
    let import = Cmd::new(tool("python3")?).arg("-c").arg(format!("import {name}")).run()?;
    if import.code == Some(0) { Ok(()) } else { skip(format!("needs the Python module {name}")) }
}

/// A path under `../shared`, beside the checkout, such as `data/interrupts`.
pub fn shared(path: impl AsRef<Path>) -> Result<PathBuf> {
    let full = checkout().parent().unwrap_or(checkout()).join("shared").join(&path);
    let missing = || skip(format!("needs ../shared/{}", path.as_ref().display()));
    if full.exists() { Ok(full) } else { missing() }
}
