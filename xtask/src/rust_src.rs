//! The standard library's source, for targets that the toolchain has no built library for.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cache;
use crate::shell::{self, Checked};

const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// `cargo`, set up so that `-Z build-std` works on a stable toolchain.
pub fn cargo() -> Result<Command> {
    let library = library()?;
    let mut cargo = shell::cargo();
    cargo.env("RUSTC_BOOTSTRAP", "1");
    if !library.starts_with(sysroot()?) {
        // This variable is internal to cargo, so it serves the fall-back alone.
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
    }
    Ok(cargo)
}

/// The `library` directory of rust-src: from rustup, or else from conda-forge.
pub fn library() -> Result<PathBuf> {
    let installed = sysroot()?.join(LIBRARY);
    let version = rustc_version()?;
    let name = format!("rust-src-{version}");
    if !installed.exists() && !cache::dir()?.join(&name).exists() {
        // Whether it worked shows in whether the directory is there.
        let _ = Command::new("rustup").args(["component", "add", "rust-src"]).read();
    }
    if installed.exists() {
        return Ok(installed);
    }
    let prefix = cache::entry(&name, |prefix| {
        let micromamba = shell::which("micromamba")
            .context("this needs rust-src: run `rustup component add rust-src`")?;
        Command::new(micromamba)
            .args(["create", "--yes", "--quiet", "--no-deps", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(prefix)
            .arg(format!("rust-src={version}"))
            .run()
    })?;
    Ok(prefix.join(LIBRARY))
}

pub fn sysroot() -> Result<PathBuf> {
    Ok(Command::new("rustc").args(["--print", "sysroot"]).read()?.into())
}

/// Such as `1.95.0`.
pub fn rustc_version() -> Result<String> {
    let line = Command::new("rustc").arg("--version").read()?;
    Ok(line.split(' ').nth(1).context("rustc printed no version")?.into())
}
