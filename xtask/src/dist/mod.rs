//! Makes a static binary, a tarball and a .deb for each architecture.

mod binary;
mod contents;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::shell::{self, Checked, cargo, checkout};
use crate::{cache, lab};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CARGO_DEB_VERSION: &str = "3.8.0";

#[derive(clap::Args)]
pub struct Args {
    /// Make only these [default: all]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// The cargo profile to build with
    #[arg(long, default_value = "release")]
    profile: String,
    /// Then install, run and remove each .deb in a guest, and run the armv7 binary in 128 MB
    #[arg(long)]
    check: bool,
}

/// Makes all that a release has, and checks it.
pub fn soak() -> Result<()> {
    run(Args { arch: Vec::new(), profile: "release".into(), check: true })
}

pub fn run(args: Args) -> Result<()> {
    let arches = if args.arch.is_empty() { Arch::ALL.into() } else { args.arch };
    lab::need_tools(&Vec::from_iter(arches.iter().map(|arch| arch.gcc())))?;
    let out = shell::target_dir().join("dist");
    fs::create_dir_all(&out)?;
    // It writes the manual pages and completions, which another architecture's can't do here.
    let native = shell::build_perf_irq("dev")?;
    for arch in arches {
        let binary = out.join(format!("perf-irq-{}", arch.name()));
        fs::copy(binary::build(arch, &args.profile)?, &binary)?;
        let staging = tempfile::tempdir()?;
        contents::lay_out(arch, &binary, &native, &staging.path().join("usr"))?;
        let (tarball, deb) =
            (tarball(arch, staging.path(), &out)?, deb(arch, staging.path(), &out)?);
        for file in [&binary, &tarball, &deb] {
            println!("{}", file.display());
        }
        if args.check {
            lab::check_package(arch, &deb)?;
        }
        if args.check && arch == Arch::Armv7 {
            lab::check_on_a_board(&binary)?;
        }
    }
    Ok(())
}

/// It unpacks to a directory that can be copied over /usr/local.
fn tarball(arch: Arch, root: &Path, out: &Path) -> Result<PathBuf> {
    let name = format!("perf-irq-{VERSION}-{}-linux", arch.name());
    let path = out.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--mode=u=rwX,go=rX", "--sort=name"]);
    tar.arg(format!("--transform=s/^usr/{name}/")).arg("-czf").arg(&path);
    tar.arg("usr").current_dir(root).run()?;
    Ok(path)
}

/// cargo-deb packages a crate, so `root` is made into an empty one.
fn deb(arch: Arch, root: &Path, out: &Path) -> Result<PathBuf> {
    let tool = cache::entry(&format!("cargo-deb-{CARGO_DEB_VERSION}"), |root| {
        let package = format!("cargo-deb@{CARGO_DEB_VERSION}");
        cargo().args(["install", "--locked", "--debug", &package, "--root"]).arg(root).run()
    })?;
    fs::copy(checkout().join("xtask/src/dist/deb.toml"), root.join("Cargo.toml"))?;
    fs::create_dir(root.join("maintainer-scripts"))?;
    let path = out.join(format!("perf-irq_{VERSION}_{}.deb", arch.debian()));
    let mut deb = Command::new(tool.join("bin/cargo-deb"));
    deb.args(["--no-build", "--no-strip", "--compress-system", "--deb-version", VERSION]);
    deb.args(["--target", arch.rust_target(), "--output"]).arg(&path);
    deb.current_dir(root).env_remove("CARGO_TARGET_DIR").read().context("can't make the .deb")?;
    Ok(path)
}
