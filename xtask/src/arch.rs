//! The architectures that we build for, and the tools for each.

use std::process::Command;

use anyhow::Result;

use crate::{rust_src, shell};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Arch {
    #[value(name = "x86_64", alias = "x86-64", alias = "amd64")]
    X86,
    #[value(name = "aarch64", alias = "arm64")]
    Arm64,
    #[value(name = "armv7", alias = "armhf")]
    Armv7,
    Riscv64,
}

impl Arch {
    pub const ALL: [Self; 4] = [Self::X86, Self::Arm64, Self::Armv7, Self::Riscv64];

    pub fn name(self) -> &'static str {
        self.rust_target().split('-').next().unwrap_or_default().trim_end_matches("gc")
    }

    pub fn debian(self) -> &'static str {
        match self {
            Self::X86 => "amd64",
            Self::Arm64 => "arm64",
            Self::Armv7 => "armhf",
            Self::Riscv64 => "riscv64",
        }
    }

    /// Where Debian's packages for it are, unless in this machine's own suite.
    pub fn suites(self) -> &'static [&'static str] {
        if self == Self::Riscv64 { &["trixie"] } else { &[] }
    }

    pub fn rust_target(self) -> &'static str {
        match self {
            Self::X86 => "x86_64-unknown-linux-gnu",
            Self::Arm64 => "aarch64-unknown-linux-gnu",
            Self::Armv7 => "armv7-unknown-linux-gnueabihf",
            Self::Riscv64 => "riscv64gc-unknown-linux-gnu",
        }
    }

    /// The C compiler, and the Debian package that has it on x86-64.
    pub fn gcc(self) -> (&'static str, &'static str) {
        match self {
            Self::X86 => ("x86_64-linux-gnu-gcc", "gcc"),
            Self::Arm64 => ("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
            Self::Armv7 => ("arm-linux-gnueabihf-gcc", "gcc-arm-linux-gnueabihf"),
            Self::Riscv64 => ("riscv64-linux-gnu-gcc", "gcc-riscv64-linux-gnu"),
        }
    }

    pub fn qemu(self) -> &'static str {
        match self {
            Self::X86 => "qemu-system-x86_64",
            Self::Arm64 => "qemu-system-aarch64",
            Self::Armv7 => "qemu-system-arm",
            Self::Riscv64 => "qemu-system-riscv64",
        }
    }

    /// The programs that a guest needs on this machine, each with its Debian package.
    pub fn guest_tools(self) -> Vec<(&'static str, &'static str)> {
        let own = match self {
            Self::X86 => [(self.qemu(), "qemu-system-x86"), ("hwclock", "util-linux-extra")],
            Self::Arm64 | Self::Armv7 => [(self.qemu(), "qemu-system-arm"), self.gcc()],
            Self::Riscv64 => [(self.qemu(), "qemu-system-misc"), self.gcc()],
        };
        let common = [("apt-get", "apt"), ("make", "make"), ("gcc", "gcc"), ("xz", "xz-utils")];
        own.into_iter().chain(common).collect()
    }

    /// `make`, set up to compile kernel code for this architecture.
    pub fn make(self) -> Command {
        let mut make = Command::new("make");
        match self {
            // Debian's headers ask for the very compiler that built their kernel.
            Self::X86 => make.arg("CC=gcc"),
            Self::Arm64 => make.args(["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"]),
            Self::Armv7 => make.args(["ARCH=arm", "CROSS_COMPILE=arm-linux-gnueabihf-"]),
            Self::Riscv64 => make.args([
                "ARCH=riscv",
                "CROSS_COMPILE=riscv64-linux-gnu-",
                "CC=riscv64-linux-gnu-gcc",
            ]),
        };
        make
    }

    /// `cargo`, which builds the standard library too if the toolchain has none for this target.
    pub fn cargo(self) -> Result<Command> {
        if rust_src::sysroot()?.join("lib/rustlib").join(self.rust_target()).exists() {
            return Ok(shell::cargo());
        }
        let mut cargo = rust_src::cargo()?;
        cargo.arg("-Zbuild-std");
        Ok(cargo)
    }
}
