//! Talking to a counter that samples.

use std::io;

use super::abi::read;
use super::{Cursor, ReadValues};
use crate::Counter;

/// Changes the period, or the frequency of an event that has one.
pub fn set_period(counter: &Counter, period: u64) -> io::Result<()> {
    // SAFETY: this request reads one u64.
    unsafe { counter.ioctl(crate::sys::PERIOD, Some(&mut period.to_ne_bytes())) }
}

/// How many of the counter's records found the ring full, if it was opened to tell.
pub fn lost_records(counter: &Counter) -> Option<u64> {
    let format = counter.attr().read_format;
    let mut bytes = [0; 40];
    let len = (format & read::GROUP == 0).then(|| rustix::io::read(counter, &mut bytes))?.ok()?;
    ReadValues::decode(&mut Cursor(&bytes[..len]), format).ok()?.iter().next()?.lost
}
