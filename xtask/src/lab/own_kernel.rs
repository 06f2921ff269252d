//! Builds an arm64 kernel with what Debian's lack: pseudo-NMIs, so that samples can land inside
//! hardirq handlers, and the native ABI. A boot parameter switches each on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::available_parallelism;

use anyhow::{Result, ensure};

use super::debian::Apt;
use super::need_tools;
use crate::arch::Arch;
use crate::cache;
use crate::shell::Checked;

const CONFIG: &str = include_str!("own_kernel.config");
const PATCH: &str = include_str!("../../../tests/module/native-abi.patch");
const SOURCE: &str = "linux-source-6.12";

/// A cache entry laid out as [`Kernel`](super::kernel::Kernel) expects.
pub fn kernel() -> Result<PathBuf> {
    cache::entry(&format!("linux-own-{}", cache::digest([CONFIG, PATCH].concat())), |dir| {
        need_tools(&["flex", "bison", "bc", "pahole", "patch"].map(|tool| (tool, tool)))?;
        let (unpacked, tree) = (dir.join("unpacked"), dir.join("build"));
        Apt::new(Arch::X86)?.unpack(SOURCE, &unpacked)?;
        fs::create_dir(&tree)?;
        let tarball = unpacked.join(format!("usr/src/{SOURCE}.tar.xz"));
        let mut tar = Command::new("tar");
        tar.arg("-xf").arg(tarball).arg("--strip-components=1").current_dir(&tree).run()?;
        fs::remove_dir_all(unpacked)?;

        fs::write(tree.join("lab.patch"), PATCH)?;
        Command::new("patch").args(["-s", "-p1", "-i", "lab.patch"]).current_dir(&tree).run()?;
        eprintln!("building the lab's own kernel, once: about 15 minutes of CPU time");
        configure(&tree)?;
        let jobs = format!("-j{}", available_parallelism()?);
        Arch::Arm64.make().args(["-s", &jobs, "Image", "modules"]).current_dir(&tree).run()?;
        fs::rename(tree.join("arch/arm64/boot/Image"), dir.join("image"))?;

        // Building a module takes none of these.
        for large in ["Documentation", "drivers", "fs", "kernel", "mm", "net", "sound"] {
            fs::remove_dir_all(tree.join(large))?;
        }
        Ok(())
    })
}

fn configure(tree: &Path) -> Result<()> {
    fs::write(tree.join("lab.config"), CONFIG)?;
    let mut make = Arch::Arm64.make();
    make.args(["KCONFIG_ALLCONFIG=lab.config", "allnoconfig"]).current_dir(tree).read()?;
    // Kconfig drops an option whose dependencies are unmet without a word.
    let result = fs::read_to_string(tree.join(".config"))?;
    let wanted = CONFIG.lines().filter(|line| line.starts_with("CONFIG_"));
    let dropped: Vec<_> = wanted.filter(|line| !result.lines().any(|set| set == *line)).collect();
    ensure!(dropped.is_empty(), "the kernel's configuration lost {}", dropped.join(" "));
    Ok(())
}
