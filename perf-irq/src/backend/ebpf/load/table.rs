//! Array maps as shared memory. aya reads them only through system calls.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};

use memmap2::{MmapOptions, MmapRaw};
use perf_ebpf::Words;

/// An array map, mapped into our memory.
pub(crate) struct Table<T> {
    memory: MmapRaw,
    stride: usize,
    elements: PhantomData<T>,
}

impl<T: Words> Table<T> {
    /// `stride` is the map's value size. It can be less than `T`'s, whose tail then goes unused.
    pub fn new(map: impl AsFd, entries: u32, stride: u32) -> io::Result<Self> {
        let stride = stride as usize;
        assert_eq!(stride % align_of::<T>(), 0);
        let memory =
            MmapOptions::new().len(entries as usize * stride).map_raw(map.as_fd().as_raw_fd())?;
        Ok(Self { memory, stride, elements: PhantomData })
    }

    pub fn get(&self, index: u64) -> Option<&T> {
        let offset = usize::try_from(index).ok()?.checked_mul(self.stride)?;
        // SAFETY: the element is aligned and inside the mapping, and `T` is `Words`.
        (offset.checked_add(size_of::<T>())? <= self.memory.len())
            .then(|| unsafe { &*self.memory.as_ptr().add(offset).cast() })
    }
}
