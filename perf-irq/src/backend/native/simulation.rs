//! A kernel with the native ABI, at the level of system calls. It is written from the proposal's
//! rules with its own offsets and numbers, and shares nothing with the code that it tests.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use libc::{EFAULT, EINVAL, ENOENT, ENOTTY};
use perf_core::testing::{IoctlArg, Syscalls};

const ENABLE: u32 = 0x2400;
const SET_HARDIRQ: u32 = 0x8008_2408;
const DISABLED_BIT: u64 = 1;
const HARDIRQ_BIT: u64 = 1 << 24;
/// The flags that Linux had in January 2014.
const KNOWN_FLAGS: u64 = 7;
const HOUR_NS: u64 = 3_600_000_000_000;

#[derive(Default)]
pub struct Kernel {
    /// How many actions each line has.
    pub lines: HashMap<i32, u32>,
    /// Answers every unknown ioctl with this, as mainline or a seccomp filter would.
    pub constant_answer: Option<i32>,
    pub events: Mutex<HashMap<RawFd, Event>>,
}

#[derive(Clone)]
pub struct Event {
    cpu: i32,
    leader: RawFd,
    on_the_core_pmu: bool,
    hardirq: bool,
    enabled: bool,
    pub masks: Vec<(i32, u64)>,
    count: u64,
}

impl Kernel {
    /// Runs code that costs `cost` of every event: a line's nth action, or else a task.
    pub fn run(&self, cpu: i32, handler: Option<(i32, u32)>, cost: u64) {
        let mut events = self.events.lock().unwrap();
        let before = events.clone();
        for event in events.values_mut().filter(|event| event.cpu == cpu) {
            let is_bound = handler.is_some_and(|(irq, action)| {
                event.masks.iter().any(|(line, mask)| *line == irq && mask >> action & 1 == 1)
            });
            if is_counting(event, &before) && (is_bound || !event.hardirq) {
                event.count += cost;
            }
        }
    }

    fn set_hardirq(&self, fd: RawFd, argument: IoctlArg<'_>) -> Result<(), i32> {
        let IoctlArg::Bytes(bytes) = argument else { return Err(EFAULT) };
        let count = i32::from_ne_bytes(field(bytes, 0)?);
        let mut masks: Vec<(i32, u64)> = Vec::new();
        for entry in 0..usize::try_from(count).or(Err(EINVAL))? {
            let irq = i32::from_ne_bytes(field(bytes, 8 + 16 * entry)?);
            let mask = u64::from_ne_bytes(field(bytes, 16 + 16 * entry)?);
            let actions = *self.lines.get(&irq).ok_or(ENOENT)?;
            match mask {
                _ if mask == 0 || masks.iter().any(|(known, _)| *known == irq) => Err(EINVAL),
                u64::MAX => Ok(()),
                _ if actions == 0 => Err(ENOENT),
                _ if mask.ilog2() >= actions => Err(EINVAL),
                _ => Ok(()),
            }?;
            masks.push((irq, mask));
        }
        let mut events = self.events.lock().unwrap();
        let event = &events[&fd];
        if !event.hardirq || !event.on_the_core_pmu || event.cpu < 0 || is_counting(event, &events)
        {
            return Err(EINVAL);
        }
        events.get_mut(&fd).unwrap().masks = masks;
        Ok(())
    }
}

fn is_counting(event: &Event, all: &HashMap<RawFd, Event>) -> bool {
    event.enabled && all.get(&event.leader).is_none_or(|leader| leader.enabled)
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], i32> {
    bytes.get(offset..).and_then(|rest| rest.first_chunk().copied()).ok_or(EFAULT)
}

impl Syscalls for Kernel {
    fn open(
        &self,
        attr: &[u8],
        pid: i32,
        cpu: i32,
        leader: RawFd,
        flags: u64,
    ) -> io::Result<OwnedFd> {
        let kind = u32::from_ne_bytes(field(attr, 0).unwrap());
        let bits = u64::from_ne_bytes(field(attr, 40).unwrap());
        let hardirq = bits & HARDIRQ_BIT != 0;
        // That kernel's attr ends at 96, and the rest must be 0.
        let is_too_new = flags & !KNOWN_FLAGS != 0 || attr[96..].iter().any(|byte| *byte != 0);
        if is_too_new || (hardirq && pid != -1) {
            return Err(io::Error::from_raw_os_error(EINVAL));
        }
        let fd = OwnedFd::from(File::open("/dev/null")?);
        let (on_the_core_pmu, enabled) = ([0, 3, 4].contains(&kind), bits & DISABLED_BIT == 0);
        // A task's own counter is the spin check's, and this PMU is an honest one.
        let count = if pid == -1 { 0 } else { 1_000_000 };
        let event = Event { cpu, leader, on_the_core_pmu, hardirq, enabled, masks: vec![], count };
        self.events.lock().unwrap().insert(fd.as_raw_fd(), event);
        Ok(fd)
    }

    fn ioctl(&self, fd: RawFd, request: u32, argument: IoctlArg<'_>) -> io::Result<()> {
        let result = match (request, self.constant_answer) {
            (ENABLE, _) => {
                self.events.lock().unwrap().get_mut(&fd).unwrap().enabled = true;
                Ok(())
            }
            (_, Some(0)) => Ok(()),
            (_, Some(errno)) => Err(errno),
            (SET_HARDIRQ, None) => self.set_hardirq(fd, argument),
            _ => Err(ENOTTY),
        };
        result.map_err(io::Error::from_raw_os_error)
    }

    fn read(&self, fd: RawFd, buffer: &mut [u8]) -> io::Result<usize> {
        let words = [self.events.lock().unwrap()[&fd].count, HOUR_NS, HOUR_NS];
        buffer[..24].copy_from_slice(words.map(u64::to_ne_bytes).as_flattened());
        Ok(24)
    }
}
