//! Tries what `cargo xtask dist` made in guests that have nothing else of ours.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::boot::Boot;
use super::debian::Apt;
use super::guest::{ARMHF, Guest};
use super::initramfs::Initramfs;
use super::kernel::Kernel;
use super::{need_host, programs};
use crate::arch::Arch;
use crate::cache;
use crate::shell::Checked;

/// What dpkg needs to run, and a package's scripts may count on.
const ESSENTIAL: [&str; 6] = ["dpkg", "dash", "coreutils", "diffutils", "libc-bin", "perl-base"];

/// Installs the package with Debian's dpkg, runs perf-irq, and removes it.
pub fn check_package(arch: Arch, deb: &Path) -> Result<()> {
    let name = match arch {
        Arch::X86 => "x86-6.12",
        Arch::Arm64 => "arm64-6.1",
        // The armhf guest has no room for Debian.
        Arch::Armv7 => "arm64-6.1-compat",
        Arch::Riscv64 => "riscv64-6.12",
    };
    let mut files = programs::bare(arch)?;
    files.copy("debian.tar", &debian(arch)?)?;
    files.copy("perf-irq.deb", deb)?;
    let guest = Guest::parse(name).map_err(anyhow::Error::msg)?;
    run(&guest, files, include_str!("package.sh"))
}

/// Runs an armv7 binary beside busybox alone, in 128 MB.
pub fn check_on_a_board(binary: &Path) -> Result<()> {
    let mut files = programs::bare(Arch::Armv7)?;
    files.copy("usr/local/bin/perf-irq", binary)?;
    let script = r#"
        counts_a_handler perf-irq
        lab set 0 slow_at=107 slow_us=5000
        perf-irq diagnose --format json -o /tmp/found -- lab fire 0 200 || [ $? = 3 ]
        grep -q slow_handler /tmp/found"#;
    run(&ARMHF, files, script)
}

fn run(guest: &Guest, mut user_space: Initramfs, script: &str) -> Result<()> {
    // /proc has no count of the calls that an action handled, so this takes the BPF programs.
    const START: &str = r#"
        set -eux
        insmod /lab/irq_lab.ko
        lab add 0 pci0 work=2000 name=known
        counts_a_handler() {
            "$@" stat --hardirq=known --format json -- sh -c 'echo fire 0 100 >/proc/irq_lab' >/tmp/stat
            grep -E '"calls": ?100,' /tmp/stat >/dev/null && grep -E '"handled": ?100,' /tmp/stat >/dev/null ||
                { cat /tmp/stat; return 1; }
        }"#;
    need_host(guest.arch)?;
    user_space.add("usr/local/bin/lab", include_bytes!("lab.sh"));
    let kernel = &Kernel::get(guest)?;
    let (module, script) = (kernel.test_module()?, format!("{START}\n{script}"));
    let (module, timeout) = (module.as_deref(), Duration::from_secs(600));
    let status = Boot { guest, kernel, module, user_space, script, share: None, timeout }
        .run(|line| println!("[{}] {line}", guest.name))?;
    ensure!(status == 0, "the last command above failed on {}", guest.name);
    Ok(())
}

/// A tar file of the least Debian that installs packages.
fn debian(arch: Arch) -> Result<PathBuf> {
    let name = format!("debian-{}-{}", arch.debian(), cache::digest(ESSENTIAL.join(" ")));
    let dir = cache::entry(&name, |dir| {
        let (apt, root) = (Apt::new(arch)?, dir.join("root"));
        // Its one dependency would bring all of Perl.
        apt.unpack("init-system-helpers", &root)?;
        apt.unpack_with_dependencies(&ESSENTIAL, &root)?;
        let mut tar = Command::new("tar");
        tar.args(["--owner=0", "--group=0", "-cf", "../root.tar", "."]).current_dir(&root).run()?;
        Ok(std::fs::remove_dir_all(root)?)
    })?;
    Ok(dir.join("root.tar"))
}
