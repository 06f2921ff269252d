//! The guests, and the machines that QEMU emulates for them.

use std::fs;
use std::process::Command;

use crate::arch::Arch;

/// Where a guest's kernel comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// The metapackages `linux-image-FLAVOUR` and `linux-headers-FLAVOUR`.
    Debian(&'static str),
    /// The same metapackages in Debian 11.
    Bullseye(&'static str),
    /// The same metapackages in the backports to Debian 13, which follow the newest kernel.
    Backports(&'static str),
    /// A build of our own, with pseudo-NMIs and the native ABI.
    Own,
}

/// The tests read what a guest is from the words of its name: see tests/guest/machine.rs.
#[derive(Clone, Copy, PartialEq)]
pub struct Guest {
    pub name: &'static str,
    /// That of its kernel.
    pub arch: Arch,
    /// That of its programs.
    pub user: Arch,
    pub source: Source,
    parameters: &'static str,
    /// Each CPU has a host thread of its own.
    pub parallel: bool,
    /// It has an NVMe drive and a virtio disk, and their drivers in /lab/disks, not loaded.
    pub disks: bool,
    /// It leaves out the tests that the guests in this comma list run.
    pub covered_by: Option<&'static str>,
}

/// The guests that `cargo xtask test` boots. The first two run beside the host's tests, since their
/// clocks count instructions and so ignore the load. Then come the slowest, so that all end together.
pub const STOCK: [Guest; 10] = [
    Guest::arm64("arm64-6.12", Source::Debian("6.12-arm64")).beyond("x86-6.12"),
    Guest::arm64("arm64-6.1-nobtf", Source::Debian("arm64")).beyond("x86-6.12,arm64-6.12"),
    Guest::x86("x86-6.12", Source::Debian("6.12-amd64")).with_disks(),
    Guest::x86("x86-5.10-rt-parallel", Source::Bullseye("rt-amd64")).in_parallel(),
    Guest::x86("x86-5.10-rt", Source::Bullseye("rt-amd64")).with_disks(),
    Guest::x86("x86-6.1-nobtf", Source::Debian("amd64")).beyond("x86-6.12"),
    ARMHF.beyond("x86-6.12"),
    Guest::x86("x86-6.12-nohz", Source::Debian("6.12-amd64")).with("nohz_full=2 isolcpus=2"),
    Guest::x86("x86-6.12-poll", Source::Debian("6.12-amd64")).with("idle=poll"),
    Guest::x86("x86-6.1-poll", Source::Debian("amd64")).with("idle=poll"),
];

/// A small board: no BTF, no JIT, 128 MB, and nothing but busybox beside our static programs.
pub const ARMHF: Guest = Guest::new("armhf-6.1", Arch::Armv7, Source::Debian("armmp"));

/// The guests that `cargo xtask soak` boots.
pub const SOAK: [Guest; 11] = [
    Guest::new("riscv64-6.12", Arch::Riscv64, Source::Debian("riscv64")),
    Guest::arm64("arm64-6.1-compat", Source::Debian("arm64")).running(Arch::Armv7),
    Guest::x86("x86-6.12-rt", Source::Debian("6.12-rt-amd64")),
    Guest::x86("x86-6.1-threadirqs", Source::Debian("amd64")).with("threadirqs"),
    Guest::x86("x86-7.3-rt-parallel", Source::Backports("rt-amd64")).in_parallel(),
    Guest::x86("x86-5.10", Source::Bullseye("amd64")),
    Guest::x86("x86-7.3-rt", Source::Backports("rt-amd64")),
    Guest::x86("x86-7.3", Source::Backports("amd64")),
    Guest::x86("x86-6.1", Source::Debian("amd64")),
    Guest::x86("x86-5.10-rt-nobtf", Source::Bullseye("rt-amd64")),
    Guest::arm64("arm64-6.1", Source::Debian("arm64")),
];

pub const NMI: Guest = Guest::arm64("arm64-nmi", Source::Own).with("irqchip.gicv3_pseudo_nmi=1");
pub const NATIVE: Guest = Guest::arm64("arm64-native", Source::Own).with("perf_hardirq=1");

impl Guest {
    const fn new(name: &'static str, arch: Arch, source: Source) -> Self {
        let (user, covered_by) = (arch, None);
        Self { name, arch, user, source, parameters: "", parallel: false, disks: false, covered_by }
    }

    const fn x86(name: &'static str, source: Source) -> Self {
        Self::new(name, Arch::X86, source)
    }

    const fn arm64(name: &'static str, source: Source) -> Self {
        Self::new(name, Arch::Arm64, source)
    }

    const fn running(self, user: Arch) -> Self {
        Self { user, ..self }
    }

    const fn with(self, parameters: &'static str) -> Self {
        Self { parameters, ..self }
    }

    const fn in_parallel(self) -> Self {
        Self { parallel: true, ..self }
    }

    const fn with_disks(self) -> Self {
        Self { disks: true, ..self }
    }

    const fn beyond(self, other: &'static str) -> Self {
        Self { covered_by: Some(other), ..self }
    }

    /// The guest with all of its tests.
    pub fn in_full(self) -> Self {
        Self { covered_by: None, ..self }
    }

    pub fn parse(name: &str) -> Result<Self, String> {
        let all = || STOCK.into_iter().chain(SOAK).chain([NMI, NATIVE]);
        let names = || all().map(|guest| guest.name).collect::<Vec<_>>().join(", ");
        let guest = all().find(|guest| guest.name == name);
        guest.map(Self::in_full).ok_or_else(|| format!("the guests are {}", names()))
    }

    /// QEMU, with all but the kernel and the initramfs chosen.
    pub fn qemu(&self) -> Command {
        let (machine, parameters) = match self.arch {
            // Without an HPET, one RTC update is exactly one interrupt. Three CPUs of a possible
            // four leave gaps to get wrong. The timer checks fail when the host is busy.
            // With ERMS the guest copies and clears memory by `rep movsb` and `rep stosb`, which
            // QEMU runs a byte at a time.
            Arch::X86 => (
                "-M pc,hpet=off -cpu max,la57=off,erms=off,fsrm=off -smp 3,maxcpus=4 -m 1G",
                "console=ttyS0 no_timer_check tsc=reliable mitigations=off init_on_alloc=0",
            ),
            // With icount the PMU is exact, as long as there is one CPU to count.
            Arch::Arm64 => (
                "-M virt,gic-version=3 -cpu cortex-a57 -icount shift=0,sleep=off -smp 1 -m 1G",
                "console=ttyAMA0",
            ),
            // This kernel can't address devices above 4 GiB. It would keep 16 MB for DMA, and it
            // would let the initramfs fill only half of the rest.
            Arch::Armv7 => (
                "-M virt,highmem=off -cpu max -icount shift=0,sleep=off -smp 1 -m 128M",
                "console=ttyAMA0 cma=0 rootfstype=ramfs",
            ),
            Arch::Riscv64 => ("-M virt -icount shift=0,sleep=off -smp 1 -m 512M", "console=ttyS0"),
        };
        let mut parameters = parameters.to_owned();
        // On a busy host, the kernel's own calibration can make its clock run several times too fast.
        if let Some(khz) = host_tsc_khz().filter(|_| self.arch == Arch::X86) {
            parameters += &format!(" tsc_early_khz={khz}");
        }
        let mut qemu = Command::new(self.arch.qemu());
        // With a thread for each CPU, QEMU now and then runs a stale breakpoint in code that the
        // kernel has just patched, as it does for every tracepoint, and the guest dies.
        qemu.args(["-accel", if self.parallel { "tcg,thread=multi" } else { "tcg,thread=single" }])
            .args(machine.split(' '))
            .args("-nodefaults -nic none -display none -no-reboot".split(' '))
            .args("-serial stdio -device edu,addr=2 -device edu,addr=3".split(' '))
            // With `norandmaps`, QEMU need not translate perf-irq's code again at each start.
            .arg("-append")
            .arg(format!(
                "{parameters} {} quiet norandmaps cryptomgr.notests oops=panic panic=-1 perf_irq_lab={}",
                self.parameters, self.name
            ));
        let disks = ["nvme,addr=5,serial=lab", "virtio-blk-pci,addr=6"];
        for (index, disk) in disks.iter().enumerate().filter(|_| self.disks) {
            qemu.arg("-blockdev").arg(format!("null-co,node-name=disk{index},read-zeroes=on"));
            qemu.arg("-device").arg(format!("{disk},drive=disk{index}"));
        }
        qemu
    }
}

/// An emulated x86 CPU reads the host's TSC. Linux on x86 gives twice its MHz as BogoMIPS.
fn host_tsc_khz() -> Option<u64> {
    let cpus = fs::read_to_string("/proc/cpuinfo").ok()?;
    let (_, bogomips) = cpus.lines().find(|line| line.starts_with("bogomips"))?.split_once(':')?;
    Some((bogomips.trim().parse::<f64>().ok()? * 500.0) as u64)
}
