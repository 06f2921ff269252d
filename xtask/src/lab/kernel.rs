//! A guest's kernel, and the test module built for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::debian::Apt;
use super::guest::{Arch, Guest, Source};
use super::nmi;
use crate::cache;
use crate::shell::{Checked, checkout, files_under};

/// What sharing a directory takes, in load order. Each kernel has some of these built in.
const SHARING_MODULES: &str = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev \
    virtio_pci netfs fscache 9pnet 9pnet_virtio 9p";

/// A cache entry that holds `image`, `modules/` and the tree `build/` to compile modules against.
pub struct Kernel {
    dir: PathBuf,
    arch: Arch,
}

impl Kernel {
    pub fn get(guest: &Guest) -> Result<Self> {
        let dir = match guest.source {
            Source::Debian(flavour) => debian(guest.arch, None, flavour)?,
            Source::Bullseye(flavour) => debian(guest.arch, Some("bullseye"), flavour)?,
            Source::PseudoNmi => nmi::kernel()?,
        };
        Ok(Self { dir, arch: guest.arch })
    }

    pub fn image(&self) -> PathBuf {
        self.dir.join("image")
    }

    /// The modules to load before mounting a 9p share, in order.
    pub fn sharing_modules(&self) -> impl Iterator<Item = PathBuf> {
        let path = |name| self.dir.join(format!("modules/{name}.ko"));
        SHARING_MODULES.split(' ').map(path).filter(|module| module.exists())
    }

    /// tests/module, compiled.
    pub fn test_module(&self) -> Result<PathBuf> {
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
            make.args(["CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"]).read().map(drop)
        })?;
        Ok(built.join("irq_lab.ko"))
    }
}

fn debian(arch: Arch, suite: Option<&str>, flavour: &str) -> Result<PathBuf> {
    let name = ["linux"].into_iter().chain(suite).chain([flavour]).collect::<Vec<_>>().join("-");
    let home = cache::dir()?.join(&name);
    cache::entry(&name, |dir| fetch(arch, suite, flavour, dir, &home))
}

/// Fills `dir`, which will be renamed to `home`.
fn fetch(arch: Arch, suite: Option<&str>, flavour: &str, dir: &Path, home: &Path) -> Result<()> {
    let apt = Apt::for_suite(arch, suite)?;
    let image = apt.dependency(&format!("linux-image-{flavour}"), "linux-image-")?;
    let release = image.trim_start_matches("linux-image-");
    let headers = format!("linux-headers-{release}");

    let unpacked = dir.join("unpacked");
    apt.unpack(&image, &unpacked)?;
    fs::rename(unpacked.join(format!("boot/vmlinuz-{release}")), dir.join("image"))?;
    keep_sharing_modules(&unpacked, &dir.join("modules"))?;
    fs::remove_dir_all(unpacked)?;

    let common = apt.dependency(&headers, "linux-headers-")?;
    apt.unpack(&headers, dir)?;
    apt.unpack(&common, dir)?;
    // The build tools run here, whatever they build for.
    let kbuild = apt.dependency(&headers, "linux-kbuild-")?;
    if arch == Arch::X86 { apt } else { Apt::for_suite(Arch::X86, suite)? }.unpack(&kbuild, dir)?;

    // Debian's Makefile includes the common one from where it would be installed.
    let build = format!("usr/src/{headers}");
    let makefile = dir.join(&build).join("Makefile");
    let moved =
        fs::read_to_string(&makefile)?.replace(" /usr/", &format!(" {}/usr/", home.display()));
    fs::write(makefile, moved)?;
    Ok(std::os::unix::fs::symlink(build, dir.join("build"))?)
}

fn keep_sharing_modules(unpacked: &Path, modules: &Path) -> Result<()> {
    fs::create_dir(modules)?;
    for file in files_under(unpacked)? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let Some((module, compression)) = name.split_once(".ko") else { continue };
        if SHARING_MODULES.split(' ').any(|wanted| wanted == module) {
            let kept = modules.join(&*name);
            fs::rename(&file, &kept)?;
            if compression == ".xz" {
                Command::new("xz").arg("--decompress").arg(kept).run()?;
            }
        }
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
