//! The floor: programs that do nothing, or only read the clock, on a pair of tracepoints.
//!
//! The guest tests use this file too.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

pub const SOFTIRQS: [&CStr; 2] = [c"softirq_entry", c"softirq_exit"];

pub const PROG_LOAD: u32 = 5;
const RAW_TRACEPOINT_OPEN: u32 = 17;
const RAW_TRACEPOINT_TYPE: u64 = 17;
const CALL_KTIME_GET_NS: u64 = 0x85 | 5 << 32;
const RETURN_ZERO: [u64; 2] = [0xb7, 0x95];

pub fn bpf(command: u32, attr: &[u64]) -> io::Result<OwnedFd> {
    // SAFETY: the size is that of `attr`, whose pointers outlive the call.
    match unsafe { libc::syscall(libc::SYS_bpf, command, attr.as_ptr(), size_of_val(attr)) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: each command in use returns a new descriptor.
        fd => Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) }),
    }
}

/// The pair stays attached until the descriptors are dropped.
pub fn attach(tracepoints: [&CStr; 2], reads_clock: bool) -> io::Result<Vec<OwnedFd>> {
    let code: &[u64] = if reads_clock { &[CALL_KTIME_GET_NS] } else { &[] };
    tracepoints.into_iter().map(|tracepoint| attach_code(tracepoint, code)).collect()
}

/// Attaches a program that runs `code` and returns 0.
pub fn attach_code(tracepoint: &CStr, code: &[u64]) -> io::Result<OwnedFd> {
    let code = [code, &RETURN_ZERO].concat();
    let header = RAW_TRACEPOINT_TYPE | (code.len() as u64) << 32;
    let program = bpf(PROG_LOAD, &[header, code.as_ptr() as u64, c"Dual MIT/GPL".as_ptr() as u64])?;
    bpf(RAW_TRACEPOINT_OPEN, &[tracepoint.as_ptr() as u64, program.as_raw_fd() as u64])
}
