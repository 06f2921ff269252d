//! The log-linear histogram: exact below 16, then eight buckets for each power of two.

use crate::word::opaque;

pub const BUCKETS: usize = 256;

/// Greater values (17 seconds, as nanoseconds) share the last bucket.
const GREATEST: u64 = (1 << 34) - 1;

/// The bucket that holds `value`. BPF has no instruction that counts leading zeros.
#[inline(always)]
pub fn bucket(value: u64) -> usize {
    let value = value.min(GREATEST);
    let (mut rest, mut shift) = (value >> 3, 0);
    let mut halve = |bits: u64| {
        let step = opaque(((1u64 << bits) - 1).wrapping_sub(rest)) >> 63 << bits.trailing_zeros();
        rest >>= opaque(step);
        shift += step;
    };
    halve(16);
    halve(8);
    halve(4);
    // Two bits for each value of the last nibble: its base-2 logarithm.
    shift += (0xffff_aa50u64 >> ((rest * 2) & 63)) & 3;
    (opaque(shift * 8 + (value >> (shift & 63))) % BUCKETS as u64) as usize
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
