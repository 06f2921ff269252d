//! The kernel's architecture, which need not be ours: a 32-bit program runs on a 64-bit kernel.

use std::sync::LazyLock;

/// A kernel's architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// 32-bit x86.
    X86,
    /// 64-bit x86.
    X86_64,
    /// 32-bit Arm.
    Arm,
    /// 64-bit Arm.
    Arm64,
    /// 64-bit RISC-V.
    Riscv64,
    /// One that we know nothing about.
    Other,
}

impl Arch {
    /// The running kernel's.
    pub fn of_kernel() -> Self {
        // Under `linux32` uname names a 32-bit machine. This file, of Linux 6.1, never does.
        static KERNEL: LazyLock<Arch> = LazyLock::new(|| {
            let uname = |_| rustix::system::uname().machine().to_string_lossy().into_owned();
            let name = std::fs::read_to_string("/proc/sys/kernel/arch").unwrap_or_else(uname);
            match Arch::named(name.trim()) {
                Arch::X86 if size_of::<usize>() == 8 => Arch::X86_64,
                arch => arch,
            }
        });
        *KERNEL
    }

    /// Takes what `uname -m` prints, as perf.data has it.
    pub fn named(machine: &str) -> Self {
        match machine {
            "x86_64" => Self::X86_64,
            "i386" | "i486" | "i586" | "i686" => Self::X86,
            // A 32-bit kernel calls even an Armv8 CPU `armv7l`.
            "aarch64" | "aarch64_be" | "arm64" | "armv8l" | "armv8b" => Self::Arm64,
            "riscv64" => Self::Riscv64,
            _ if machine.starts_with("arm") => Self::Arm,
            _ => Self::Other,
        }
    }

    /// Whether it is x86 of either width.
    pub fn is_x86(self) -> bool {
        matches!(self, Self::X86 | Self::X86_64)
    }

    /// The bytes in its pointers and its `long`. An unknown one is taken to be as wide as we are.
    pub fn pointer_size(self) -> usize {
        match self {
            Self::X86 | Self::Arm => 4,
            Self::X86_64 | Self::Arm64 | Self::Riscv64 => 8,
            Self::Other => size_of::<usize>(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_known_by_any_name_that_uname_gives_it() {
        let sizes = ["armv6l", "armv7l", "i686", "armv8l", "aarch64", "x86_64", "riscv64"]
            .map(|machine| Arch::named(machine).pointer_size());
        assert_eq!(sizes, [4, 4, 4, 8, 8, 8, 8]);
        assert_eq!(Arch::named("armv8l"), Arch::Arm64);
        assert!(Arch::of_kernel().pointer_size() >= size_of::<usize>());
    }
}
