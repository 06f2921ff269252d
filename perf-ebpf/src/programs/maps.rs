//! The maps. The loader sizes them all from the machine and the request.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray, HashMap, PerfEventArray, RingBuf};
use perf_ebpf::Word;
use perf_ebpf::layout::{Cpu, Distribution, IndexEntry, Row, TaskState};

/// By CPU number, then one entry for calibration.
#[map]
pub static CPUS: Array<Cpu> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static ROWS: Array<Row> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static ROW_INDEX: Array<IndexEntry> = Array::with_max_entries(1, 0);
#[map]
pub static LATENCIES: Array<Distribution> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static EVENT_COUNTS: Array<Distribution> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static LINES: Array<Word> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// The counted events of each CPU, or the members of a sampled group.
#[map]
pub static COUNTERS: PerfEventArray<u64> = PerfEventArray::new(0);
/// By `struct task_struct`: what a task had open when it was switched out.
#[map]
pub static PARKED: HashMap<u64, TaskState> = HashMap::with_max_entries(1, 0);
/// By `struct task_struct`: when an interrupt thread was woken.
#[map]
pub static WAKE_TIMES: HashMap<u64, u64> = HashMap::with_max_entries(1, 0);
#[map]
pub static WATCHED: HashMap<u64, u64> = HashMap::with_max_entries(1, 0);
#[map]
pub static CGROUPS: CgroupArray = CgroupArray::with_max_entries(1, 0);
#[map]
pub static CALLS: RingBuf = RingBuf::with_byte_size(4096, 0);
/// By CPU: the event that writes marks into the sample ring.
#[map]
pub static MARKS: PerfEventArray<u64> = PerfEventArray::new(0);
