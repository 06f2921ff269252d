//! The memory-mapped ring that the kernel writes an event's records into. Its protocol and
//! barriers are in <https://docs.kernel.org/userspace-api/perf_ring_buffer.html>.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use super::RawRecord;
use crate::sys::{DATA_HEAD_OFFSET, DATA_TAIL_OFFSET, SET_OUTPUT};

const LARGEST_RECORD: usize = u16::MAX as usize;
/// No ring has more than this by default.
const SMALL: usize = 4 << 20;

/// One event's ring. Poll it through [`AsFd`].
#[derive(Debug)]
pub struct Ring {
    fd: OwnedFd,
    /// The control page, then the data pages.
    map: MmapRaw,
    page_size: usize,
    size: usize,
    /// Where the next unread record starts.
    position: u64,
    /// The kernel's head when it was last looked at.
    head: u64,
    /// Holds a record that wraps around the end.
    joined: Vec<u8>,
    was_full: bool,
}

impl Ring {
    /// Maps `pages` data pages, a power of two. When they are full, the kernel drops new records
    /// and later says how many.
    pub fn new(event: BorrowedFd<'_>, pages: usize) -> io::Result<Self> {
        let page_size = rustix::param::page_size();
        let size = pages.checked_mul(page_size).filter(|size| size.is_power_of_two());
        let size = size.ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "a ring's pages must be a power of two")
        })?;
        if size > SMALL {
            // The kernel allocates the pages one by one, and can call the OOM killer to get them.
            crate::internal::check_memory(size as u64, "its pages", "ask for fewer")
                .map_err(|error| io::Error::new(io::ErrorKind::OutOfMemory, error))?;
        }
        let fd = event.try_clone_to_owned()?;
        let map = MmapOptions::new().len(page_size + size).map_raw(&fd)?;
        let (position, head, joined, was_full) = Default::default();
        Ok(Self { fd, map, page_size, size, position, head, joined, was_full })
    }

    /// Makes another event of the same CPU (or task) write into this ring.
    pub fn redirect(&self, event: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: both descriptors are open, and the request takes its argument by value.
        let status = unsafe {
            libc::ioctl(event.as_raw_fd(), SET_OUTPUT as libc::Ioctl, self.fd.as_raw_fd())
        };
        if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// The next record, if there is one. Its space goes back to the kernel at a later call.
    pub fn next_record(&mut self) -> Option<RawRecord<'_>> {
        if self.position == self.head {
            self.refresh();
        }
        self.next_seen()
    }

    /// Visits the records that are there now, and none that arrive meanwhile.
    pub fn drain<E>(
        &mut self,
        mut visit: impl FnMut(RawRecord<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.refresh();
        let tail = self.position;
        while let Some(record) = self.next_seen() {
            visit(record)?;
        }
        let used = self.kernel_head().wrapping_sub(tail);
        self.was_full = used > (self.size - LARGEST_RECORD.min(self.size / 4)) as u64;
        self.release();
        Ok(())
    }

    /// Whether the latest [`drain`](Self::drain) found so little room that records may be lost.
    pub fn was_full(&self) -> bool {
        self.was_full
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is an aligned word of the control page, which is mapped as long as
        // `self` lives.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// A 32-bit kernel's head starts again at 0 after 4 GiB. Ours goes on.
    fn kernel_head(&self) -> u64 {
        let head = self.control(DATA_HEAD_OFFSET).load(Ordering::Acquire);
        self.position.wrapping_add(head.wrapping_sub(self.position) as usize as u64)
    }

    fn release(&mut self) {
        self.control(DATA_TAIL_OFFSET).store(self.position, Ordering::Release);
    }

    fn refresh(&mut self) {
        self.release();
        self.head = self.kernel_head();
    }

    fn next_seen(&mut self) -> Option<RawRecord<'_>> {
        let unread = self.head.wrapping_sub(self.position);
        if unread == 0 {
            return None;
        }
        let start = self.position as usize & (self.size - 1);
        // SAFETY: the data pages follow the control page.
        let data = unsafe { self.map.as_ptr().add(self.page_size) };
        // SAFETY: records are word-aligned, so the header's size field lies inside the data pages.
        let len = unsafe { data.add(start + 6).cast::<u16>().read_volatile() };
        let len = usize::from(len);
        if len < 8 || len % 8 != 0 || len as u64 > unread || unread > self.size as u64 {
            self.position = self.head;
            return None;
        }
        self.position = self.position.wrapping_add(len as u64);
        let before_end = len.min(self.size - start);
        if before_end == len {
            // SAFETY: the range is inside the data pages, and the kernel leaves it alone until
            // `release`, which needs `self` and so ends this borrow.
            let bytes = unsafe { std::slice::from_raw_parts(data.add(start), len) };
            return RawRecord::first_in(bytes).ok();
        }
        self.joined.resize(len, 0);
        let (first, second) = self.joined.split_at_mut(before_end);
        // SAFETY: both sources are inside the data pages, since `len` is at most their size.
        unsafe {
            data.add(start).copy_to_nonoverlapping(first.as_mut_ptr(), first.len());
            data.copy_to_nonoverlapping(second.as_mut_ptr(), second.len());
        }
        RawRecord::first_in(&self.joined).ok()
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
