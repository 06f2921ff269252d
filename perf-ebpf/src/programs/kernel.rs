//! The running kernel as a [`Machine`]. All of the programs' unsafe code is here.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ffi::c_void;
use core::mem::{MaybeUninit, offset_of, size_of};
use core::ptr;

use aya_ebpf::bindings::{BPF_F_CURRENT_CPU, bpf_perf_event_value, bpf_pidns_info};
use aya_ebpf::helpers::generated as helpers;
use aya_log_ebpf::debug;
use perf_ebpf::layout::{
    CallRecord, Cpu, Details, Distribution, Extra, IndexEntry, Key, LedgerPage, Loss, PartStack,
    Process, Row, STACK_FRAMES, SURVEY_WORDS, SampleMark, TaskState, WAKE_TIME_BITS, Window,
    WindowRecord, line, link, task_kind, unit, watched,
};
use perf_ebpf::settings::{Configured, Number, load_at, narrow, tier};
use perf_ebpf::{Action, Handler, Machine, Queues, ThreadWakeup, Word, Words};

use crate::maps;

const IFF_LOOPBACK: u64 = 8;
pub const IRQTF_RUNTHREAD: u64 = 1;
const PF_EXITING: u64 = 4;
pub const PF_KTHREAD: u64 = 0x20_0000;

#[derive(Clone, Copy)]
pub struct Kernel<const TIER: u8>;

impl<const TIER: u8> Configured for Kernel<TIER> {
    const TIER: u8 = TIER;
}

pub const FULL: Kernel<{ tier::FULL }> = Kernel;

fn raw<T>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}

/// Reads kernel memory. A failed read gives zeros.
#[inline(always)]
pub fn peek<T: Copy + Into<u64>>(address: u64) -> u64 {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the address, and writes all of `value` whether or not it fails.
    unsafe {
        helpers::bpf_probe_read_kernel(
            value.as_mut_ptr().cast(),
            size_of::<T>() as u32,
            address as _,
        );
        value.assume_init().into()
    }
}

/// Reads a pointer or a `long`.
#[inline(always)]
pub fn pointer(address: u64) -> u64 {
    narrow(peek::<u64>(address))
}

/// Fills words from kernel memory, or on failure with zeros.
#[inline(always)]
fn fill<T: Words>(words: &T, size: u64, address: u64) -> bool {
    if size > size_of::<T>() as u64 {
        return false;
    }
    // SAFETY: `size` is within `words`, which are cells that can hold any bytes.
    unsafe { helpers::bpf_probe_read_kernel(raw(words), size as u32, address as _) == 0 }
}

/// A `struct irqaction` that is an argument of a BTF tracepoint, so its members take no helper to read.
#[derive(Clone, Copy)]
pub struct TypedAction(pub u64);

impl TypedAction {
    #[inline(always)]
    fn member<const OFFSET: u64>(self) -> u64 {
        // SAFETY: the verifier checks the load against the kernel's BTF.
        unsafe { load_at::<OFFSET>(self.0) }
    }
}

impl Handler for TypedAction {
    #[inline(always)]
    fn address(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn next(self) -> u64 {
        self.member::<{ Number::action_next as u64 }>()
    }

    #[inline(always)]
    fn dev_id(self) -> u64 {
        self.member::<{ Number::action_dev_id as u64 }>()
    }

    #[inline(always)]
    fn name(self) -> u64 {
        self.member::<{ Number::action_name as u64 }>()
    }
}

/// Any `struct irqaction`, read with one helper into a CPU's state.
#[derive(Clone, Copy)]
pub struct CopiedAction<'a> {
    address: u64,
    cpu: &'a Cpu,
}

impl<'a> CopiedAction<'a> {
    #[inline(always)]
    pub fn new(cpu: &'a Cpu, address: u64) -> Self {
        fill(&cpu.action, FULL.action_size(), address);
        Self { address, cpu }
    }

    #[inline(always)]
    fn member(self, offset: u64) -> u64 {
        narrow(self.cpu.action.get(offset as usize / 8).map_or(0, Word::get) >> (offset % 8 * 8))
    }
}

impl Handler for CopiedAction<'_> {
    #[inline(always)]
    fn address(self) -> u64 {
        self.address
    }

    #[inline(always)]
    fn next(self) -> u64 {
        self.member(FULL.action_next())
    }

    #[inline(always)]
    fn dev_id(self) -> u64 {
        self.member(FULL.action_dev_id())
    }

    #[inline(always)]
    fn name(self) -> u64 {
        self.member(FULL.action_name())
    }
}

#[inline(always)]
pub fn element<T>(map: &aya_ebpf::maps::Array<T>, index: u64) -> Option<&'static T> {
    // SAFETY: an array's elements live as long as the program.
    map.get_ptr(index as u32).map(|element| unsafe { &*element })
}

impl<const TIER: u8> Kernel<TIER> {
    /// Reads a member of a tracepoint's argument, or of what such a member points to. In a BTF
    /// tracepoint that takes no helper.
    #[inline(always)]
    pub fn member<T: Copy + Into<u64>>(self, address: u64, offset: u64) -> u64 {
        if TIER == tier::UNTYPED {
            return peek::<T>(address + offset);
        }
        // SAFETY: the verifier checks the load against the kernel's BTF.
        unsafe { ((address + offset) as *const T).read_volatile().into() }
    }

    #[inline(always)]
    pub fn cpu_number(self) -> u32 {
        // SAFETY: the helper takes no argument.
        unsafe { helpers::bpf_get_smp_processor_id() }
    }

    #[inline(always)]
    pub fn cpu(self, number: u64) -> Option<&'static Cpu> {
        self.any_cpu(number).filter(|cpu| cpu.measured.is_set())
    }

    /// A CPU's state, whether it is measured or not.
    #[inline(always)]
    pub fn any_cpu(self, number: u64) -> Option<&'static Cpu> {
        element(&maps::CPUS, number)
    }

    #[inline(always)]
    pub fn this_cpu(self) -> Option<&'static Cpu> {
        self.cpu(self.cpu_number().into())
    }

    #[inline(always)]
    pub fn line(self, irq: u32) -> u64 {
        element(&maps::LINES, irq.into()).map_or(line::WANTED, Word::get)
    }

    /// The thread id below the process id, in the initial namespace.
    #[inline(always)]
    pub fn ids(self) -> u64 {
        // SAFETY: the helper takes no argument.
        unsafe { helpers::bpf_get_current_pid_tgid() }
    }

    #[inline(always)]
    pub fn current_task(self) -> u64 {
        // SAFETY: the helper takes no argument. It extends the sign of a 32-bit pointer.
        narrow(unsafe { helpers::bpf_get_current_task() })
    }

    /// [`ids`](Self::ids) in our own namespace, if the task is in it.
    #[inline(always)]
    pub fn ids_in_namespace(self) -> Option<u64> {
        let mut ids = bpf_pidns_info { pid: 0, tgid: 0 };
        let (device, inode) = (self.pid_namespace_device(), self.pid_namespace_inode());
        // SAFETY: the size is that of `ids`.
        let error = unsafe {
            helpers::bpf_get_ns_current_pid_tgid(
                device,
                inode,
                &mut ids,
                size_of::<bpf_pidns_info>() as u32,
            )
        };
        (error == 0).then_some(u64::from(ids.tgid) << 32 | u64::from(ids.pid))
    }

    /// A task's entry in the table of watched ones.
    #[inline(always)]
    pub fn watched_flags(self, id: u64) -> Option<&'static Cell<u8>> {
        let page = maps::WATCHED.get_ptr_mut((id / watched::PAGE as u64) as u32)?;
        // SAFETY: an array's elements live as long as the program, and a cell is laid out as its byte.
        let page: &[Cell<u8>; watched::PAGE] = unsafe { &*page.cast() };
        perf_ebpf::element(page, id % watched::PAGE as u64)
    }

    #[inline(always)]
    pub fn is_listed(self, ids: u64, namespace: u64) -> bool {
        let has = |id: u64, flag: u8| {
            self.watched_flags(id + namespace).is_some_and(|flags| flags.get() & flag != 0)
        };
        self.watch_processes() != 0 && has(ids >> 32, watched::PROCESS)
            || self.watch_threads() != 0 && has(ids & 0xffff_ffff, watched::THREAD)
    }

    /// Whether the current task is a watched process or thread, whatever its cgroup.
    #[inline(always)]
    pub fn current_is_listed(self) -> bool {
        self.is_listed(self.ids(), 0)
            || self.pid_namespace_inode() != 0
                && self.ids_in_namespace().is_some_and(|ids| self.is_listed(ids, watched::IDS))
    }

    /// Starts to watch the current process, if it was listed as waiting for its exec.
    #[inline(always)]
    pub fn watch_after_exec(self) -> Option<()> {
        let id = self.ids() >> 32;
        let listed = match self.pid_namespace_inode() {
            0 => id,
            _ => (self.ids_in_namespace()? >> 32) + watched::IDS,
        };
        self.watched_flags(listed).filter(|flags| flags.get() == watched::FROM_EXEC)?.set(0);
        self.watched_flags(id)?.set(watched::PROCESS);
        Some(())
    }

    /// The [`task_kind`] of the thread that a task's name claims it to be.
    #[inline(always)]
    pub fn kind_by_name(self, task: u64) -> Option<u64> {
        let name = peek::<u64>(task + self.task_comm());
        let starts_with = |start: &[u8; 8], bytes: u64| {
            name << (64 - 8 * bytes) == u64::from_le_bytes(*start) << (64 - 8 * bytes)
        };
        if starts_with(b"irq/....", 4) {
            return Some(task_kind::IRQ);
        }
        (self.napi() != 0 && (starts_with(b"napi/...", 5) || starts_with(b"backlog_", 8)))
            .then_some(task_kind::NAPI)
    }

    /// The address of the function that an fentry program is attached to.
    #[inline(always)]
    pub fn traced_function(self, context: *mut c_void) -> u64 {
        // SAFETY: `context` is the program's own.
        unsafe { helpers::bpf_get_func_ip(context) }
    }

    #[inline(always)]
    pub fn read_short_name(self, address: u64, name: &[Word; 2]) {
        fill(name, 16, address);
    }

    #[inline(always)]
    pub fn read_memory(self, address: u64, size: u64, words: &[Word; SURVEY_WORDS]) -> bool {
        fill(words, size, address)
    }

    /// The kernel stack, or zeros. It takes a buffer of each CPU's, and no lock.
    #[inline(always)]
    pub fn read_stack(self, context: *mut c_void, frames: &[Word; STACK_FRAMES]) {
        // SAFETY: `context` is the program's own, and the size is that of `frames`.
        unsafe { helpers::bpf_get_stack(context, raw(frames), size_of_val(frames) as u32, 0) };
    }

    /// Writes a mark, with its first `members` members, into this CPU's sample ring.
    #[inline(always)]
    pub fn write_mark(self, context: *mut c_void, mark: &SampleMark, members: u64) -> bool {
        let size = offset_of!(SampleMark, members) as u64 + 8 * members;
        // SAFETY: `context` is the program's own, and the verifier checks `size` against `mark`.
        unsafe {
            helpers::bpf_perf_event_output(
                context,
                raw(&maps::MARKS),
                BPF_F_CURRENT_CPU,
                raw(mark),
                size,
            ) == 0
        }
    }
}

impl<const TIER: u8> Machine for Kernel<TIER> {
    #[inline(always)]
    fn clock(self) -> u64 {
        // SAFETY: the helper takes no argument.
        unsafe { helpers::bpf_ktime_get_ns() }
    }

    #[inline(always)]
    fn tick(self) -> u64 {
        // SAFETY: the helper takes no argument.
        unsafe { helpers::bpf_jiffies64() }
    }

    #[inline(always)]
    fn read_count(self, counter: u64) -> Option<u64> {
        // SAFETY: the map is a perf event array.
        let count = unsafe { helpers::bpf_perf_event_read(self.counter_map() as _, counter) };
        // The helper folds its errors into the count.
        if count >= -4095i64 as u64 {
            core::hint::cold_path();
            return None;
        }
        Some(count)
    }

    #[inline(always)]
    fn read_timed(self, counter: u64) -> Option<[u64; 3]> {
        let mut value = MaybeUninit::<bpf_perf_event_value>::uninit();
        let size = size_of::<bpf_perf_event_value>() as u32;
        // SAFETY: the map is a perf event array, and the helper writes all of `value`.
        unsafe {
            let error = helpers::bpf_perf_event_read_value(
                self.counter_map() as _,
                counter,
                value.as_mut_ptr(),
                size,
            );
            let value = value.assume_init();
            (error == 0).then_some([value.counter, value.enabled, value.running])
        }
    }

    #[inline(always)]
    fn run_unused_code(self) {
        let mut comm = MaybeUninit::<[u8; 16]>::uninit();
        // SAFETY: the size is that of `comm`. It takes no lock, and an interrupt has no other use
        // for its page of code, or for the line that it reads.
        unsafe { helpers::bpf_get_current_comm(comm.as_mut_ptr().cast(), 16) };
    }

    #[inline(always)]
    fn row(self, id: u64) -> Option<&'static Row> {
        element(&maps::ROWS, id.wrapping_sub(1))
    }

    #[inline(always)]
    fn details(self, cpu: &Cpu) -> Option<&'static Details> {
        element(&maps::DETAILS, cpu.details.get())
    }

    #[inline(always)]
    fn index_entry(self, position: u64) -> Option<&'static IndexEntry> {
        element(&maps::ROW_INDEX, position)
    }

    #[inline(always)]
    fn distribution(self, row: u64, which: Extra) -> Option<&'static Distribution> {
        match which {
            Extra::Latency => element(&maps::LATENCIES, row.wrapping_sub(1)),
            Extra::Event => element(&maps::EVENT_COUNTS, row.wrapping_sub(1)),
        }
    }

    #[inline(always)]
    fn call_record(self, index: u64) -> Option<&'static CallRecord> {
        element(&maps::CALLS, index)
    }

    #[inline(always)]
    fn window_of(self, cpu: &Cpu) -> Option<&'static Window> {
        element(&maps::WINDOWS, cpu.window.get())
    }

    #[inline(always)]
    fn window_record(self, index: u64) -> Option<&'static WindowRecord> {
        element(&maps::WINDOW_RECORDS, index)
    }

    #[inline(always)]
    fn ledger_page(self, index: u64) -> Option<&'static LedgerPage> {
        element(&maps::LEDGER, index)
    }

    #[inline(always)]
    fn log(self, loss: Loss, context: u64) {
        log_loss(loss as u64, context);
    }

    #[inline(always)]
    fn describe_action(self, cpu: &Cpu, action: u64, key: &Key) -> Action {
        let copy = CopiedAction::new(cpu, action);
        let member = |offset: u64| copy.member(offset);
        key.dev_id.set(member(self.action_dev_id()));
        key.handler.set(member(self.action_handler()));
        key.thread_flags.set(member(self.action_thread_flags()));
        Action {
            irq: member(self.action_irq()) as u32,
            name: member(self.action_name()),
            thread_fn: member(self.action_thread_fn()),
        }
    }

    #[inline(always)]
    fn read_name(self, address: u64, key: &Key) -> u64 {
        key.name.iter().for_each(|word| word.set(0));
        let size = size_of_val(&key.name) as u32;
        // SAFETY: the size is that of the name, and the helper checks the address.
        let size =
            unsafe { helpers::bpf_probe_read_kernel_str(raw(&key.name), size, address as _) };
        // An error comes out as a length that nothing has room for.
        (size as u64).wrapping_sub(1)
    }

    #[inline(always)]
    fn read_name_words(self, cpu: &Cpu, address: u64, bytes: u64) -> bool {
        fill(&cpu.name, bytes, address)
    }

    #[inline(always)]
    fn describe_napi(self, napi: u64, key: &Key) -> u64 {
        if napi == 0 {
            key.name.iter().for_each(|word| word.set(0));
            key.name[0].set(u64::from_le_bytes(*b"backlog\0"));
            return 0;
        }
        if self.napi_dev() == 0 {
            // Then `napi` is the thread, whose name has the device's.
            self.read_name(napi + self.task_comm() + "napi/".len() as u64, key);
            return 0;
        }
        self.read_name(pointer(napi + self.napi_dev()) + self.net_device_name(), key);
        if self.by_function() == 0 { 0 } else { pointer(napi + self.napi_poll()) }
    }

    #[inline(always)]
    fn read_device_name(self, device: u64, unit: u64, key: &Key) {
        if unit == unit::PACKETS {
            fill(&key.name, 16, device + self.net_device_name());
            key.name[2..4].iter().for_each(|word| word.set(0));
        } else {
            fill(&key.name, 32, device + self.disk_name());
        }
    }

    #[inline(always)]
    fn network_namespace(self, device: u64) -> u64 {
        if self.net_device_net() == 0 {
            return 0;
        }
        peek::<u32>(pointer(device + self.net_device_net()) + self.net_inode())
    }

    #[inline(always)]
    fn link_of(self, device: u64) -> u64 {
        if pointer(device + self.net_device_link_ops()) == 0 {
            let is_loopback = peek::<u32>(device + self.net_device_flags()) & IFF_LOOPBACK != 0;
            return if is_loopback { link::LOOPBACK } else { link::HARDWARE };
        }
        let peer_of = |device: u64| pointer(device + self.net_device_private());
        let peer = peer_of(device);
        let end = if peer_of(peer) == device { device.min(peer) } else { device };
        self.network_namespace(end) << 20 ^ peek::<u32>(end + self.net_device_index()) << 1
    }

    #[inline(always)]
    fn merges_packets(self, device: u64) -> bool {
        let polls = device + self.net_device_polls();
        // A Wi-Fi device has no polls of its own.
        pointer(polls) != polls
            || pointer(device + self.net_device_link_ops()) == 0
                && peek::<u32>(device + self.net_device_flags()) & IFF_LOOPBACK == 0
    }

    #[inline(always)]
    fn receive_queues(self, device: u64) -> Queues {
        if peek::<u32>(device + self.net_device_rx_queues()) == 1 {
            Queues::One
        } else if pointer(device + self.net_device_link_ops()) == 0 {
            Queues::Recorded
        } else {
            Queues::Unknown
        }
    }

    #[inline(always)]
    fn has_xdp(self, device: u64) -> bool {
        let state = device + self.net_device_xdp();
        pointer(state) | pointer(state + (8 >> self.narrow_pointers())) != 0
    }

    #[inline(always)]
    fn describe_current(self, process: &Process) {
        describe_current(process);
    }

    #[inline(always)]
    fn current_cgroup(self) -> u64 {
        // SAFETY: the helper takes no argument.
        unsafe { helpers::bpf_get_current_cgroup_id() }
    }

    #[inline(always)]
    fn current_is_watched(self) -> bool {
        current_is_watched() != 0
    }

    #[inline(always)]
    fn current_is_idle(self) -> bool {
        self.ids() == 0
    }

    #[inline(always)]
    fn current_is_ksoftirqd(self, cpu: &Cpu) -> bool {
        let task = self.current_task();
        if task == cpu.softirq_host.get() {
            return false;
        }
        core::hint::cold_path();
        if task == cpu.ksoftirqd.get() {
            return true;
        }
        let is_ksoftirqd = peek::<u64>(task + self.task_comm()) == u64::from_ne_bytes(*b"ksoftirq")
            && peek::<u32>(task + self.task_flags()) & PF_KTHREAD != 0;
        if is_ksoftirqd { &cpu.ksoftirqd } else { &cpu.softirq_host }.set(task);
        is_ksoftirqd
    }

    #[inline(always)]
    fn as_measured_thread(self, task: u64) -> Option<ThreadWakeup> {
        let kind = self.kind_by_name(task)?;
        // Any task can take such a name, and before Linux 5.17 could choose the address that is read next.
        if peek::<u32>(task + self.task_flags()) & PF_KTHREAD == 0 {
            return None;
        }
        let action = pointer(pointer(task + self.task_kthread()) + self.kthread_data());
        if kind == task_kind::NAPI {
            let napi = if self.napi_dev() != 0 && pointer(action + self.napi_thread()) == task {
                action
            } else if peek::<u8>(task + self.task_comm()) == u64::from(b'b') {
                0
            } else {
                (self.napi_dev() == 0).then_some(task)?
            };
            return Some(ThreadWakeup { action: napi | task_kind::NAPI, has_work: true });
        }
        (pointer(action + self.action_thread()) == task).then(|| ThreadWakeup {
            action,
            has_work: pointer(action + self.action_thread_flags()) & IRQTF_RUNTHREAD != 0,
        })
    }

    #[inline(always)]
    fn is_secondary_thread(self, task: u64, key: &Key) -> bool {
        // Only its name tells: `irq/LINE-s-NAME`, where the first thread has `irq/LINE-NAME`.
        let mark = u64::from(u16::from_ne_bytes(*b"s-"));
        let line = key.context.get() & 0xffff_ffff;
        let exceeds = |limit: u64| perf_ebpf::opaque(limit.wrapping_sub(line)) >> 63;
        let digits = 1 + exceeds(9) + exceeds(99) + exceeds(999) + exceeds(9999);
        let name_has_mark = key.name[0].get() & 0xffff == mark;
        let offset = "irq/-".len() as u64 + digits + 2 * u64::from(name_has_mark);
        peek::<u16>(task + self.task_comm() + offset) == mark
    }

    #[inline(always)]
    fn woken_secondary(self, action: u64) -> Option<u64> {
        let secondary = pointer(action + self.action_secondary());
        let is_woken = || pointer(secondary + self.action_thread_flags()) & IRQTF_RUNTHREAD != 0;
        (secondary != 0 && is_woken()).then_some(secondary)
    }

    #[inline(always)]
    fn state_of(self, task: u64) -> u64 {
        peek::<u32>(task + self.task_state())
    }

    #[inline(always)]
    fn saved_stack_pointer(self, task: u64) -> u64 {
        if self.task_stack_pointer() == 0 { 0 } else { pointer(task + self.task_stack_pointer()) }
    }

    #[inline(always)]
    fn has_started(self, task: u64) -> bool {
        // The thread queues its own clean-up just before its loop.
        pointer(task + self.task_works()) != 0
    }

    #[inline(always)]
    fn wakeup(self, address: u64) -> Option<&'static [Word; 3]> {
        element(
            &maps::WAKEUPS,
            address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - WAKE_TIME_BITS),
        )
    }

    #[inline(always)]
    fn park(self, address: u64, state: &TaskState) -> bool {
        maps::PARKED.insert(address, state, 0).is_ok()
    }

    #[inline(always)]
    fn parked(self, address: u64) -> Option<&'static TaskState> {
        // SAFETY: the map is preallocated, so its values stay in place, and they are made of cells.
        maps::PARKED.get_ptr(address).map(|state| unsafe { &*state })
    }

    #[inline(always)]
    fn discard_parked(self, address: u64) -> bool {
        maps::PARKED.remove(address).is_ok()
    }

    #[inline(always)]
    fn unpark(self, address: u64, state: &TaskState) -> bool {
        let Some(saved) = self.parked(address) else { return false };
        fill(state, size_of::<TaskState>() as u64, raw(saved) as u64);
        self.discard_parked(address);
        true
    }

    #[inline(always)]
    fn park_parts(self, task: u64, stack: &PartStack) -> bool {
        maps::PARKED_PARTS.insert(task, stack, 0).is_ok()
    }

    #[inline(always)]
    fn unpark_parts(self, task: u64, stack: &PartStack) {
        let Some(saved) = maps::PARKED_PARTS.get_ptr(task) else { return };
        fill(stack, size_of::<PartStack>() as u64, saved as u64);
        let _ = maps::PARKED_PARTS.remove(task);
    }
}

#[inline(never)]
fn describe_current(process: &Process) {
    let m = FULL;
    let ids = m.ids();
    process.pid.set(ids >> 32);
    if m.pid_namespace_inode() != 0 && ids != 0 {
        process.pid.set(m.ids_in_namespace().map_or(Process::FOREIGN, |ids| ids >> 32));
    }
    fill(&process.comm, 16, pointer(m.current_task() + m.task_group_leader()) + m.task_comm());
}

#[inline(never)]
fn current_is_watched() -> u64 {
    let m = FULL;
    let under = |cgroup: u64| {
        // SAFETY: the map is a cgroup array.
        unsafe { helpers::bpf_current_task_under_cgroup(raw(&maps::CGROUPS), cgroup as u32) == 1 }
    };
    let has_lost_its_counters = || {
        let task = m.current_task();
        peek::<u32>(task + m.task_flags()) & PF_EXITING != 0
            && (m.task_perf_context() == 0 || pointer(task + m.task_perf_context()) == 0)
    };
    let is_listed =
        m.current_is_listed() && !(m.watch_while_counted() != 0 && has_lost_its_counters());
    (is_listed || (0..m.watch_cgroups()).any(under)).into()
}

#[inline(never)]
fn log_loss(loss: u64, context: u64) {
    // Each use of the macro is some 400 instructions, so there is one, and user space has the legend.
    let (cpu, kind, number) = (FULL.cpu_number(), context >> 32, context as u32);
    debug!((), "CPU {}: loss {} in context {}:{}", cpu, loss, kind, number);
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses any program that can get here.
    loop {}
}
