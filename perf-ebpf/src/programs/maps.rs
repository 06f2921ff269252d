//! The maps. The loader sizes them all from the machine and the request.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray, HashMap, PerfEventArray};
use perf_ebpf::Word;
use perf_ebpf::layout::{
    CallRecord, Cpu, Details, Distribution, Handoff, IndexEntry, LateWakeup, LedgerPage, PartStack,
    Relay, Row, Sleepers, Survey, TaskState, TimerInterrupt, Window, WindowRecord, watched,
};

/// By CPU number, then one entry for calibration.
#[map]
pub static CPUS: Array<Cpu> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// One for each measured CPU, then one for calibration.
#[map]
pub static DETAILS: Array<Details> = Array::with_max_entries(1, BPF_F_MMAPABLE);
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
/// What a task had open when it was switched out, by its address, and a call that awaits a secondary
/// thread, by that action's. It is preallocated, and only the task switch program uses it.
#[map]
pub static PARKED: HashMap<u64, TaskState> = HashMap::with_max_entries(1, 0);
/// The same for its parts.
#[map]
pub static PARKED_PARTS: HashMap<u64, PartStack> = HashMap::with_max_entries(1, 0);
/// See `Machine::wakeup`.
#[map]
pub static WAKEUPS: Array<[Word; 3]> = Array::with_max_entries(1, 0);
#[map]
pub static LEDGER: Array<LedgerPage> = Array::with_max_entries(1, 0);
#[map]
pub static WATCHED: Array<[u8; watched::PAGE]> = Array::with_max_entries(1, 0);
#[map]
pub static CGROUPS: CgroupArray = CgroupArray::with_max_entries(1, 0);
/// The records of all trace rings.
#[map]
pub static CALLS: Array<CallRecord> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// As `CPUS`.
#[map]
pub static WINDOWS: Array<Window> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// The records of the windows' rings.
#[map]
pub static WINDOW_RECORDS: Array<WindowRecord> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static TIMER_IRQS: Array<TimerInterrupt> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static LATE_WAKEUPS: Array<LateWakeup> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static SLEEPERS: Array<Sleepers> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static HANDOFFS: Array<Handoff> = Array::with_max_entries(1, 0);
#[map]
pub static RELAYS: Array<Relay> = Array::with_max_entries(1, 0);
#[map]
pub static SURVEY: Array<Survey> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// By CPU: the event that writes marks into the sample ring.
#[map]
pub static MARKS: PerfEventArray<u64> = PerfEventArray::new(0);
