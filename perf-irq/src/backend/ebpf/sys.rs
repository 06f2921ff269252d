//! The bpf(2) calls, and maps as shared memory.
//!
//! aya's own loader parses all of the kernel's BTF and can't size a map's values, so only its
//! object parser is used, and these few calls are made here.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{self, NonNull};

use aya_obj::generated::{bpf_cmd, bpf_insn, bpf_link_type, bpf_prog_info, bpf_prog_type};
use perf_ebpf::Word;
use perf_ebpf::layout::{CallRecord, Cpu, Distribution, Row};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// `union bpf_attr`, as the words that each command reads. Two 32-bit fields share a word.
fn bpf(command: bpf_cmd, words: &mut [u64]) -> io::Result<i32> {
    // SAFETY: the size is that of `words`, and each caller's pointers outlive the call.
    let result = unsafe {
        libc::syscall(libc::SYS_bpf, command as u32, words.as_mut_ptr(), size_of_val(words))
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

fn bpf_fd(command: bpf_cmd, words: &mut [u64]) -> io::Result<OwnedFd> {
    let result = match bpf(command, words) {
        // Before 5.11, maps and programs are charged to the limit on locked memory.
        Err(error) if error.raw_os_error() == Some(libc::EPERM) && lift_locked_memory_limit() => {
            bpf(command, words)
        }
        result => result,
    };
    // SAFETY: the commands that come here return a new descriptor.
    result.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Goes as far as it may, and says whether the limit rose.
fn lift_locked_memory_limit() -> bool {
    let Rlimit { current, maximum } = getrlimit(Resource::Memlock);
    let lift_to = |limit| {
        current != limit
            && setrlimit(Resource::Memlock, Rlimit { current: limit, maximum: limit }).is_ok()
    };
    lift_to(None) || lift_to(maximum)
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// A name as the kernel takes it: 15 characters and a NUL, in 32-bit pieces.
fn object_name(name: &str) -> [u32; 4] {
    let mut bytes = [0; 16];
    for (to, from) in bytes[..15].iter_mut().zip(name.bytes()) {
        *to = from;
    }
    std::array::from_fn(|piece| u32::from_ne_bytes(bytes.as_chunks().0[piece]))
}

/// The shape is the sizes of key and value, the number of entries, and the flags.
pub(super) fn create_map(name: &str, kind: u32, shape: [u32; 4]) -> io::Result<OwnedFd> {
    let (name, [key_size, value_size, entries, flags]) = (object_name(name), shape);
    let mut attr = [
        pair(kind, key_size),
        pair(value_size, entries),
        flags.into(),
        pair(0, name[0]),
        pair(name[1], name[2]),
        name[3].into(),
    ];
    bpf_fd(bpf_cmd::BPF_MAP_CREATE, &mut attr)
}

/// `key` and `value` must have the map's sizes.
pub(super) fn update(map: BorrowedFd<'_>, key: &[u8], value: &[u8]) -> io::Result<()> {
    let mut attr = [map.as_raw_fd() as u64, key.as_ptr() as u64, value.as_ptr() as u64];
    bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, &mut attr).map(drop)
}

/// Puts a descriptor into an array of perf events or cgroups.
pub(super) fn store_fd(map: BorrowedFd<'_>, index: u32, fd: BorrowedFd<'_>) -> io::Result<()> {
    update(map, &index.to_ne_bytes(), &fd.as_raw_fd().to_ne_bytes())
}

pub(super) fn delete(map: BorrowedFd<'_>, index: u32) -> io::Result<()> {
    bpf(bpf_cmd::BPF_MAP_DELETE_ELEM, &mut [map.as_raw_fd() as u64, ptr::from_ref(&index) as u64])
        .map(drop)
}

pub(super) fn freeze(map: BorrowedFd<'_>) -> io::Result<()> {
    bpf(bpf_cmd::BPF_MAP_FREEZE, &mut [map.as_raw_fd() as u64]).map(drop)
}

/// The verifier writes to `log` unless that is empty.
pub(super) fn load_program(
    name: &str,
    kind: bpf_prog_type,
    code: &[bpf_insn],
    license: &CStr,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let name = object_name(name);
    let mut attr = [
        pair(kind as u32, code.len() as u32),
        code.as_ptr() as u64,
        license.as_ptr() as u64,
        pair((!log.is_empty()).into(), log.len() as u32),
        if log.is_empty() { 0 } else { log.as_mut_ptr() as u64 },
        0,
        pair(name[0], name[1]),
        pair(name[2], name[3]),
    ];
    loop {
        // The verifier gives up when a signal is pending.
        match bpf_fd(bpf_cmd::BPF_PROG_LOAD, &mut attr) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result,
        }
    }
}

/// The program stays attached for as long as the returned descriptor is open.
pub(super) fn attach(program: BorrowedFd<'_>, tracepoint: &str) -> io::Result<OwnedFd> {
    let name = CString::new(tracepoint)?;
    bpf_fd(
        bpf_cmd::BPF_RAW_TRACEPOINT_OPEN,
        &mut [name.as_ptr() as u64, program.as_raw_fd() as u64],
    )
}

pub(super) fn program_info(program: BorrowedFd<'_>) -> io::Result<bpf_prog_info> {
    // SAFETY: the struct is plain numbers.
    let mut info: bpf_prog_info = unsafe { std::mem::zeroed() };
    let mut attr = [
        pair(program.as_raw_fd() as u32, size_of_val(&info) as u32),
        ptr::from_mut(&mut info) as u64,
    ];
    bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attr).map(|_| info)
}

/// A program that is attached to a raw tracepoint.
pub(super) struct LinkedProgram {
    pub tracepoint: String,
    pub id: u32,
}

impl LinkedProgram {
    pub fn name(&self) -> Option<String> {
        let program = bpf_fd(bpf_cmd::BPF_PROG_GET_FD_BY_ID, &mut [self.id.into()]).ok()?;
        let name = program_info(program.as_fd()).ok()?.name.map(|byte| byte as u8);
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }
}

/// Each raw tracepoint link in the kernel, anyone's. Without `CAP_SYS_ADMIN`, none.
pub(super) fn linked_programs() -> Vec<LinkedProgram> {
    let next_id = |id: &u32| {
        let mut attr = [u64::from(*id)];
        bpf(bpf_cmd::BPF_LINK_GET_NEXT_ID, &mut attr).ok().map(|_| (attr[0] >> 32) as u32)
    };
    let tracepoint = |id: u32| {
        let link = bpf_fd(bpf_cmd::BPF_LINK_GET_FD_BY_ID, &mut [id.into()]).ok()?;
        // `struct bpf_link_info`: the type and two ids, then fields that depend on the type.
        let ask = |info: &mut [u64]| {
            let mut attr =
                [pair(link.as_raw_fd() as u32, size_of_val(info) as u32), info.as_mut_ptr() as u64];
            bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attr).ok()
        };
        let (mut kind, mut name) = ([0], [0u8; 64]);
        ask(&mut kind)
            .filter(|_| kind[0] as u32 == bpf_link_type::BPF_LINK_TYPE_RAW_TRACEPOINT as u32)?;
        let mut info = [0, 0, name.as_mut_ptr() as u64, name.len() as u64];
        ask(&mut info)?;
        let tracepoint = CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned();
        Some(LinkedProgram { tracepoint, id: info[1] as u32 })
    };
    std::iter::successors(next_id(&0), next_id).filter_map(tracepoint).collect()
}

/// A type that is made of [`Word`]s alone: any bytes are valid, and the kernel may write them at any time.
pub(super) trait Shared: Sync {}
impl Shared for Word {}
impl Shared for Cpu {}
impl Shared for Row {}
impl Shared for CallRecord {}
impl Shared for Distribution {}

/// An array map, mapped into our memory.
pub(super) struct Table<T> {
    start: NonNull<u8>,
    bytes: usize,
    stride: usize,
    elements: PhantomData<T>,
}

// SAFETY: the mapping belongs to no thread, and `Shared` types are `Sync`.
unsafe impl<T: Shared> Send for Table<T> {}
// SAFETY: as above.
unsafe impl<T: Shared> Sync for Table<T> {}

impl<T: Shared> Table<T> {
    /// `stride` is the map's value size. It can be less than `T`'s, whose tail then goes unused.
    pub fn new(map: impl AsFd, entries: u32, stride: u32) -> io::Result<Self> {
        let (bytes, stride) = (entries as usize * stride as usize, stride as usize);
        assert_eq!(stride % align_of::<T>(), 0);
        // SAFETY: it makes a new mapping, wherever the kernel likes.
        let start = unsafe {
            mmap(
                ptr::null_mut(),
                bytes,
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::SHARED,
                map,
                0,
            )?
        };
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { start, bytes, stride, elements: PhantomData })
    }

    pub fn get(&self, index: u64) -> Option<&T> {
        let offset = usize::try_from(index).ok()?.checked_mul(self.stride)?;
        // SAFETY: the element is aligned and inside the mapping, and `T` is `Shared`.
        (offset.checked_add(size_of::<T>())? <= self.bytes)
            .then(|| unsafe { self.start.add(offset).cast().as_ref() })
    }
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and every reference into it borrows `self`.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}
