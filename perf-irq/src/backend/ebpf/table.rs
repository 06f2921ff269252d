//! Array maps as shared memory. aya reads them only through system calls.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::ptr::{self, NonNull};

use perf_ebpf::Word;
use perf_ebpf::layout::{
    CallRecord, Cpu, Details, Distribution, LateWakeup, Moment, Row, TimerInterrupt, Window,
};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// A type that is made of [`Word`]s alone: any bytes are valid, and the kernel may write them at any time.
pub(super) trait Shared: Sync {}
impl Shared for Word {}
impl Shared for Cpu {}
impl Shared for Details {}
impl Shared for Row {}
impl Shared for CallRecord {}
impl Shared for Distribution {}
impl Shared for Window {}
impl Shared for Moment {}
impl Shared for TimerInterrupt {}
impl Shared for LateWakeup {}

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
