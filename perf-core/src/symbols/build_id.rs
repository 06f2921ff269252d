//! Build ids, and the places that are indexed by them.

use std::path::PathBuf;

use crate::sampling::Cursor;

pub fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// perf pads short ids to 20 bytes with zeros, and cuts longer ones.
pub(super) fn same(a: &[u8], b: &[u8]) -> bool {
    (0..20).all(|index| a.get(index).unwrap_or(&0) == b.get(index).unwrap_or(&0))
}

pub fn kernel_build_id() -> Option<Vec<u8>> {
    in_notes(&std::fs::read("/sys/kernel/notes").ok()?)
}

pub fn module_build_id(name: &str) -> Option<Vec<u8>> {
    in_notes(&std::fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id")).ok()?)
}

fn in_notes(notes: &[u8]) -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: u32 = 3;
    let mut c = Cursor(notes);
    loop {
        let (name_len, len, kind) = (c.u32().ok()?, c.u32().ok()?, c.u32().ok()?);
        let mut padded = |len: u32| c.take(u64::from(len).next_multiple_of(4)).ok();
        let (name, value) = (padded(name_len)?, padded(len)?);
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return Some(value[..len as usize].to_vec());
        }
    }
}

/// `file` in the cache that `perf record` fills.
pub(super) fn in_perf_cache(id: &[u8], file: &str) -> Option<PathBuf> {
    let (first, rest) = id.split_at_checked(1)?;
    let cache = PathBuf::from(std::env::var_os("HOME")?).join(".debug/.build-id");
    Some(cache.join(hex(first)).join(hex(rest)).join(file))
}

/// Where distributions install the debug information for this id.
pub(super) fn debug_file(id: &[u8]) -> Option<String> {
    let (first, rest) = id.split_at_checked(1)?;
    Some(format!("/usr/lib/debug/.build-id/{}/{}.debug", hex(first), hex(rest)))
}
