//! Builds the programs that run in guests.
//!
//! The build is kept in the cache, so that a fresh checkout doesn't optimise every dependency
//! twice more. Cargo judges freshness by file times, which mean nothing between checkouts, so it
//! builds from a mirror in which a file is rewritten exactly when its content differs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::debian::Apt;
use super::initramfs::Initramfs;
use super::{Unavailable, kernel};
use crate::arch::Arch;
use crate::cache;
use crate::shell::{self, Checked, checkout, files_under};

/// A Debian package, and the programs or the library that a guest takes from it.
type Package = (&'static str, &'static str);

/// The tools whose cost is measured beside ours.
const PEERS: &[Package] =
    &[("libbpf-tools", "hardirqs softirqs"), ("libelf1", "libelf.so.1"), ("zlib1g", "libz.so.1")];
const ETHTOOL: &[Package] = &[("ethtool", "ethtool"), ("libmnl0", "libmnl.so.0")];
/// glibc's two libraries are empty, and only have to be there.
const CYCLICTEST: &[Package] = &[
    ("rt-tests", "cyclictest"),
    ("libnuma1", "libnuma.so.1"),
    ("libc6", "librt.so.1 libpthread.so.0"),
];
const RTLA: &[Package] = &[
    ("rtla", "rtla"),
    ("libtraceevent1", "libtraceevent.so.1"),
    ("libtracefs1", "libtracefs.so.1"),
];
const NFT: &[Package] = &[
    ("nftables", "nft"),
    ("libnftables1", "libnftables.so.1"),
    ("libnftnl11", "libnftnl.so.11"),
    ("libxtables12", "libxtables.so.12"),
    ("libjansson4", "libjansson.so.4"),
    ("libgmp10", "libgmp.so.10"),
    ("libedit2", "libedit.so.2"),
    ("libtinfo6", "libtinfo.so.6"),
    ("libbsd0", "libbsd.so.0"),
    ("libmd0", "libmd.so.0"),
];

/// Init and busybox.
pub fn bare(arch: Arch) -> Result<Initramfs> {
    let mut files = Initramfs::new();
    files.add("init", include_bytes!("init.sh"));
    files.copy("bin/busybox", &kernel::busybox(arch)?)?;
    Ok(files)
}

/// All of a guest's files that don't depend on its kernel.
pub fn user_space(arch: Arch) -> Result<Initramfs> {
    let mut files = bare(arch)?;
    let _lock = cache::lock("lab-build")?;
    // Cargo also builds the helper programs of the host's tests, which would only slow the boot.
    for program in build(arch)?.into_iter().filter(|it| it.is_test || it.name == "perf-irq") {
        let name = if program.is_test { "guest-tests" } else { &program.name };
        files.copy(&format!("usr/local/bin/{name}"), &program.path)?;
        if arch == Arch::X86 {
            add_libraries(&mut files, &program.path)?;
        }
    }
    match arch {
        Arch::X86 => {
            add_host_program(&mut files, "hwclock")?;
            add_packages(&mut files, arch, &[ETHTOOL, CYCLICTEST, RTLA].concat())?;
        }
        Arch::Arm64 => {
            add_cross_libraries(&mut files)?;
            add_packages(&mut files, arch, &[PEERS, ETHTOOL, CYCLICTEST, NFT].concat())?;
        }
        // Their programs are static.
        Arch::Armv7 | Arch::Riscv64 => {}
    }
    Ok(files)
}

/// Adds one of this machine's programs, with its libraries, to an x86 guest.
pub fn add_host_program(files: &mut Initramfs, name: &str) -> Result<()> {
    let program = shell::which(name).with_context(|| format!("there is no program {name}"))?;
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    files.copy(&format!("usr/local/bin/{name}"), &program)?;
    add_libraries(files, &program)
}

fn add_libraries(files: &mut Initramfs, program: &Path) -> Result<()> {
    // ldd fails on a static program, which needs none.
    let listing = Command::new("ldd").arg(program).read().unwrap_or_default();
    for library in listing.split_whitespace().filter(|word| word.starts_with('/')) {
        files.copy(&library[1..], Path::new(library))?;
    }
    Ok(())
}

fn add_cross_libraries(files: &mut Initramfs) -> Result<()> {
    for name in ["ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libgcc_s.so.1"] {
        let library =
            Command::new(Arch::Arm64.gcc().0).arg(format!("-print-file-name={name}")).read()?;
        files.copy(&format!("lib/{name}"), Path::new(&library))?;
    }
    Ok(())
}

fn add_packages(files: &mut Initramfs, arch: Arch, packages: &[Package]) -> Result<()> {
    let entry = format!("tools-{}-{}", arch.debian(), cache::digest(format!("{packages:?}")));
    let dir = cache::entry(&entry, |dir| {
        let apt = Apt::new(arch)?;
        packages.iter().try_for_each(|(package, _)| apt.unpack(package, dir))
    })?;
    let libraries = format!("lib/{}", arch.rust_target().replace("-unknown", ""));
    for name in packages.iter().flat_map(|(_, names)| names.split(' ')) {
        let to = if name.contains(".so") { "lib" } else { "usr/local/bin" };
        let places = [&*libraries, "sbin", "bin"].into_iter();
        let mut places = places.flat_map(|from| [dir.join(from), dir.join("usr").join(from)]);
        let file = places.find_map(|place| Some(place.join(name)).filter(|path| path.exists()));
        files.copy(
            &format!("{to}/{name}"),
            &file.with_context(|| format!("no package has {name}"))?,
        )?;
    }
    Ok(())
}

fn build(arch: Arch) -> Result<Vec<shell::Executable>> {
    let dir = cache::dir()?.join("lab-build");
    let source = dir.join("source");
    mirror(checkout(), &source)?;

    let target = arch.rust_target();
    let unavailable = || Unavailable(format!("no standard library for {target}"));
    let mut cargo = arch.cargo().with_context(unavailable)?;
    cargo.current_dir(&source).args(["build", "--config", "xtask/src/lab/cargo.toml"]);
    if matches!(arch, Arch::Armv7 | Arch::Riscv64) {
        // Their guests run too few tests to repay optimising our own crates.
        cargo.args(["--config", "profile.dev.package.perf-irq.opt-level=0"]);
        cargo.args(["--config", "profile.dev.package.perf-core.opt-level=0"]);
    }
    let target_dir = dir.join(arch.name());
    cargo.args(["--target", target, "--target-dir"]).arg(target_dir).args(["--bin", "perf-irq"]);
    // Leaving the tests out would change the dependencies' features, and build it all again.
    cargo.args(["--test", "guest"]).env("CARGO_INCREMENTAL", "1");
    shell::build(&mut cargo)
}

fn mirror(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    let mut stale: BTreeSet<PathBuf> = files_under(to)?.into_iter().collect();
    for file in files_under(from)? {
        let copy = to.join(file.strip_prefix(from)?);
        let content = fs::read(&file)?;
        if !stale.remove(&copy) || fs::read(&copy)? != content {
            fs::create_dir_all(copy.parent().unwrap_or(to))?;
            fs::write(&copy, content)?;
        }
    }
    Ok(stale.iter().try_for_each(fs::remove_file)?)
}
