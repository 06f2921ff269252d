//! Builds a perf-irq that needs nothing but the kernel.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::shell::{self, Checked};

pub fn build(arch: Arch, profile: &str) -> Result<PathBuf> {
    let (target, mut cargo) = (arch.rust_target(), arch.cargo()?);
    cargo.args(["build", "--locked", "--package=perf-irq", "--bin=perf-irq"]);
    cargo.args(["--profile", profile, "--target", target]);
    let mut flags = vec!["-Ctarget-feature=+crt-static".to_owned(), "-Cstrip=symbols".into()];
    if arch == Arch::Armv7 {
        // With over 16 MB of code, GNU ld 2.40 makes a static program that crashes as it starts.
        // Rust's own lld also lays it out for the larger pages that a 64-bit kernel may have.
        let libraries = Command::new("rustc").args(["--print", "target-libdir"]).read()?;
        flags.push(format!("-Clink-arg=-B{libraries}/../bin/gcc-ld"));
        flags.push("-Clink-arg=-fuse-ld=lld".into());
    }
    cargo.arg("--config").arg(format!("target.{target}.rustflags={flags:?}"));
    cargo.arg("--config").arg(format!("target.{target}.linker={:?}", arch.gcc().0));
    // Either would replace those flags.
    cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    let binary = shell::build(&mut cargo)?.pop().context("cargo built no perf-irq")?.path;
    check(&binary)?;
    Ok(binary)
}

fn check(binary: &Path) -> Result<()> {
    let mut readelf = Command::new("readelf");
    readelf.env("LC_ALL", "C").args(["--wide", "--segments", "--sections", "--dynamic"]);
    let listing = readelf.arg(binary).read()?;
    let faults = [("INTERP", "a loader"), ("(NEEDED)", "libraries"), (".symtab", "stripping")];
    for (mark, need) in faults {
        ensure!(!listing.contains(mark), "{} needs {need}", binary.display());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_is_linked_dynamically_is_refused() {
        let error = check(&std::env::current_exe().unwrap()).unwrap_err();
        assert!(error.to_string().ends_with("needs a loader"), "{error}");
    }
}
