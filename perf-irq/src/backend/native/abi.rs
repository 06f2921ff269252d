//! The ABI of "[PATCH RFC v2] perf: IRQ-bound performance events" (linux-kernel, January 2014).
#![allow(unsafe_code)]

use std::io;

use perf_core::internal::sys::PERF_COUNT_SW_CPU_CLOCK;
use perf_core::{Attr, Counter, CpuSet, OpenOptions, Root};

pub(super) const SET_HARDIRQ: u32 = rustix::ioctl::opcode::read::<*const u64>(b'$', 8) as _;
pub(super) const ALL_ACTIONS: u64 = u64::MAX;

/// Some actions of one line. Bit n is its nth action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Binding {
    pub irq: i32,
    pub actions: u64,
}

/// Whether the kernel has the native ABI.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NativeAbi {
    /// The kernel answered three invalid requests as only one with the ABI does.
    Present,
    /// The kernel does not know the ioctl.
    Absent,
    /// The probe failed, or a filter such as seccomp answered. The text gives the reason.
    Unknown(String),
}

impl NativeAbi {
    /// Asks the running kernel. Opening an event with the ABI's flag is no test: mainline reads
    /// that bit as `comm_exec`, and counts everything. One errno is no test either, since seccomp
    /// or a security module may return it for every ioctl. So this makes three invalid requests,
    /// and expects a different errno for each.
    pub fn probe() -> Self {
        let mut clock = Attr::new(Attr::TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK.into());
        (clock.disabled, clock.exclude_kernel, clock.exclude_hv) = (true, true, true);
        let cpu = CpuSet::online(&Root::host()).ok().and_then(|online| online.iter().next());
        let counter = match OpenOptions::this_thread().on_cpu(cpu.unwrap_or(0)).open_attr(&clock) {
            Ok(counter) => counter,
            Err(error) => return Self::Unknown(error.to_string()),
        };
        let no_such_line = [Binding { irq: i32::MAX, actions: ALL_ACTIONS }];
        let answers = [None, Some(encode(-1, &[])), Some(encode(1, &no_such_line))]
            .map(|argument| set_hardirq(&counter, argument).err().and_then(|e| e.raw_os_error()));
        match answers.map(|errno| errno.unwrap_or(0)) {
            [libc::EFAULT, libc::EINVAL, libc::ENOENT] => Self::Present,
            [libc::ENOTTY, libc::ENOTTY, libc::ENOTTY] => Self::Absent,
            other => Self::Unknown(format!(
                "the probe got the error numbers {other:?}; seccomp or a security module may be \
                 answering for the kernel"
            )),
        }
    }
}

/// Sets the flag that makes an event count in the bound handlers alone. Only for a kernel where
/// the probe has found the ABI.
pub(super) fn set_hardirq_flag(attr: &mut Attr) {
    attr.comm_exec = true;
}

/// Binds a counter that has the flag and is not yet enabled. Each line may appear once.
pub(super) fn bind(counter: &Counter, bindings: &[Binding]) -> io::Result<()> {
    set_hardirq(counter, Some(encode(bindings.len() as i32, bindings)))
}

/// `struct { s32 nr_disp; struct { s32 irq_nr; u64 actions; } disp[]; }`
fn encode(count: i32, bindings: &[Binding]) -> Vec<u8> {
    let padded = |number: i32| {
        let mut bytes = number.to_ne_bytes().to_vec();
        bytes.resize(align_of::<u64>(), 0);
        bytes
    };
    let entry = |binding: &Binding| [padded(binding.irq), binding.actions.to_ne_bytes().into()];
    [padded(count)].into_iter().chain(bindings.iter().flat_map(entry)).flatten().collect()
}

fn set_hardirq(counter: &Counter, mut argument: Option<Vec<u8>>) -> io::Result<()> {
    // SAFETY: the argument is null, or has as many entries as it says; the kernel only reads it.
    // Mainline compares the whole request word, knows no such request, and touches nothing.
    unsafe { counter.ioctl(SET_HARDIRQ, argument.as_deref_mut()) }
}
