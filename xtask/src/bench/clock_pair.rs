//! Two programs that only read the clock, and add up the time from the first to the second.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Result, ensure};

use super::empty_pair::{attach_code, bpf};

const MAP_CREATE: u32 = 0;
const MAP_LOOKUP_ELEM: u32 = 1;
const ARRAY: u64 = 2;

const CALL: u8 = 0x85;
const KTIME_GET_NS: i32 = 5;
const GET_SMP_PROCESSOR_ID: i32 = 8;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const SKIP_IF_GREATER: u8 = 0x25;
const LOAD_ADDRESS: u8 = 0x18;
const PSEUDO_MAP_VALUE: u64 = 2;
const LOAD: u8 = 0x79;
const STORE: u8 = 0x7b;
const MOVE: u8 = 0xbf;
const ADD: u8 = 0x0f;
const ADD_CONSTANT: u8 = 0x07;
const SUBTRACT: u8 = 0x1f;

/// A longer window holds a pause of the virtual CPU, and is left out.
const PAUSE_NS: i32 = 20_000;

/// Offsets in the map's one value.
const START: u16 = 0;
const SUM: u16 = 8;
const CALLS: u16 = 16;

pub struct ClockPair {
    map: OwnedFd,
    links: Vec<OwnedFd>,
}

fn op(code: u8, to: u64, from: u64, offset: u16, constant: i32) -> u64 {
    u64::from(code) | to << 8 | from << 12 | u64::from(offset) << 16 | (constant as u64) << 32
}

impl ClockPair {
    /// With the same tracepoint twice, it times an empty window in that very place.
    pub fn attach([first, second]: [&CStr; 2], cpu: usize) -> Result<Self> {
        let map = bpf(MAP_CREATE, &[ARRAY | 4 << 32, 24 | 1 << 32])?;
        let clock = op(CALL, 0, 0, 0, KTIME_GET_NS);
        let on_cpu = |code: &[u64]| {
            let test = [
                op(CALL, 0, 0, 0, GET_SMP_PROCESSOR_ID),
                op(SKIP_UNLESS_EQUAL, 0, 0, code.len() as u16 + 2, cpu as i32),
                op(LOAD_ADDRESS, 6, PSEUDO_MAP_VALUE, 0, map.as_raw_fd()),
                0,
            ];
            [&test, code].concat()
        };
        // The load fetches the value's line before the window opens.
        let opens = on_cpu(&[op(LOAD, 1, 6, START, 0), clock, op(STORE, 6, 0, START, 0)]);
        let adds = on_cpu(&[
            op(LOAD, 1, 6, START, 0),
            op(SUBTRACT, 7, 1, 0, 0),
            op(SKIP_IF_GREATER, 7, 0, 6, PAUSE_NS),
            op(LOAD, 1, 6, SUM, 0),
            op(ADD, 1, 7, 0, 0),
            op(STORE, 6, 1, SUM, 0),
            op(LOAD, 1, 6, CALLS, 0),
            op(ADD_CONSTANT, 1, 0, 0, 1),
            op(STORE, 6, 1, CALLS, 0),
        ]);
        let closes = [&[clock, op(MOVE, 7, 0, 0, 0)], &adds[..]].concat();
        Ok(Self { links: vec![attach_code(first, &opens)?, attach_code(second, &closes)?], map })
    }

    /// The mean nanoseconds between the two programs while `load` runs, if they ran.
    pub fn mean_during(&self, load: impl FnOnce() -> Result<()>) -> Result<Option<f64>> {
        let [_, sum_before, calls_before] = self.read()?;
        load()?;
        let [_, sum, calls] = self.read()?;
        let mean = sum.wrapping_sub(sum_before) as f64 / (calls - calls_before) as f64;
        Ok((calls > calls_before).then_some(mean))
    }

    fn read(&self) -> Result<[u64; 3]> {
        let (key, mut value) = (0u32, [0u64; 3]);
        let attr = [self.map.as_raw_fd() as u64, &raw const key as u64, &raw mut value as u64];
        // SAFETY: the size is that of `attr`, and `value` has the size of the map's values.
        let result = unsafe {
            libc::syscall(libc::SYS_bpf, MAP_LOOKUP_ELEM, attr.as_ptr(), size_of_val(&attr))
        };
        ensure!(result == 0, "can't read the pair's sums: {}", io::Error::last_os_error());
        Ok(value)
    }
}

impl Drop for ClockPair {
    /// The kernel waits for a grace period if a tracepoint's first program goes before its second.
    fn drop(&mut self) {
        while self.links.pop().is_some() {}
    }
}
