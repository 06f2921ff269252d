//! Creates the maps of the committed BPF object, and loads its programs on demand.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use aya_obj::generated::{BPF_DW, BPF_LD, bpf_insn, bpf_prog_type};
use aya_obj::{Object, ProgramSection};
use perf_ebpf::settings::{MARKER, Settings};
use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;

use super::features;
use super::sys::{self, Shared, Table};
use crate::{Error, ErrorKind};

/// A map's number of entries and, if its values are cut short, their size.
pub(super) struct MapSize {
    pub name: &'static str,
    pub entries: u32,
    pub value: Option<u32>,
}

pub(super) struct Loaded {
    object: Object,
    maps: HashMap<String, (OwnedFd, aya_obj::Map)>,
}

impl Loaded {
    pub fn new(sizes: &[MapSize]) -> Result<Self, Error> {
        let damaged = |error: &dyn std::error::Error| {
            Error::machine(format!("the built-in BPF object is damaged: {error}"))
        };
        // A copy is aligned as the ELF reader needs it.
        let bytes = perf_ebpf::OBJECT.to_vec();
        let mut object = Object::parse(&bytes).map_err(|error| damaged(&error))?;
        let mut maps = HashMap::new();
        for (name, mut map) in object.maps.drain() {
            let size = sizes.iter().find(|size| size.name == name);
            map.set_max_entries(size.map_or(map.max_entries(), |size| size.entries).max(1));
            map.set_value_size(size.and_then(|size| size.value).unwrap_or(map.value_size()));
            let fd = create(&name, &map)
                .map_err(|error| refused(&format!("create the BPF map {name}"), error))?;
            maps.insert(name, (fd, map));
        }
        let sections = object.functions.keys().map(|(section, _)| *section).collect();
        let targets = maps.iter().map(|(name, (fd, map))| (name.as_str(), fd.as_raw_fd(), map));
        object.relocate_maps(targets, &sections).map_err(|error| damaged(&error))?;
        object.relocate_calls(&sections).map_err(|error| damaged(&error))?;
        Ok(Self { object, maps })
    }

    pub fn map(&self, name: &str) -> BorrowedFd<'_> {
        self.maps[name].0.as_fd()
    }

    pub fn table<T: Shared>(&self, name: &str) -> Result<Table<T>, Error> {
        let (fd, map) = &self.maps[name];
        Table::new(fd, map.max_entries(), map.value_size())
            .map_err(|error| refused(&format!("map {name} into memory"), error))
    }

    /// Loads one program, with `settings` written into its instructions.
    pub fn program(&self, name: &str, settings: &Settings) -> Result<OwnedFd, Error> {
        let programs = &self.object.programs;
        let program =
            programs.get(&format!("{name}_{}", settings.tier())).unwrap_or(&programs[name]);
        let mut code = self.object.functions[&program.function_key()].instructions.clone();
        apply(settings, &mut code);
        let kind = match program.section {
            ProgramSection::PerfEvent => bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT,
            _ => bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT,
        };
        let load = |log: &mut [u8]| sys::load_program(name, kind, &code, &program.license, log);
        let started = std::time::Instant::now();
        let fd = load(&mut []).map_err(|error| match error.raw_os_error() {
            Some(libc::EACCES | libc::EINVAL | libc::E2BIG) => {
                let mut log = vec![0; 16 << 20];
                let _ = load(&mut log);
                rejected(name, &error, &log)
            }
            _ => refused(&format!("load the BPF program {name}"), error),
        })?;
        log::info!("loaded {name} ({} instructions) in {:?}", code.len(), started.elapsed());
        Ok(fd)
    }
}

fn create(name: &str, map: &aya_obj::Map) -> io::Result<OwnedFd> {
    let fd = sys::create_map(
        name,
        map.map_type(),
        [map.key_size(), map.value_size(), map.max_entries(), map.map_flags()],
    )?;
    if !map.data().is_empty() {
        sys::update(fd.as_fd(), &0u32.to_ne_bytes(), map.data())?;
        sys::freeze(fd.as_fd())?;
    }
    Ok(fd)
}

fn apply(settings: &Settings, code: &mut [bpf_insn]) {
    for at in 1..code.len() {
        let (low, high) = (code[at - 1], code[at]);
        if u32::from(low.code) == BPF_LD | BPF_DW
            && low.src_reg() == 0
            && high.imm as u32 == MARKER
            && let Some(value) = settings.value(low.imm as u32)
        {
            (code[at - 1].imm, code[at].imm) = (value as i32, (value >> 32) as i32);
        }
    }
}

/// Explains a failed bpf(2) call.
pub(super) fn refused(action: &str, error: io::Error) -> Error {
    let (kind, fix) = match error.raw_os_error() {
        Some(libc::EINVAL) if let Some(missing) = features::missing() => return missing,
        Some(libc::EPERM) if may_lack_locked_memory() => (
            ErrorKind::Permission,
            "before Linux 5.11 this needs root, or CAP_BPF and CAP_PERFMON with `ulimit -l unlimited`: run it with sudo",
        ),
        Some(libc::EPERM | libc::EACCES) => (
            ErrorKind::Permission,
            "measuring interrupts needs root, or CAP_BPF and CAP_PERFMON: run it with sudo, or see `perf-irq doctor`",
        ),
        Some(libc::ENOSYS) => (ErrorKind::Machine, "boot a kernel built with CONFIG_BPF_SYSCALL=y"),
        Some(libc::EMFILE | libc::ENFILE) => {
            (ErrorKind::Machine, "raise the limit on open files (`ulimit -n`)")
        }
        Some(libc::ENOMEM | libc::E2BIG) => (
            ErrorKind::Machine,
            "measure fewer CPUs (`Builder::cpus`), or allow this cgroup more memory",
        ),
        _ => (ErrorKind::Machine, "see `perf-irq doctor`"),
    };
    Error::new(kind, format!("can't {action}: {error}; {fix}"))
}

/// Whether we have the right to use BPF, and a limit on locked memory that we could not lift.
fn may_lack_locked_memory() -> bool {
    let rights = rustix::thread::capabilities(None);
    rights
        .is_ok_and(|rights| rights.effective.contains(CapabilitySet::BPF | CapabilitySet::PERFMON))
        && getrlimit(Resource::Memlock).current.is_some()
}

fn rejected(name: &str, error: &io::Error, log: &[u8]) -> Error {
    if let Some(missing) = features::missing() {
        return missing;
    }
    let log = String::from_utf8_lossy(log.split(|byte| *byte == 0).next().unwrap_or_default());
    let lines: Vec<_> = log.lines().collect();
    log::debug!("the verifier on {name}:\n{}", lines[lines.len().saturating_sub(200)..].join("\n"));
    let reason = lines.iter().rev().find(|line| !line.starts_with("processed ")).unwrap_or(&"");
    let fix =
        "`perf-irq doctor` checks the kernel, and `log::Level::Debug` shows the verifier's log";
    Error::machine(format!("the kernel refused the BPF program {name}: {error}: {reason}; {fix}"))
}
