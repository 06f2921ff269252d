use super::abi::field;
use crate::Attr;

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
        Self::of(&Attr::from_bytes(attr))
    }

    pub fn of(attr: &Attr) -> Self {
        Self {
            pmu_type: attr.type_,
            config: attr.config,
            sample_period: attr.sample_period,
            freq: attr.freq,
            sample_type: attr.sample_type,
            read_format: attr.read_format,
            sample_id_all: attr.sample_id_all,
            exclude_user: attr.exclude_user,
            exclude_kernel: attr.exclude_kernel,
            branch_sample_type: attr.branch_sample_type,
            sample_regs_user: attr.sample_regs_user,
            sample_regs_intr: attr.sample_regs_intr,
        }
    }

    /// Whether samples carry any of these [`field`]s.
    #[inline]
    pub fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// How many bytes these one-word fields take, as far as they are present.
    #[inline]
    pub fn size_of(&self, fields: u64) -> usize {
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
