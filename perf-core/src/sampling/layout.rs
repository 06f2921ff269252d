use super::abi::field;

/// What it takes to decode an event's records: the relevant fields of its `perf_event_attr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// `perf_event_attr.type`.
    pub pmu_type: u32,
    pub config: u64,
    /// The period, or the frequency if `freq`.
    pub sample_period: u64,
    pub freq: bool,
    pub sample_type: u64,
    pub read_format: u64,
    pub sample_id_all: bool,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_regs_intr: u64,
}

impl Layout {
    /// Reads the bytes of a `perf_event_attr` of any version. Fields past its end are 0.
    pub fn from_attr(attr: &[u8]) -> Self {
        let word = |offset: usize| {
            attr.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |b| u64::from_ne_bytes(*b))
        };
        let flag = |bit: u32| {
            let bit = if cfg!(target_endian = "big") { 63 - bit } else { bit };
            word(40) >> bit & 1 != 0
        };
        Self {
            pmu_type: attr.first_chunk().map_or(0, |bytes| u32::from_ne_bytes(*bytes)),
            config: word(8),
            sample_period: word(16),
            freq: flag(10),
            sample_type: word(24),
            read_format: word(32),
            sample_id_all: flag(18),
            exclude_user: flag(4),
            exclude_kernel: flag(5),
            branch_sample_type: word(72),
            sample_regs_user: word(80),
            sample_regs_intr: word(96),
        }
    }

    /// Whether samples carry any of these [`field`]s.
    #[inline]
    pub fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// How many bytes these one-word fields take, as far as they are present.
    #[inline]
    pub(super) fn size_of(&self, fields: u64) -> usize {
        8 * (self.sample_type & fields).count_ones() as usize
    }

    /// The length of the `sample_id` trailer on the kernel's other records.
    #[inline]
    pub fn trailer_len(&self) -> usize {
        use field::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
        let fields = TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER;
        if self.sample_id_all { self.size_of(fields) } else { 0 }
    }
}
