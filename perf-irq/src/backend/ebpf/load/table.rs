//! Array maps as shared memory. aya reads them only through system calls.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::ptr::{self, NonNull};

use perf_ebpf::Words;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// An array map, mapped into our memory.
pub(crate) struct Table<T> {
    start: NonNull<u8>,
    bytes: usize,
    stride: usize,
    elements: PhantomData<T>,
}

// SAFETY: the mapping belongs to no thread, and `Words` types are `Sync`.
unsafe impl<T: Words> Send for Table<T> {}
// SAFETY: as above.
unsafe impl<T: Words> Sync for Table<T> {}

impl<T: Words> Table<T> {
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
        // SAFETY: the element is aligned and inside the mapping, and `T` is `Words`.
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
