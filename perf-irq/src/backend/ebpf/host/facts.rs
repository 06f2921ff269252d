//! What `doctor` shows of the running kernel.

use perf_ebpf::layout::Mechanism;
use perf_ebpf::settings::Settings;

use super::clock_source::Clock;
use super::features;
use super::kernel::{check_architecture, gives_running_times, is_realtime};
use super::offsets::{self, OffsetSource};
use crate::Error;
use crate::backend::ebpf::load::function_probe;
use crate::backend::ebpf::load::hooks;

/// What the running kernel offers to the eBPF back end, found without starting a session.
#[derive(Debug)]
#[non_exhaustive]
pub struct KernelFacts {
    /// Whether the kernel is of a kind that the programs run on, and has what they use.
    pub version: Result<(), Error>,
    /// Where the offsets that the programs need come from.
    pub offsets: Result<OffsetSource, Error>,
    /// Why those of callbacks can't be had.
    pub without_callbacks: Option<Error>,
    /// Whether BPF can read a counter's running time; an error if no program can be loaded.
    pub running_times: Result<bool, Error>,
    /// What is wrong with the clock, if anything.
    pub clock: Option<crate::Warning>,
    /// Whether this is `PREEMPT_RT`.
    pub realtime: bool,
    /// The callbacks and devices that `--by` can't tell apart on this kernel; `None` without BTF.
    pub missing_parts: Option<Vec<&'static str>>,
    /// Whether it has kprobes, which the functions of modules need.
    pub kprobes: bool,
}

impl KernelFacts {
    /// Asks the running kernel.
    pub fn gather() -> Self {
        let read = |mut settings| offsets::read(&mut settings).map(|(source, _)| source);
        let offsets = read(Settings::default());
        let without_callbacks = read(Settings { by_callback: 1, ..Settings::default() }).err();
        Self {
            version: check_architecture().and_then(|()| features::missing().map_or(Ok(()), Err)),
            offsets,
            without_callbacks,
            clock: Clock::probe().warning(),
            running_times: gives_running_times(),
            realtime: is_realtime(),
            missing_parts: offsets::without_tracepoint(&hooks::PARTS),
            kprobes: function_probe::mechanisms().contains(&Mechanism::Kprobe),
        }
    }
}
