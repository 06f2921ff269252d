//! The guests, and the machines that QEMU emulates for them.

use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
pub enum Arch {
    X86,
    Arm64,
}

impl Arch {
    pub fn debian(self) -> &'static str {
        match self {
            Self::X86 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn rust_target(self) -> &'static str {
        match self {
            Self::X86 => "x86_64-unknown-linux-gnu",
            Self::Arm64 => "aarch64-unknown-linux-gnu",
        }
    }

    /// The programs that a guest needs on this machine, each with its Debian package.
    pub fn tools(self) -> Vec<(&'static str, &'static str)> {
        let own = match self {
            Self::X86 => [(self.qemu(), "qemu-system-x86"), ("hwclock", "util-linux-extra")],
            Self::Arm64 => [(self.qemu(), "qemu-system-arm"), (CROSS_GCC, "gcc-aarch64-linux-gnu")],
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
        };
        make
    }

    fn qemu(self) -> &'static str {
        match self {
            Self::X86 => "qemu-system-x86_64",
            Self::Arm64 => "qemu-system-aarch64",
        }
    }
}

pub const CROSS_GCC: &str = "aarch64-linux-gnu-gcc";

/// Where a guest's kernel comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// The metapackages `linux-image-FLAVOUR` and `linux-headers-FLAVOUR`.
    Debian(&'static str),
    /// The same metapackages in Debian 11.
    Bullseye(&'static str),
    /// A build of our own, with pseudo-NMIs.
    PseudoNmi,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Guest {
    pub name: &'static str,
    pub arch: Arch,
    pub source: Source,
    parameters: &'static str,
}

/// The guests that `cargo xtask test` boots.
pub const STOCK: [Guest; 6] = [
    Guest::debian("x86-6.1", Arch::X86, "amd64"),
    Guest::debian("x86-6.12", Arch::X86, "6.12-amd64"),
    Guest::debian("x86-6.12-rt", Arch::X86, "6.12-rt-amd64"),
    Guest { parameters: "threadirqs", ..Guest::debian("x86-6.1-threadirqs", Arch::X86, "amd64") },
    Guest::debian("arm64-6.1", Arch::Arm64, "arm64"),
    Guest::debian("arm64-6.12", Arch::Arm64, "6.12-arm64"),
];

/// The oldest kernel that perf-irq supports. It is not among the others since its suite may move.
const FLOOR: Guest =
    Guest { name: "x86-5.10", arch: Arch::X86, source: Source::Bullseye("amd64"), parameters: "" };

pub const NMI: Guest = Guest {
    name: "arm64-nmi",
    arch: Arch::Arm64,
    source: Source::PseudoNmi,
    parameters: "irqchip.gicv3_pseudo_nmi=1",
};

impl Guest {
    const fn debian(name: &'static str, arch: Arch, flavour: &'static str) -> Self {
        Self { name, arch, source: Source::Debian(flavour), parameters: "" }
    }

    pub fn parse(name: &str) -> Result<Self, String> {
        let all = || STOCK.into_iter().chain([FLOOR, NMI]);
        let names = || all().map(|guest| guest.name).collect::<Vec<_>>().join(", ");
        all().find(|guest| guest.name == name).ok_or_else(|| format!("the guests are {}", names()))
    }

    /// QEMU, with all but the kernel and the initramfs chosen.
    pub fn qemu(&self) -> Command {
        let (machine, parameters) = match self.arch {
            // Without an HPET, one RTC update is exactly one interrupt. Three CPUs of a possible
            // four leave gaps to get wrong. The timer checks fail when the host is busy.
            Arch::X86 => (
                "-M pc,hpet=off -cpu max,la57=off -smp 3,maxcpus=4",
                "console=ttyS0 no_timer_check tsc=reliable mitigations=off",
            ),
            // With icount the PMU is exact, as long as there is one CPU to count.
            Arch::Arm64 => (
                "-M virt,gic-version=3 -cpu cortex-a57 -icount shift=0,sleep=off -smp 1",
                "console=ttyAMA0",
            ),
        };
        let mut qemu = Command::new(self.arch.qemu());
        // With a thread for each CPU, QEMU now and then runs a stale breakpoint in code that the
        // kernel has just patched, as it does for every tracepoint, and the guest dies.
        qemu.args(["-accel", "tcg,thread=single"])
            .args(machine.split(' '))
            .args("-m 1G -nodefaults -nic none -display none -no-reboot".split(' '))
            .args("-serial stdio -device edu,addr=2 -device edu,addr=3".split(' '))
            .arg("-append")
            .arg(format!(
                "{parameters} {} quiet cryptomgr.notests oops=panic panic=-1 perf_irq_lab={}",
                self.parameters, self.name
            ));
        qemu
    }
}
