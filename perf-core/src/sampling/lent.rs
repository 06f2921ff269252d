//! A descriptor that either its lender or its borrower may close.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use crate::Counter;
use crate::sys::ID;

/// A copy of a counter's descriptor. Dropping it closes the copy, unless someone else has.
#[derive(Debug)]
pub struct LentDescriptor {
    number: RawFd,
    id: u64,
}

impl LentDescriptor {
    /// `id` is the counter's.
    pub fn new(counter: &Counter, id: u64) -> io::Result<Self> {
        Ok(Self { number: counter.as_fd().try_clone_to_owned()?.into_raw_fd(), id })
    }

    /// Whether its number still stands for the counter, and not for nothing or for another file.
    pub fn is_open(&self) -> bool {
        let mut id = 0u64;
        // SAFETY: the request belongs to perf events, and writes one u64. Other files refuse it.
        let status = unsafe { libc::ioctl(self.number, ID as libc::Ioctl, &raw mut id) };
        status == 0 && id == self.id
    }
}

impl AsRawFd for LentDescriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.number
    }
}

impl Drop for LentDescriptor {
    fn drop(&mut self) {
        if self.is_open() {
            // SAFETY: the number is still that of our copy, which nothing else of ours owns.
            drop(unsafe { OwnedFd::from_raw_fd(self.number) });
        }
    }
}
