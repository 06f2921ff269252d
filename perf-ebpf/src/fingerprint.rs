//! A 64-bit hash, which stands for a whole key and checks what another CPU reads.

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

    /// Its top bit is set, so it is never taken for memory that was not written.
    #[inline(always)]
    pub(crate) fn value(self) -> u64 {
        self.0 | 1 << 63
    }
}
