use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::syscalls::Kernel;
use super::{Counter, OpenError, OpenErrorKind, TIME_ENABLED, TIME_RUNNING, diagnose};
use crate::sys as abi;
use crate::system::raise_descriptor_limit;
use crate::{Attr, Event, EventClass, Instance};

/// The format `long` of Arm's core PMUs, in `config1`.
const ARM_LONG: u64 = 1;

/// Says what a counter is to watch, and opens it.
///
/// ```
/// use perf_core::{EventList, OpenOptions};
///
/// let events: EventList = "page-faults:u".parse()?;
/// for event in events.events() {
///     let Ok(counter) = OpenOptions::this_thread().open(event) else { continue };
///     counter.enable()?;
///     println!("{}: {:?}", event.name(), counter.read()?);
/// }
/// # Ok::<(), perf_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct OpenOptions<'a> {
    pub(super) task: Option<u32>,
    cgroup: Option<BorrowedFd<'a>>,
    pub(super) cpu: Option<u32>,
    pub(super) leader: Option<&'a Counter>,
    pinned: Option<bool>,
    inherit: bool,
    enable_on_exec: bool,
    wide: bool,
    adjust: fn(&mut Attr),
}

impl<'a> OpenOptions<'a> {
    const NOTHING: Self = Self {
        task: None,
        cgroup: None,
        cpu: None,
        leader: None,
        pinned: None,
        inherit: false,
        enable_on_exec: false,
        wide: false,
        adjust: |_| {},
    };

    /// Everything that runs on one CPU.
    pub fn cpu(cpu: u32) -> Self {
        Self::NOTHING.on_cpu(cpu)
    }

    /// One thread, wherever it runs.
    pub fn task(tid: u32) -> Self {
        Self { task: Some(tid), ..Self::NOTHING }
    }

    /// The calling thread, wherever it runs.
    pub fn this_thread() -> Self {
        Self::task(0)
    }

    /// The tasks of the cgroup whose directory is open as `dir`, on one CPU.
    pub fn cgroup(dir: BorrowedFd<'a>, cpu: u32) -> Self {
        Self { cgroup: Some(dir), ..Self::cpu(cpu) }
    }

    /// Counts only while the task is on this CPU.
    pub fn on_cpu(self, cpu: u32) -> Self {
        Self { cpu: Some(cpu), ..self }
    }

    /// Joins the group of `leader`, if there is one.
    pub fn leader(self, leader: Option<&'a Counter>) -> Self {
        Self { leader, ..self }
    }

    /// Overrides the event's own `:D`. A group is pinned through its leader alone.
    pub fn pinned(self, pinned: bool) -> Self {
        Self { pinned: Some(pinned), ..self }
    }

    /// Also counts the threads and children that the task starts from now on.
    pub fn inherit(self, inherit: bool) -> Self {
        Self { inherit, ..self }
    }

    /// Starts counting when the task calls exec.
    pub fn enable_on_exec(self, enable_on_exec: bool) -> Self {
        Self { enable_on_exec, ..self }
    }

    /// Counts in 64 bits where the PMU would use fewer.
    pub fn wide(self, wide: bool) -> Self {
        Self { wide, ..self }
    }

    /// Has `adjust` change each attr just before it goes to the kernel.
    pub fn adjust(self, adjust: fn(&mut Attr)) -> Self {
        Self { adjust, ..self }
    }

    /// Opens `event` for counting, on the PMU that serves the chosen CPU. A leader starts disabled
    /// and members follow it.
    ///
    /// An event can lie on several PMUs at once: on each kind of core, or on each memory
    /// controller. To count all of it, call [`open_instance`](Self::open_instance) for each.
    pub fn open(&self, event: &Event) -> Result<Counter, OpenError> {
        let mut instances = event.instances().iter();
        match instances.find(|instance| self.cpu.is_none_or(|cpu| instance.serves(cpu))) {
            Some(instance) => self.open_instance(event, instance),
            None => Err(OpenError::new(
                OpenErrorKind::NotSupported,
                format_args!("{} is not supported{}", event.name(), self.place()),
            )),
        }
    }

    /// Opens one of [`Event::instances`] for counting.
    pub fn open_instance(&self, event: &Event, instance: &Instance) -> Result<Counter, OpenError> {
        let mut attr = *instance.attr();
        attr.read_format = TIME_ENABLED | TIME_RUNNING;
        attr.disabled = self.leader.is_none();
        (attr.sample_period, attr.freq) = (0, false);
        // Arm's counters are 32 bits wide unless asked otherwise, and interrupt at each overflow.
        let is_narrow = ["armv8", "armv9"].iter().any(|family| instance.pmu().starts_with(family));
        // Any other bit in `config1` is the user's own choice, and some don't go with this one.
        if self.wide && is_narrow && attr.config1 == 0 {
            attr.config1 = ARM_LONG;
        }
        self.open_adjusted(event, instance, attr)
    }

    /// Opens an instance with an attr that the caller has adjusted, for sampling. As for counting,
    /// the event's filter is set and `:P` finds the highest precision.
    pub fn open_adjusted(
        &self,
        event: &Event,
        instance: &Instance,
        attr: Attr,
    ) -> Result<Counter, OpenError> {
        if event.wants_retire_latency() {
            let message = format!("cannot open {}: :R takes perf's own sampling", event.name());
            return Err(OpenError::new(OpenErrorKind::NotSupported, message));
        }
        if event.setting("cpu").is_some() && self.cpu.is_none() {
            let message =
                format!("cannot open {}: cpu= needs a counter for each CPU", event.name());
            return Err(OpenError::new(OpenErrorKind::NotSupported, message));
        }
        let mut attr = self.applied_to(attr);
        let precisions =
            if event.wants_highest_precision() { 0..=3 } else { attr.precise_ip..=attr.precise_ip };
        let mut opened = Err(io::ErrorKind::InvalidInput.into());
        for precise_ip in precisions.rev() {
            attr.precise_ip = precise_ip;
            opened = self.try_either_guest_setting(attr, event.names_guest_or_host());
            if opened.is_ok() {
                break;
            }
        }
        if opened.is_err() && self.cpu.is_some() && instance.pmu().starts_with("armv") {
            // Before Linux 6.6 an Arm PMU can't be named in the config, and the CPU chooses it.
            let generic = [Attr::TYPE_HARDWARE, Attr::TYPE_HW_CACHE].contains(&attr.type_);
            if generic && attr.config > u32::MAX.into() {
                opened =
                    self.try_open(Attr { config: attr.config & 0xffff_ffff, ..attr }).or(opened);
            }
        }
        let on_hardware = matches!(event.class(), EventClass::Hardware | EventClass::PackageWide);
        let pmu = on_hardware.then(|| instance.pmu());
        let mut counter =
            opened.map_err(|error| diagnose::failure(self, event.name(), pmu, &attr, &error))?;
        counter.pmu = pmu.map(Into::into);
        if let Some(filter) = event.filter() {
            counter.set_filter(filter).map_err(|error| diagnose::filter(event, filter, &error))?;
        }
        Ok(counter)
    }

    /// Opens an attr as it is, but for what these options set.
    pub fn open_attr(&self, attr: &Attr) -> Result<Counter, OpenError> {
        let attr = self.applied_to(*attr);
        self.try_open(attr).map_err(|error| {
            let name = format!("the event of type {} and config {:#x}", attr.type_, attr.config);
            diagnose::failure(self, &name, None, &attr, &error)
        })
    }

    fn applied_to(&self, mut attr: Attr) -> Attr {
        let leads = self.leader.is_none();
        attr.pinned = leads && self.pinned.unwrap_or(attr.pinned);
        attr.exclusive &= leads;
        attr.inherit |= self.inherit;
        attr.enable_on_exec |= leads && self.enable_on_exec;
        (self.adjust)(&mut attr);
        attr
    }

    /// Some PMUs demand `exclude_guest` and others refuse it. Unless the user chose, either will do.
    fn try_either_guest_setting(&self, attr: Attr, chosen: bool) -> io::Result<Counter> {
        self.try_open(attr).or_else(|error| match error.raw_os_error() {
            Some(libc::EINVAL | libc::EOPNOTSUPP) if !chosen => {
                self.try_open(Attr { exclude_guest: !attr.exclude_guest, ..attr }).or(Err(error))
            }
            _ => Err(error),
        })
    }

    pub(super) fn try_open(&self, attr: Attr) -> io::Result<Counter> {
        let in_range = |number: Option<u32>, errno| {
            number.map_or(Ok(-1), i32::try_from).map_err(|_| io::Error::from_raw_os_error(errno))
        };
        let (pid, flags) = match self.cgroup {
            Some(dir) => (dir.as_raw_fd(), abi::PERF_FLAG_PID_CGROUP),
            None => (in_range(self.task, libc::ESRCH)?, 0),
        };
        let target = (pid, in_range(self.cpu, libc::ENODEV)?);
        let leader = self.leader.map_or(-1, |leader| leader.fd.as_raw_fd());
        let kernel = Kernel::current();
        let open = |flags: u32| loop {
            match kernel.open(&attr, target, leader, flags.into()) {
                Err(e) if e.raw_os_error() == Some(libc::EMFILE) && raise_descriptor_limit() => {}
                result => break result,
            }
        };
        let fd = open(flags | abi::PERF_FLAG_FD_CLOEXEC).or_else(|error| {
            // Kernels before 3.14 refuse the flag.
            if error.raw_os_error() != Some(libc::EINVAL) {
                return Err(error);
            }
            let fd = open(flags)?;
            rustix::io::fcntl_setfd(&fd, rustix::io::FdFlags::CLOEXEC)?;
            Ok(fd)
        })?;
        Ok(Counter { fd, attr, pmu: None, kernel })
    }

    /// " on CPU 3", or nothing.
    pub(super) fn place(&self) -> String {
        self.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default()
    }
}
