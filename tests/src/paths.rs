//! Where things are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::Result;

/// The root of the source tree.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ has a parent")
}

/// The `perf-irq` binary under test: `$PERF_IRQ_BIN`, or else one that is built now, since
/// `cargo test` builds no other package's binary.
pub fn binary() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| env::var_os("PERF_IRQ_BIN").map_or_else(build_binary, PathBuf::from))
}

fn build_binary() -> PathBuf {
    let profile_dir = profile_dir();
    if let Some(cargo) = env::var_os("CARGO") {
        let mut build = Command::new(cargo);
        build.args(["build", "--quiet", "--bin", "perf-irq"]).current_dir(checkout());
        if profile_dir.ends_with("release") {
            build.arg("--release");
        }
        // Build scripts watch some of the variables that cargo sets for a test, and would rerun.
        for (name, _) in env::vars_os() {
            if name.to_str().is_some_and(|name| {
                name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
            }) {
                build.env_remove(name);
            }
        }
        assert!(build.status().is_ok_and(|status| status.success()), "can't build perf-irq");
    }
    profile_dir.join("perf-irq")
}

/// `target/debug`, for a test program in `target/debug/deps`.
fn profile_dir() -> PathBuf {
    let program = env::current_exe().expect("the test program has a path");
    program.ancestors().nth(2).expect("the test program is in target/").to_owned()
}

/// A directory that is removed when dropped. It is under `target/`, as `/tmp` may not be on a disk.
pub fn scratch_dir() -> Result<TempDir> {
    Ok(tempfile::Builder::new().prefix("scratch-").tempdir_in(profile_dir())?)
}
