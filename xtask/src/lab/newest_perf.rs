//! The perf of Debian's backports, as a second reference beside the installed one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;

use super::debian::{Apt, BACKPORTS};
use crate::arch::Arch;
use crate::cache;

const LAUNCHER: &str = r#"#!/bin/sh
usr=${0%/*}/../usr
libraries=$usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$usr/bin/perf" "$@"
"#;

/// A directory that holds the program `perf-newest`.
pub fn newest_perf() -> Result<PathBuf> {
    let dir = cache::entry("perf-newest", |dir| {
        Apt::for_suites(Arch::X86, &BACKPORTS)?.unpack_with_dependencies(&["linux-perf"], dir)?;
        let launcher = dir.join("launcher/perf-newest");
        fs::create_dir(dir.join("launcher"))?;
        fs::write(&launcher, LAUNCHER)?;
        Ok(fs::set_permissions(launcher, fs::Permissions::from_mode(0o755))?)
    })?;
    Ok(dir.join("launcher"))
}
