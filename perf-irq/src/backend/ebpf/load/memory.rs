//! What a run takes beside its tables, of the memory that the machine or our cgroup has to spare.
//!
//! The kernel can't swap or reclaim a map. It kills some process to make room for one.

use perf_core::internal::Spare;

use crate::Setting::ProcBackend;
use crate::backend::Request;
use crate::backend::ebpf::host::btf;
use crate::{Error, ErrorKind, message};

/// For the object, the verifier, the programs, our threads and the snapshots.
pub(super) const WORKING_BYTES: u64 = 6 << 20;
/// For the names of the kernel's functions.
pub(super) const SYMBOL_BYTES: u64 = 8 << 20;
/// For finding the kernel's offsets where it has no BTF.
const FINDING_BYTES: u64 = 10 << 20;

/// What aya takes to parse the kernel's BTF, which it does whenever there is one.
pub(super) fn parsing_bytes() -> u64 {
    std::fs::metadata(btf::PATH).map_or(0, |file| file.len() * 7 / 2)
}

/// Refuses a run that could not even get as far as its tables.
pub(crate) fn check_start(request: &Request) -> Result<(), Error> {
    // Choosing functions takes a list of them all.
    let symbols = if request.inside.is_empty() { 0 } else { 2 * SYMBOL_BYTES };
    let fix = message!("free some memory; {ProcBackend} counts calls in next to none");
    let bytes = WORKING_BYTES + parsing_bytes().max(FINDING_BYTES) + symbols;
    Spare::now().check(ErrorKind::Machine, bytes, "the probes, as they are loaded,", fix)
}
