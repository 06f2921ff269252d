//! A guest's kernel, and the test module built for it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::boot::quote;
use super::debian::{Apt, BACKPORTS};
use super::guest::{Guest, Source};
use super::{drivers, own_kernel};
use crate::arch::Arch;
use crate::cache;
use crate::shell::{Checked, checkout, files_under};

/// A cache entry that holds `image`, `modules/` and the tree `build/` to compile modules against.
pub struct Kernel {
    dir: PathBuf,
    arch: Arch,
    /// It may have moved on to a version that the test module has never seen.
    follows_mainline: bool,
}

impl Kernel {
    pub fn get(guest: &Guest) -> Result<Self> {
        let dir = match guest.source {
            Source::Debian(flavour) => debian(guest.arch, guest.arch.suites(), flavour)?,
            Source::Bullseye(flavour) => debian(guest.arch, &["bullseye"], flavour)?,
            Source::Backports(flavour) => debian(guest.arch, &BACKPORTS, flavour)?,
            Source::Own => own_kernel::kernel()?,
        };
        let follows_mainline = matches!(guest.source, Source::Backports(_));
        Ok(Self { dir, arch: guest.arch, follows_mainline })
    }

    pub fn image(&self) -> PathBuf {
        self.dir.join("image")
    }

    /// The files of these drivers and of what they depend on, in load order.
    pub fn drivers(&self, names: &[&str]) -> Result<Vec<PathBuf>> {
        drivers::in_load_order(&self.dir.join("modules"), names)
    }

    /// tests/module, compiled. `None` if this kernel is too new for it.
    pub fn test_module(&self) -> Result<Option<PathBuf>> {
        match self.build_test_module() {
            Err(error) if self.follows_mainline => {
                eprintln!("warning: going on without the test module: {error:#}");
                Ok(None)
            }
            built => built.map(Some),
        }
    }

    fn build_test_module(&self) -> Result<PathBuf> {
        let sources = files_under(&checkout().join("tests/module"))?;
        let mut inputs = fs::read(self.dir.join("build/Module.symvers"))?;
        inputs.extend(fs::read(self.dir.join("build/include/generated/utsrelease.h"))?);
        for source in &sources {
            inputs.extend(fs::read(source)?);
        }
        let built = cache::entry(&format!("module-{}", cache::digest(inputs)), |dir| {
            fs::create_dir(dir)?;
            for source in &sources {
                fs::copy(source, dir.join(source.file_name().context("a file has no name")?))?;
            }
            let mut make = self.arch.make();
            make.arg("-C").arg(self.dir.join("build")).arg(format!("M={}", dir.display()));
            // The kernel may have been built by a newer compiler than ours, with this option.
            make.arg("CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT=");
            make.args(["CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"]).read().map(drop)
        })?;
        Ok(built.join("irq_lab.ko"))
    }
}

fn debian(arch: Arch, suites: &[&str], flavour: &str) -> Result<PathBuf> {
    let words = ["linux"].into_iter().chain(suites.first().copied()).chain([flavour]);
    let name = format!("{}-{}", words.collect::<Vec<_>>().join("-"), drivers::digest());
    let home = cache::dir()?.join(&name);
    cache::entry(&name, |dir| fetch(arch, suites, flavour, dir, &home))
}

/// Fills `dir`, which will be renamed to `home`.
fn fetch(arch: Arch, suites: &[&str], flavour: &str, dir: &Path, home: &Path) -> Result<()> {
    let apt = Apt::for_suites(arch, suites)?;
    let image = apt.dependency(&format!("linux-image-{flavour}"), "linux-image-")?;
    let release = image.trim_start_matches("linux-image-");
    let headers = format!("linux-headers-{release}");

    let unpacked = dir.join("unpacked");
    let vmlinuz = if suites == BACKPORTS {
        apt.unpack(&format!("linux-binary-{release}"), &unpacked)?;
        apt.unpack(&format!("linux-modules-{release}"), &unpacked)?;
        format!("usr/lib/modules/{release}/vmlinuz")
    } else {
        apt.unpack(&image, &unpacked)?;
        format!("boot/{}-{release}", if arch == Arch::Riscv64 { "vmlinux" } else { "vmlinuz" })
    };
    fs::rename(unpacked.join(vmlinuz), dir.join("image"))?;
    drivers::keep(&unpacked, &dir.join("modules"))?;
    fs::remove_dir_all(unpacked)?;

    let common = apt.dependency(&headers, "linux-headers-")?;
    apt.unpack(&headers, dir)?;
    apt.unpack(&common, dir)?;
    // The build tools run here, whatever they build for.
    let kbuild = apt.dependency(&headers, "linux-kbuild-")?;
    let apt = if arch == Arch::X86 { apt } else { Apt::for_suites(Arch::X86, suites)? };
    apt.unpack(&kbuild, dir)?;
    if suites.contains(&"trixie") {
        use_own_libraries(&apt, &format!("usr/lib/{kbuild}"), dir, home)?;
    }

    // Debian's Makefile names the common one, and itself, by where they would be installed.
    let build = format!("usr/src/{headers}");
    let makefile = dir.join(&build).join("Makefile");
    let moved =
        fs::read_to_string(&makefile)?.replace("/usr/src", &format!("{}/usr/src", home.display()));
    fs::write(makefile, moved)?;
    Ok(std::os::unix::fs::symlink(build, dir.join("build"))?)
}

/// Runs the build tools that need a newer libc than this machine's on that of their own suite.
fn use_own_libraries(apt: &Apt, kbuild: &str, dir: &Path, home: &Path) -> Result<()> {
    for package in ["libc6", "libelf1t64"] {
        apt.unpack(package, dir)?;
    }
    let libraries = quote([home.join("usr/lib/x86_64-linux-gnu").to_string_lossy()]);
    let loader = format!("{libraries}/ld-linux-x86-64.so.2 --library-path {libraries}");
    for tool in ["scripts/mod/modpost.real-lsb-64", "tools/objtool/objtool.real-x86"] {
        let tool = dir.join(kbuild).join(tool);
        fs::copy(&tool, format!("{}.elf", tool.display()))?;
        fs::write(&tool, format!("#!/bin/sh\nexec {loader} \"$0.elf\" \"$@\"\n"))?;
    }
    Ok(())
}

/// A static busybox: the guest's shell and its tools.
pub fn busybox(arch: Arch) -> Result<PathBuf> {
    let name = format!("busybox-{}", arch.debian());
    let dir = cache::entry(&name, |dir| Apt::new(arch)?.unpack("busybox-static", dir))?;
    let places = ["bin/busybox", "usr/bin/busybox"].map(|place| dir.join(place));
    places.into_iter().find(|path| path.exists()).context("busybox-static holds no busybox")
}
