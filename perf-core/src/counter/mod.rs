//! One open perf event.
#![allow(unsafe_code)]

mod diagnose;
mod health;
mod open;
mod set;
pub(crate) mod syscalls;
#[cfg(test)]
mod tests;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::{fmt, io};

pub use diagnose::{OpenError, OpenErrorKind, watchdog_note};
pub use health::{hardware_counters, spin_check};
pub use open::OpenOptions;
pub use set::{CounterSet, check_group};
use syscalls::{IoctlArg, Kernel};

use crate::sys as abi;
use crate::{Attr, Error};

const WHOLE_GROUP: usize = abi::PERF_IOC_FLAG_GROUP as usize;
const TIME_ENABLED: u64 = abi::PERF_FORMAT_TOTAL_TIME_ENABLED as u64;
const TIME_RUNNING: u64 = abi::PERF_FORMAT_TOTAL_TIME_RUNNING as u64;

/// A counter's value, with how long it was meant to count and how long it did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// The count, not scaled.
    pub value: u64,
    /// For how long the counter was enabled.
    pub enabled_ns: u64,
    /// For how much of that time it was running on the PMU.
    pub running_ns: u64,
}

impl Reading {
    /// What was added since `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            value: self.value.saturating_sub(earlier.value),
            enabled_ns: self.enabled_ns.saturating_sub(earlier.enabled_ns),
            running_ns: self.running_ns.saturating_sub(earlier.running_ns),
        }
    }

    /// The count, scaled up if the counter ran for part of the time; `None` if it never ran.
    pub fn scaled(&self) -> Option<u64> {
        let whole = u128::from(self.value) * u128::from(self.enabled_ns.max(self.running_ns));
        Some(u64::try_from(whole.checked_div(self.running_ns.into())?).unwrap_or(u64::MAX))
    }
}

/// One event, open for one CPU, task or cgroup. [`OpenOptions`] makes it; dropping it closes it.
pub struct Counter {
    fd: OwnedFd,
    attr: Attr,
    /// The hardware PMU, where it is known, for saying why a group does not fit.
    pmu: Option<Arc<str>>,
    kernel: Kernel,
}

impl Counter {
    /// The attr that the kernel accepted.
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// Starts counting. A group counts while its leader is enabled.
    #[inline]
    pub fn enable(&self) -> Result<(), Error> {
        self.command("enable a counter", abi::ENABLE, 0)
    }

    /// Stops counting.
    #[inline]
    pub fn disable(&self) -> Result<(), Error> {
        self.command("disable a counter", abi::DISABLE, 0)
    }

    /// Sets the values of the whole group to 0. The times in a [`Reading`] carry on.
    pub fn reset(&self) -> Result<(), Error> {
        self.command("reset a counter", abi::RESET, WHOLE_GROUP)
    }

    /// Reads the counter. `None` means that it is pinned and the PMU had no place for it; it then
    /// stays off until it is enabled again. Times that the attr does not ask for are 0.
    pub fn read(&self) -> Result<Option<Reading>, Error> {
        let format = self.attr.read_format;
        if format & u64::from(abi::PERF_FORMAT_GROUP) != 0 {
            return Err(Error::usage("a counter with PERF_FORMAT_GROUP has no single value"));
        }
        // The value, two times, the id and the lost count.
        let mut words = [[0; 8]; 5];
        let length = self.kernel.read(self.fd.as_fd(), words.as_flattened_mut());
        if length.map_err(|error| Error::io("read a counter", error))? == 0 {
            return Ok(None);
        }
        let mut words = words.into_iter().map(u64::from_ne_bytes);
        let mut next_if = |present| if present { words.next().unwrap_or(0) } else { 0 };
        Ok(Some(Reading {
            value: next_if(true),
            enabled_ns: next_if(format & TIME_ENABLED != 0),
            running_ns: next_if(format & TIME_RUNNING != 0),
        }))
    }

    /// The id that the counter's records carry.
    pub fn id(&self) -> Result<u64, Error> {
        let mut id = [0; 8];
        // SAFETY: this request writes one u64.
        unsafe { self.ioctl(abi::ID, Some(&mut id)) }
            .map_err(|error| Error::io("get a counter's id", error))?;
        Ok(u64::from_ne_bytes(id))
    }

    /// Runs a BPF program at each overflow.
    pub fn set_bpf(&self, program: BorrowedFd<'_>) -> Result<(), Error> {
        self.command("attach BPF to a counter", abi::SET_BPF, program.as_raw_fd() as usize)
    }

    fn set_filter(&self, filter: &str) -> io::Result<()> {
        let mut text = std::ffi::CString::new(filter)?.into_bytes_with_nul();
        // SAFETY: this request reads a string, and `text` ends in a NUL.
        unsafe { self.ioctl(abi::SET_FILTER, Some(&mut text)) }
    }

    /// Makes an ioctl that has no method here. Its argument points to `bytes`, or is null.
    ///
    /// # Safety
    ///
    /// `bytes` must be what `request` expects, and as long as the kernel will read or write.
    pub unsafe fn ioctl(&self, request: u32, bytes: Option<&mut [u8]>) -> io::Result<()> {
        let arg = bytes.map_or(IoctlArg::Value(0), IoctlArg::Bytes);
        // SAFETY: passed on to the caller.
        unsafe { self.kernel.ioctl(self.fd.as_fd(), request, arg) }
    }

    #[inline]
    fn command(&self, action: &str, request: u32, value: usize) -> Result<(), Error> {
        // SAFETY: every caller passes a request that takes a number, not a pointer.
        unsafe { self.kernel.ioctl(self.fd.as_fd(), request, IoctlArg::Value(value)) }
            .map_err(|error| Error::io(action, error))
    }
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Attr { type_, config, .. } = &self.attr;
        write!(f, "Counter(fd {}, type {type_}, config {config:#x})", self.fd.as_raw_fd())
    }
}
