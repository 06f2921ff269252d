//! The numbers of the kernel's perf ABI.
//!
//! They come from `perf-event-open-sys`, which does not compile for 32-bit Arm. There the values
//! below stand in, and a build for x86-64 fails unless each is the same as the crate's.

macro_rules! numbers {
    ($($type:ty { $($name:ident = $value:expr,)* })*) => {$($(
        #[cfg(not(target_arch = "arm"))]
        pub use perf_event_open_sys::bindings::$name;
        #[cfg(target_arch = "arm")]
        pub const $name: $type = $value;
        #[cfg(target_arch = "x86_64")]
        const _: () = assert!($name == $value);
    )*)*};
}

numbers! {
    u32 {
        PERF_TYPE_HARDWARE = 0, PERF_TYPE_SOFTWARE = 1, PERF_TYPE_TRACEPOINT = 2,
        PERF_TYPE_HW_CACHE = 3, PERF_TYPE_RAW = 4, PERF_TYPE_BREAKPOINT = 5,

        PERF_COUNT_HW_CPU_CYCLES = 0, PERF_COUNT_SW_CPU_CLOCK = 0, PERF_COUNT_HW_INSTRUCTIONS = 1,
        PERF_COUNT_SW_DUMMY = 9, PERF_COUNT_SW_BPF_OUTPUT = 10,

        PERF_SAMPLE_IP = 1 << 0, PERF_SAMPLE_TID = 1 << 1, PERF_SAMPLE_TIME = 1 << 2,
        PERF_SAMPLE_ADDR = 1 << 3, PERF_SAMPLE_READ = 1 << 4, PERF_SAMPLE_CALLCHAIN = 1 << 5,
        PERF_SAMPLE_ID = 1 << 6, PERF_SAMPLE_CPU = 1 << 7, PERF_SAMPLE_PERIOD = 1 << 8,
        PERF_SAMPLE_STREAM_ID = 1 << 9, PERF_SAMPLE_RAW = 1 << 10,
        PERF_SAMPLE_BRANCH_STACK = 1 << 11, PERF_SAMPLE_REGS_USER = 1 << 12,
        PERF_SAMPLE_STACK_USER = 1 << 13, PERF_SAMPLE_WEIGHT = 1 << 14,
        PERF_SAMPLE_DATA_SRC = 1 << 15, PERF_SAMPLE_IDENTIFIER = 1 << 16,
        PERF_SAMPLE_TRANSACTION = 1 << 17, PERF_SAMPLE_REGS_INTR = 1 << 18,
        PERF_SAMPLE_PHYS_ADDR = 1 << 19, PERF_SAMPLE_AUX = 1 << 20, PERF_SAMPLE_CGROUP = 1 << 21,
        PERF_SAMPLE_DATA_PAGE_SIZE = 1 << 22, PERF_SAMPLE_CODE_PAGE_SIZE = 1 << 23,
        PERF_SAMPLE_WEIGHT_STRUCT = 1 << 24,

        PERF_FORMAT_TOTAL_TIME_ENABLED = 1, PERF_FORMAT_TOTAL_TIME_RUNNING = 2, PERF_FORMAT_ID = 4,
        PERF_FORMAT_GROUP = 8, PERF_FORMAT_LOST = 16,

        PERF_RECORD_MMAP = 1, PERF_RECORD_LOST = 2, PERF_RECORD_COMM = 3, PERF_RECORD_EXIT = 4,
        PERF_RECORD_THROTTLE = 5, PERF_RECORD_UNTHROTTLE = 6, PERF_RECORD_FORK = 7,
        PERF_RECORD_READ = 8, PERF_RECORD_SAMPLE = 9, PERF_RECORD_MMAP2 = 10,
        PERF_RECORD_LOST_SAMPLES = 13, PERF_RECORD_SWITCH = 14, PERF_RECORD_SWITCH_CPU_WIDE = 15,
        PERF_RECORD_KSYMBOL = 17, PERF_RECORD_CGROUP = 19, PERF_RECORD_CALLCHAIN_DEFERRED = 22,

        PERF_RECORD_MISC_KERNEL = 1, PERF_RECORD_MISC_USER = 2,
        PERF_RECORD_MISC_COMM_EXEC = 1 << 13, PERF_RECORD_MISC_FORK_EXEC = 1 << 13,
        PERF_RECORD_MISC_MMAP_DATA = 1 << 13, PERF_RECORD_MISC_SWITCH_OUT = 1 << 13,
        PERF_RECORD_MISC_MMAP_BUILD_ID = 1 << 14, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT = 1 << 14,

        PERF_IOC_FLAG_GROUP = 1, PERF_RECORD_KSYMBOL_TYPE_BPF = 1, HW_BREAKPOINT_X = 4,
        PERF_FLAG_PID_CGROUP = 4, PERF_FLAG_FD_CLOEXEC = 8, PERF_PMU_TYPE_SHIFT = 32,
        PERF_ATTR_SIZE_VER7 = 128, PERF_ATTR_SIZE_VER9 = 144, PERF_SAMPLE_BRANCH_HW_INDEX = 1 << 17,
        PERF_SAMPLE_BRANCH_COUNTERS = 1 << 19,

        // The numbers of two requests hold the size of a pointer.
        ENABLE = rustix::ioctl::opcode::none(b'$', 0),
        DISABLE = rustix::ioctl::opcode::none(b'$', 1),
        RESET = rustix::ioctl::opcode::none(b'$', 3),
        PERIOD = rustix::ioctl::opcode::write::<u64>(b'$', 4),
        SET_OUTPUT = rustix::ioctl::opcode::none(b'$', 5),
        SET_FILTER = rustix::ioctl::opcode::write::<usize>(b'$', 6),
        ID = rustix::ioctl::opcode::read::<usize>(b'$', 7),
        SET_BPF = rustix::ioctl::opcode::write::<u32>(b'$', 8),
    }
    u64 {
        PERF_CONTEXT_HV = 32u64.wrapping_neg(), PERF_CONTEXT_KERNEL = 128u64.wrapping_neg(),
        PERF_CONTEXT_USER = 512u64.wrapping_neg(),
        PERF_CONTEXT_USER_DEFERRED = 640u64.wrapping_neg(),
        PERF_CONTEXT_GUEST = 2048u64.wrapping_neg(),
        PERF_CONTEXT_GUEST_KERNEL = 2176u64.wrapping_neg(),
        PERF_CONTEXT_GUEST_USER = 2560u64.wrapping_neg(), PERF_CONTEXT_MAX = 4095u64.wrapping_neg(),
    }
}

// Offsets in two of the kernel's structs, which are the same on every architecture.
pub const ATTR_SIZE_OFFSET: usize = 4;
pub const ATTR_FLAGS_OFFSET: usize = 40;
pub const DATA_HEAD_OFFSET: usize = 1024;
pub const DATA_TAIL_OFFSET: usize = 1032;

#[cfg(not(target_arch = "arm"))]
const _: () = {
    use std::mem::offset_of;

    use perf_event_open_sys::bindings::{perf_event_attr, perf_event_mmap_page};

    assert!(ATTR_SIZE_OFFSET == offset_of!(perf_event_attr, size));
    assert!(ATTR_FLAGS_OFFSET == offset_of!(perf_event_attr, _bitfield_1));
    assert!(DATA_HEAD_OFFSET == offset_of!(perf_event_mmap_page, data_head));
    assert!(DATA_TAIL_OFFSET == offset_of!(perf_event_mmap_page, data_tail));
};
