//! Reads kernel memory, through a program on a tracepoint that the calling thread fires.

use std::ops::RangeInclusive;

use aya::programs::links::FdLink;
use perf_ebpf::layout::{SURVEY_WORDS, Survey};
use perf_ebpf::settings::Settings;

use crate::Error;
use crate::backend::ebpf::host::kernel;
use crate::backend::ebpf::load::object::Loaded;
use crate::backend::ebpf::load::table::Table;
use crate::thread::signal::SelfSignal;

const PIECE: u64 = 8 * SURVEY_WORDS as u64;
/// An interrupt can fire the same tracepoint in our thread first.
const TRIES: usize = 32;

/// A copy of some kernel memory. Beyond its end it reads as zeros.
pub(super) struct Block {
    pub address: u64,
    pub bytes: Vec<u8>,
    pointer_size: usize,
}

impl Block {
    fn number(&self, at: usize, size: usize) -> u64 {
        let bytes = self.bytes.get(at..at + size).unwrap_or_default();
        bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    pub fn u8(&self, at: usize) -> u8 {
        self.number(at, 1) as u8
    }

    pub fn u32(&self, at: usize) -> u32 {
        self.number(at, 4) as u32
    }

    pub fn u64(&self, at: usize) -> u64 {
        self.number(at, 8)
    }

    pub fn pointer(&self, at: usize) -> u64 {
        self.number(at, self.pointer_size)
    }

    /// The offsets at which a pointer can be.
    pub fn slots(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        (0..self.bytes.len()).step_by(self.pointer_size)
    }

    /// The same for an `int`.
    pub fn ints(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.bytes.len()).step_by(4)
    }

    pub fn has_text(&self, at: usize, text: &str) -> bool {
        self.bytes.get(at..).is_some_and(|bytes| bytes.starts_with(text.as_bytes()))
    }

    /// Whether a `struct list_head` here points to itself.
    pub fn has_empty_list(&self, at: usize) -> bool {
        [at, at + self.pointer_size].iter().all(|it| self.pointer(*it) == self.address + at as u64)
    }
}

/// A 32-bit kernel maps devices above this. On Arm that area ends at a fixed address; elsewhere a little lower.
fn end_of_low_memory() -> u64 {
    const VMALLOC_END: u64 = 0xff80_0000;
    let text = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let total = text.lines().find_map(|line| line.strip_prefix("VmallocTotal:"));
    let kibibytes = total.and_then(|it| it.split_whitespace().next()?.parse::<u64>().ok());
    VMALLOC_END.saturating_sub(kibibytes.unwrap_or(0) << 10)
}

/// A thread as the kernel knows it.
#[derive(Clone, Copy, Default)]
pub(super) struct Thread {
    pub task: u64,
    /// An address on its kernel stack.
    pub stack: u64,
    /// In the initial pid namespace.
    pub ids: u64,
}

pub(super) struct Memory {
    _signals: FdLink,
    object: Loaded,
    table: Table<Survey>,
    addresses: RangeInclusive<u64>,
    /// The thread that opened it.
    pub own: Thread,
}

impl Memory {
    pub fn open() -> Result<Self, Error> {
        // Nothing tells yet whether this kernel charges BPF to that limit.
        kernel::lift_locked_memory_limit();
        let mut settings = Settings::default();
        kernel::read_pid_namespace(&mut settings);
        let mut object = Loaded::new(&settings, &[], 0)?;
        let unusable = || {
            Error::machine(
                "the kernel's signal_generate tracepoint does not work; boot one built with CONFIG_BPF_EVENTS=y",
            )
        };
        let _signals = object.attach("survey", "signal_generate")?.ok_or_else(unusable)?;
        let table = object.table("SURVEY")?;
        let mut memory =
            Self { _signals, object, table, addresses: 1 << 63..=u64::MAX, own: Thread::default() };
        memory.own = memory.calling_thread().ok_or_else(unusable)?;
        if memory.pointer_size() == 4 {
            // The kernel lies above our own stack.
            memory.addresses = &raw const settings as u64..=end_of_low_memory();
        }
        Ok(memory)
    }

    pub fn pointer_size(&self) -> usize {
        if self.own.stack >> 32 == 0 { 4 } else { 8 }
    }

    /// Whether it is aligned, and can be the address of the kernel's own memory.
    pub fn is_pointer(&self, word: u64) -> bool {
        word.is_multiple_of(4) && self.addresses.contains(&word)
    }

    /// The program's answer, if `fire` made the calling thread pass a tracepoint that it is attached to.
    fn ask(&self, address: u64, size: u64, fire: impl FnOnce()) -> Option<&Survey> {
        let survey = self.table.get(0)?;
        survey.address.set(address);
        survey.size.set(size);
        let thread = rustix::thread::gettid().as_raw_pid() as u64;
        survey.ids.set(u64::from(std::process::id()) << 32 | thread);
        fire();
        (survey.ids.take() == 0).then_some(survey)
    }

    fn copy(&self, address: u64, size: u64, fire: impl FnOnce()) -> Option<Block> {
        let survey = self.ask(address, size, fire).filter(|it| it.is_copied.is_set())?;
        let bytes = survey.bytes.iter().flat_map(|word| word.get().to_le_bytes());
        Some(Block {
            address: if address == 0 { survey.argument.get() } else { address },
            bytes: bytes.take(size as usize).collect(),
            pointer_size: self.pointer_size(),
        })
    }

    pub fn calling_thread(&self) -> Option<Thread> {
        let signal = SelfSignal::block();
        let survey = self.ask(0, 0, || signal.send())?;
        let (stack, ids) = (survey.stack.get(), survey.kernel_ids.get());
        // The helper extends the sign of a 32-bit pointer.
        let mask = if stack >> 32 == 0 { u32::MAX.into() } else { u64::MAX };
        Some(Thread { task: survey.task.get() & mask, stack, ids })
    }

    /// As much of `size` bytes as is mapped.
    pub fn read(&self, address: u64, size: usize) -> Block {
        let signal = SelfSignal::block();
        let mut block = Block { address, bytes: Vec::new(), pointer_size: self.pointer_size() };
        while address != 0 && block.bytes.len() < size {
            let at = address.wrapping_add(block.bytes.len() as u64);
            let length = (PIECE - at % PIECE).min((size - block.bytes.len()) as u64);
            let Some(piece) = self.copy(at, length, || signal.send()) else { break };
            block.bytes.extend(piece.bytes);
        }
        block
    }

    pub fn read_pointer(&self, address: u64) -> u64 {
        self.read(address, self.pointer_size()).pointer(0)
    }

    pub fn has_string(&self, address: u64, text: &str) -> bool {
        self.read(address, text.len() + 1).has_text(0, &format!("{text}\0"))
    }

    /// Attaches the program to another tracepoint, and tries `find` until that gives something.
    pub fn watch<T>(&mut self, tracepoint: &str, find: impl Fn(&Self) -> Option<T>) -> Option<T> {
        let _link = self.object.attach("survey", tracepoint).ok()??;
        (0..TRIES).find_map(|_| find(self))
    }

    /// What the first argument of the [watched](Self::watch) tracepoint points to, as `fire` passes it.
    pub fn catch<T>(&self, size: u64, fire: impl FnOnce() -> T) -> Option<Block> {
        self.copy(0, size, || drop(fire()))
    }
}
