//! The few system calls that aya has no way to make. docs/architecture.md lists them.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::{self, File};
use std::ops::Deref;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

use aya_obj::generated::{bpf_attr, bpf_cmd, bpf_link_info, bpf_map_type, bpf_prog_info};
use memmap2::MmapOptions;

/// # Safety
///
/// The pointers in the attributes must be valid for what `command` does with them.
unsafe fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<i32> {
    // SAFETY: the union is plain numbers.
    let mut attr: bpf_attr = unsafe { mem::zeroed() };
    fill(&mut attr);
    // SAFETY: the size is that of `attr`, and the caller vouches for its pointers.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut attr, size_of_val(&attr)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// An array of perf events of any length. aya cuts such an array to one entry for each CPU.
pub(crate) fn create_event_array(entries: u32) -> io::Result<OwnedFd> {
    // SAFETY: the attributes hold no pointer, and the command returns a new descriptor.
    unsafe {
        let fd = bpf(bpf_cmd::BPF_MAP_CREATE, |attr| {
            let map = &mut attr.__bindgen_anon_1;
            map.map_type = bpf_map_type::BPF_MAP_TYPE_PERF_EVENT_ARRAY as u32;
            (map.key_size, map.value_size, map.max_entries) = (4, 4, entries);
        })?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

/// Puts an event into an array of perf events, or empties the entry. aya stores only the events
/// that it opens itself.
pub(crate) fn set_event(
    array: BorrowedFd<'_>,
    index: u32,
    event: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let event = event.map(|event| event.as_raw_fd());
    let (command, value) = match &event {
        Some(event) => (bpf_cmd::BPF_MAP_UPDATE_ELEM, ptr::from_ref(event)),
        None => (bpf_cmd::BPF_MAP_DELETE_ELEM, ptr::null()),
    };
    // SAFETY: both kinds of array that come here have keys and values of four bytes.
    unsafe {
        bpf(command, |attr| {
            let element = &mut attr.__bindgen_anon_2;
            element.map_fd = array.as_raw_fd() as u32;
            element.key = &raw const index as u64;
            element.__bindgen_anon_1.value = value as u64;
        })
    }
    .map(drop)
}

/// # Safety
///
/// `T` must be the kernel's description of this kind of object, and its pointers must be valid.
unsafe fn describe<T>(object: i32, info: &mut T) -> io::Result<()> {
    // SAFETY: the length is that of `info`, and the caller vouches for the rest.
    unsafe {
        bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, |attr| {
            attr.info.bpf_fd = object as u32;
            attr.info.info_len = size_of::<T>() as u32;
            attr.info.info = ptr::from_mut(info) as u64;
        })
    }
    .map(drop)
}

/// How often the kernel has skipped a program because it was running. aya's `ProgramInfo` omits it.
pub(crate) fn recursion_misses(program: BorrowedFd<'_>) -> io::Result<u64> {
    // SAFETY: the struct is plain numbers, and zeroed it asks for no arrays.
    unsafe {
        let mut info: bpf_prog_info = mem::zeroed();
        describe(program.as_raw_fd(), &mut info).map(|()| info.recursion_misses)
    }
}

/// The tracepoint that a raw tracepoint link is attached to. aya's `LinkInfo` omits it.
pub(crate) fn linked_tracepoint(link_id: u32) -> io::Result<String> {
    let mut name = [0u8; 64];
    // SAFETY: the first command returns a new descriptor. The second writes at most `name`'s length.
    unsafe {
        let link = OwnedFd::from_raw_fd(bpf(bpf_cmd::BPF_LINK_GET_FD_BY_ID, |attr| {
            attr.__bindgen_anon_6.__bindgen_anon_1.link_id = link_id;
        })?);
        let mut info: bpf_link_info = mem::zeroed();
        info.__bindgen_anon_1.raw_tracepoint.tp_name = name.as_mut_ptr() as u64;
        info.__bindgen_anon_1.raw_tracepoint.tp_name_len = name.len() as u32;
        describe(link.as_raw_fd(), &mut info)?;
    }
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
}

/// The error number at the root of one of aya's errors.
pub(crate) fn errno(error: &(dyn std::error::Error + 'static)) -> Option<i32> {
    let mut chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.find_map(|error| error.downcast_ref::<io::Error>()?.raw_os_error())
}

/// The kernel's BTF. Since Linux 6.16 it can be mapped, which saves a tenth of the start-up.
pub(crate) fn kernel_btf() -> io::Result<Box<dyn Deref<Target = [u8]>>> {
    let file = File::open(crate::backend::ebpf::host::btf::PATH)?;
    // SAFETY: the kernel's own BTF never changes.
    match unsafe { MmapOptions::new().map_copy_read_only(&file) } {
        Ok(mapped) => Ok(Box::new(mapped)),
        Err(_) => Ok(Box::new(fs::read(crate::backend::ebpf::host::btf::PATH)?)),
    }
}

/// Gives the kernel back the 20 MB in which aya parsed its BTF. glibc would keep them.
pub(crate) fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns pages that nothing uses.
    unsafe {
        libc::malloc_trim(0);
    }
}
