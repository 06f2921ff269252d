//! Sampling: the kernel's ring buffer, and the records that rings and perf.data files hold.

pub mod abi;
mod bytes;
#[allow(unsafe_code)]
mod control;
pub mod encode;
#[allow(unsafe_code)]
mod lent;
mod record;
#[allow(unsafe_code)]
mod ring;
mod sample;
mod stat;

pub use bytes::{Cursor, Malformed, Words};
pub use control::{lost_records, set_period};
pub use lent::LentDescriptor;
pub use record::{Comm, Ksymbol, Mmap, RawRecord, Record, Task, Throttle};
pub use ring::Ring;
pub use sample::{CpuMode, ReadValue, ReadValues, Sample, SampleId};
pub use stat::{EventUpdate, Stat, StatConfig, StatRound};

#[cfg(test)]
mod tests;
