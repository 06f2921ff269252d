//! Asks the kernel what BPF can do there. Vendors backport, so the version number says little.

use aya::maps::{Array, MapData, MapType};
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported, is_map_supported, is_program_supported};
use aya_obj::generated::BPF_F_MMAPABLE;

use crate::Setting::ProcBackend;
use crate::backend::ebpf::load::sys::errno;
use crate::{Error, message};

/// A feature that every run needs, its first mainline release, and a probe for it. The answer
/// is `None` if the kernel won't tell us.
type Feature = (&'static str, &'static str, fn() -> Option<bool>);

const NEEDED: [Feature; 5] = [
    ("raw tracepoint programs (CONFIG_BPF_EVENTS)", "4.17", || {
        is_program_supported(ProgramType::RawTracePoint).ok()
    }),
    ("arrays that can be mapped", "5.5", maps_arrays),
    ("bpf_probe_read_kernel", "5.5", || has_helper(BpfHelper::BPF_FUNC_probe_read_kernel)),
    ("bpf_perf_event_read in tracing programs", "5.7", || {
        has_helper(BpfHelper::BPF_FUNC_perf_event_read)
    }),
    // The programs' log refers to one even when it is off.
    ("ring buffer maps", "5.8", || is_map_supported(MapType::RingBuf).ok()),
];

/// An error that names what this kernel lacks, if it lacks anything that we may ask about.
pub(crate) fn missing() -> Option<Error> {
    describe(NEEDED.iter().filter(|(.., is_there)| is_there() == Some(false)))
}

fn describe<'a>(missing: impl Iterator<Item = &'a Feature>) -> Option<Error> {
    let missing: Vec<_> =
        missing.map(|(what, since, _)| format!("{what} (Linux {since})")).collect();
    let fix = if is_locked_down() {
        "lockdown=confidentiality forbids reading kernel memory: boot with lockdown=integrity"
            .into()
    } else {
        message!(
            "boot Linux 5.10 or later, or a kernel with these backported; {ProcBackend} counts calls on any kernel"
        )
    };
    (!missing.is_empty())
        .then(|| Error::machine(message!("this kernel's BPF lacks {}; {fix}", missing.join(", "))))
}

fn is_locked_down() -> bool {
    std::fs::read_to_string("/sys/kernel/security/lockdown")
        .is_ok_and(|modes| modes.contains("[confidentiality]"))
}

fn has_helper(helper: BpfHelper) -> Option<bool> {
    is_helper_supported(ProgramType::RawTracePoint, helper).ok()
}

fn maps_arrays() -> Option<bool> {
    match Array::<MapData, u64>::create(1, BPF_F_MMAPABLE) {
        Ok(_) => Some(true),
        Err(error) => (errno(&error) == Some(libc::EINVAL)).then_some(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_missing_is_named_with_the_fix() {
        let message = describe(NEEDED[1..3].iter()).unwrap().to_string();
        assert!(message.contains(
            "lacks arrays that can be mapped (Linux 5.5), bpf_probe_read_kernel (Linux 5.5)"
        ));
        assert!(describe([].iter()).is_none());
    }
}
