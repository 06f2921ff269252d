//! Numbers fixed by the kernel's ABI and by the perf.data format.

use crate::sys;

/// Record types. Those from 64 up are made in user space.
pub mod kind {
    use super::sys;

    pub const MMAP: u32 = sys::PERF_RECORD_MMAP;
    pub const LOST: u32 = sys::PERF_RECORD_LOST;
    pub const COMM: u32 = sys::PERF_RECORD_COMM;
    pub const EXIT: u32 = sys::PERF_RECORD_EXIT;
    pub const THROTTLE: u32 = sys::PERF_RECORD_THROTTLE;
    pub const UNTHROTTLE: u32 = sys::PERF_RECORD_UNTHROTTLE;
    pub const FORK: u32 = sys::PERF_RECORD_FORK;
    pub const READ: u32 = sys::PERF_RECORD_READ;
    pub const SAMPLE: u32 = sys::PERF_RECORD_SAMPLE;
    pub const MMAP2: u32 = sys::PERF_RECORD_MMAP2;
    pub const LOST_SAMPLES: u32 = sys::PERF_RECORD_LOST_SAMPLES;
    pub const SWITCH: u32 = sys::PERF_RECORD_SWITCH;
    pub const SWITCH_CPU_WIDE: u32 = sys::PERF_RECORD_SWITCH_CPU_WIDE;
    pub const KSYMBOL: u32 = sys::PERF_RECORD_KSYMBOL;
    pub const CGROUP: u32 = sys::PERF_RECORD_CGROUP;
    pub const CALLCHAIN_DEFERRED: u32 = sys::PERF_RECORD_CALLCHAIN_DEFERRED;
    pub const FIRST_USER: u32 = 64;
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_EVENT_TYPE: u32 = 65;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const THREAD_MAP: u32 = 73;
    pub const CPU_MAP: u32 = 74;
    pub const STAT_CONFIG: u32 = 75;
    pub const STAT: u32 = 76;
    pub const STAT_ROUND: u32 = 77;
    pub const EVENT_UPDATE: u32 = 78;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    pub const SCHEDSTAT_DOMAIN: u32 = 86;

    /// Whether we know what a record of this type is for, if only that we can do without it.
    pub fn is_known(kind: u32) -> bool {
        matches!(kind, 0..=CALLCHAIN_DEFERRED | FIRST_USER..=SCHEDSTAT_DOMAIN)
    }
}

/// Bits of `perf_event_attr.sample_type`.
pub mod field {
    use super::sys;

    pub const IP: u64 = sys::PERF_SAMPLE_IP as u64;
    pub const TID: u64 = sys::PERF_SAMPLE_TID as u64;
    pub const TIME: u64 = sys::PERF_SAMPLE_TIME as u64;
    pub const ADDR: u64 = sys::PERF_SAMPLE_ADDR as u64;
    pub const READ: u64 = sys::PERF_SAMPLE_READ as u64;
    pub const CALLCHAIN: u64 = sys::PERF_SAMPLE_CALLCHAIN as u64;
    pub const ID: u64 = sys::PERF_SAMPLE_ID as u64;
    pub const CPU: u64 = sys::PERF_SAMPLE_CPU as u64;
    pub const PERIOD: u64 = sys::PERF_SAMPLE_PERIOD as u64;
    pub const STREAM_ID: u64 = sys::PERF_SAMPLE_STREAM_ID as u64;
    pub const RAW: u64 = sys::PERF_SAMPLE_RAW as u64;
    pub const BRANCH_STACK: u64 = sys::PERF_SAMPLE_BRANCH_STACK as u64;
    pub const REGS_USER: u64 = sys::PERF_SAMPLE_REGS_USER as u64;
    pub const STACK_USER: u64 = sys::PERF_SAMPLE_STACK_USER as u64;
    pub const WEIGHT: u64 = sys::PERF_SAMPLE_WEIGHT as u64;
    pub const DATA_SRC: u64 = sys::PERF_SAMPLE_DATA_SRC as u64;
    pub const IDENTIFIER: u64 = sys::PERF_SAMPLE_IDENTIFIER as u64;
    pub const TRANSACTION: u64 = sys::PERF_SAMPLE_TRANSACTION as u64;
    pub const REGS_INTR: u64 = sys::PERF_SAMPLE_REGS_INTR as u64;
    pub const PHYS_ADDR: u64 = sys::PERF_SAMPLE_PHYS_ADDR as u64;
    pub const AUX: u64 = sys::PERF_SAMPLE_AUX as u64;
    pub const CGROUP: u64 = sys::PERF_SAMPLE_CGROUP as u64;
    pub const DATA_PAGE_SIZE: u64 = sys::PERF_SAMPLE_DATA_PAGE_SIZE as u64;
    pub const CODE_PAGE_SIZE: u64 = sys::PERF_SAMPLE_CODE_PAGE_SIZE as u64;
    pub const WEIGHT_STRUCT: u64 = sys::PERF_SAMPLE_WEIGHT_STRUCT as u64;
}

/// Bits of `perf_event_attr.read_format`.
pub mod read {
    use super::sys;

    pub const ENABLED: u64 = sys::PERF_FORMAT_TOTAL_TIME_ENABLED as u64;
    pub const RUNNING: u64 = sys::PERF_FORMAT_TOTAL_TIME_RUNNING as u64;
    pub const ID: u64 = sys::PERF_FORMAT_ID as u64;
    pub const GROUP: u64 = sys::PERF_FORMAT_GROUP as u64;
    pub const LOST: u64 = sys::PERF_FORMAT_LOST as u64;
}

/// Bits of a record header's `misc`. The high ones mean different things for each record type.
pub mod misc {
    use super::sys;

    pub const KERNEL: u16 = sys::PERF_RECORD_MISC_KERNEL as u16;
    pub const USER: u16 = sys::PERF_RECORD_MISC_USER as u16;
    pub const MMAP_DATA: u16 = sys::PERF_RECORD_MISC_MMAP_DATA as u16;
    pub const COMM_EXEC: u16 = sys::PERF_RECORD_MISC_COMM_EXEC as u16;
    pub const FORK_EXEC: u16 = sys::PERF_RECORD_MISC_FORK_EXEC as u16;
    pub const SWITCH_OUT: u16 = sys::PERF_RECORD_MISC_SWITCH_OUT as u16;
    pub const SWITCH_PREEMPT: u16 = sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT as u16;
    pub const MMAP_BUILD_ID: u16 = sys::PERF_RECORD_MISC_MMAP_BUILD_ID as u16;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    /// On `LOST_SAMPLES`: dropped on purpose by perf's own BPF filter.
    pub const LOST_TO_FILTER: u16 = 1 << 15;
}
