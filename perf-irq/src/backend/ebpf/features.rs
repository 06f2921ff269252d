//! Asks the kernel what BPF can do there. Vendors backport, so the version number says little.

use std::io;

use aya_obj::generated::{BPF_CALL, BPF_JMP, bpf_func_id, bpf_insn, bpf_map_type, bpf_prog_type};

use super::{object, sys};
use crate::Error;

const BPF_EXIT: u32 = 0x90;
const BPF_F_MMAPABLE: u32 = 1 << 10;

/// Something that every run needs, the first mainline release with it, and how to try it.
type Feature = (&'static str, &'static str, fn() -> io::Result<bool>);

const NEEDED: [Feature; 6] = [
    ("raw tracepoint programs (CONFIG_BPF_EVENTS)", "4.17", || {
        loads(&[MOVE_ZERO, (BPF_JMP | BPF_EXIT, 0, 0)])
    }),
    // r0 = 0; do { r0 += 1 } while (r0 < 2); exit
    ("bounded loops", "5.3", || {
        loads(&[MOVE_ZERO, (0x07, 0, 1), (0xa5, -2, 2), (BPF_JMP | BPF_EXIT, 0, 0)])
    }),
    ("arrays that can be mapped", "5.5", || {
        creates(bpf_map_type::BPF_MAP_TYPE_ARRAY, [4, 8, 1, BPF_F_MMAPABLE])
    }),
    ("bpf_probe_read_kernel", "5.5", || has_helper(bpf_func_id::BPF_FUNC_probe_read_kernel)),
    ("bpf_perf_event_read in tracing programs", "5.7", || {
        has_helper(bpf_func_id::BPF_FUNC_perf_event_read)
    }),
    // The programs' log refers to one even when it is off.
    ("ring buffer maps", "5.8", || {
        creates(bpf_map_type::BPF_MAP_TYPE_RINGBUF, [0, 0, rustix::param::page_size() as u32, 0])
    }),
];
const MOVE_ZERO: (u32, i16, i32) = (0xb7, 0, 0);

/// An error that names what this kernel lacks, if it lacks anything that we may ask about.
pub(super) fn missing() -> Option<Error> {
    describe(NEEDED.iter().filter(|(.., is_there)| is_there().is_ok_and(|is_there| !is_there)))
}

fn describe<'a>(missing: impl Iterator<Item = &'a Feature>) -> Option<Error> {
    let missing: Vec<_> =
        missing.map(|(what, since, _)| format!("{what} (Linux {since})")).collect();
    let fix = match super::kernel::is_locked_down() {
        true => {
            "lockdown=confidentiality forbids reading kernel memory: boot with lockdown=integrity"
        }
        false => {
            "boot Linux 5.10 or later, or a kernel with these backported; `Backend::Proc` counts calls on any kernel"
        }
    };
    (!missing.is_empty())
        .then(|| Error::machine(format!("this kernel's BPF lacks {}; {fix}", missing.join(", "))))
}

/// Whether programs can call `bpf_perf_event_read_value`. BTF lists it even where they can't.
pub(super) fn gives_running_times() -> Result<bool, Error> {
    has_helper(bpf_func_id::BPF_FUNC_perf_event_read_value)
        .map_err(|error| object::refused("load a BPF program", error))
}

/// The call has no valid arguments. Only a verifier that knows the helper gets as far as those.
fn has_helper(helper: bpf_func_id) -> io::Result<bool> {
    match loads(&[(BPF_JMP | BPF_CALL, 0, helper as i32), (BPF_JMP | BPF_EXIT, 0, 0)]) {
        Err(error) if error.raw_os_error() == Some(libc::EACCES) => Ok(true),
        result => result,
    }
}

/// Takes the code, offset and immediate of each instruction. All work on register 0.
fn loads(code: &[(u32, i16, i32)]) -> io::Result<bool> {
    let instruction = |&(code, off, imm): &(u32, i16, i32)| bpf_insn {
        code: code as u8,
        _bitfield_align_1: [],
        _bitfield_1: bpf_insn::new_bitfield_1(0, 0),
        off,
        imm,
    };
    let code: Vec<_> = code.iter().map(instruction).collect();
    is_known(sys::load_program(
        "probe",
        bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT,
        &code,
        c"Dual MIT/GPL",
        &mut [],
    ))
}

fn creates(kind: bpf_map_type, shape: [u32; 4]) -> io::Result<bool> {
    is_known(sys::create_map("probe", kind as u32, shape))
}

/// The kernel answers `EINVAL` to what it does not know.
fn is_known<T>(result: io::Result<T>) -> io::Result<bool> {
    match result {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(false),
        result => result.map(|_| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_missing_is_named_with_the_fix() {
        let message = describe(NEEDED[1..3].iter()).unwrap().to_string();
        assert!(
            message
                .contains("lacks bounded loops (Linux 5.3), arrays that can be mapped (Linux 5.5)")
        );
        assert!(describe([].iter()).is_none());
    }
}
