//! A 64-bit hash, which stands for a whole key and checks what another CPU reads.

use crate::layout::{Key, Process};

#[derive(Clone, Copy)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    #[inline(always)]
    pub(crate) fn of(value: u64) -> Self {
        Self(0x243f_6a88_85a3_08d3).and(value)
    }

    #[inline(always)]
    pub(crate) fn and(self, value: u64) -> Self {
        let mixed = (self.0 ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(mixed ^ mixed >> 29)
    }

    #[inline(always)]
    pub(crate) fn and_process(self, process: &Process) -> Self {
        self.and(process.pid.get()).and(process.comm[0].get()).and(process.comm[1].get())
    }

    /// The name is part of it: a driver that is loaded again often gets the same addresses.
    #[inline(always)]
    pub(crate) fn and_action(self, key: &Key) -> Self {
        let mut print = self.and(key.dev_id.get());
        for word in &key.name {
            print = print.and(word.get());
        }
        print
    }

    /// Its top bit is set, so it is never taken for memory that was not written.
    #[inline(always)]
    pub(crate) fn value(self) -> u64 {
        self.0 | 1 << 63
    }
}
