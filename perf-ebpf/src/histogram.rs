//! The log-linear histogram: exact below 16, then eight buckets for each power of two.

use crate::word::opaque;

pub const BUCKETS: usize = 256;

/// Greater values (17 seconds, as nanoseconds) share the last bucket.
const GREATEST: u64 = (1 << 34) - 1;

/// The bucket that holds `value`. BPF has no instruction that counts leading zeros.
#[inline(always)]
pub fn bucket(value: u64) -> usize {
    let (mut value, mut shift) = (value, 0);
    // A context's calls tend to be of similar length, so these branches are predicted well.
    if opaque(value) >= 1 << 11 {
        if value < 1 << 19 {
            (value, shift) = (opaque(value >> 8), 8);
        } else {
            core::hint::cold_path();
            shift = if value < 1 << 27 { 16 } else { 24 };
            value = opaque(value.min(GREATEST) >> shift);
        }
    }
    if value >= 1 << 7 {
        (value, shift) = (opaque(value >> 4), shift + 4);
    }
    // Two bits for each value of the top nibble: its base-2 logarithm. With ones above them,
    // the constant takes one instruction.
    let rest = (0xffff_ffff_ffff_aa50u64 >> (value >> 2 & 30)) & 3;
    (opaque((shift + rest) * 8 + (value >> rest)) % BUCKETS as u64) as usize
}

/// The least and the greatest value of a bucket.
pub fn range(bucket: usize) -> (u64, u64) {
    let shift = (bucket / 8).saturating_sub(1);
    let low = ((bucket - shift * 8) as u64) << shift;
    (low, if bucket == BUCKETS - 1 { u64::MAX } else { low + (1 << shift) - 1 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_tile_all_values_and_hold_their_own_ends() {
        let mut next = 0;
        for index in 0..BUCKETS {
            let (low, high) = range(index);
            assert_eq!(low, next);
            assert_eq!((bucket(low), bucket(high)), (index, index));
            assert!(index == BUCKETS - 1 || high - low <= low / 8);
            next = high.wrapping_add(1);
        }
        assert_eq!(next, 0);
    }
}
