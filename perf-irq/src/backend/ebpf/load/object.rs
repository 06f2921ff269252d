//! The committed BPF object, loaded through aya: its maps at once, and its programs on demand.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use aya::maps::Map;
use aya::programs::links::FdLink;
use aya::programs::{Program, ProgramError};
use aya::{Btf, Ebpf, EbpfLoader, VerifierLogLevel};
use perf_ebpf::settings::Settings;

use super::patch;
use super::refusal::{not_loaded, refused};
use super::sizes::MapSize;
use super::sys;
use super::sys::errno;
use super::table::Table;
use crate::Error;

pub(crate) struct Loaded {
    pub ebpf: Ebpf,
    /// The counted events of each CPU, or the members of a sampled group.
    pub counters: OwnedFd,
    tier: u8,
    is_untyped: bool,
    /// For the BTF tracepoint programs, until they are attached.
    pub tracepoint_btf: Option<Btf>,
}

impl Loaded {
    pub fn new(settings: &Settings, sizes: &[MapSize], counters: u32) -> Result<Self, Error> {
        let counters = sys::create_event_array(counters.max(1))
            .map_err(|error| refused("create the array of counters", error))?;
        let settings = Settings { counter_map: counters.as_raw_fd() as u64, ..*settings };
        let bytes = patch::patched(&settings, sizes)
            .ok_or_else(|| Error::machine("the built-in BPF object is damaged"))?;
        let mut loader = EbpfLoader::new();
        // The settings carry the kernel's offsets, so there is nothing for aya to relocate.
        loader.btf(None).verifier_log_level(VerifierLogLevel::DEBUG);
        // aya has parsed the BTF all the same. The maps may need that memory.
        sys::release_free_memory();
        for size in sizes {
            loader.map_max_entries(size.name, size.entries.max(1));
        }
        let ebpf = loader.load(&bytes).map_err(|error| refused("create the BPF maps", error))?;
        let (tier, is_untyped) = (settings.tier(), settings.untyped != 0);
        Ok(Self { ebpf, counters, tier, is_untyped, tracepoint_btf: None })
    }

    pub fn map(&mut self, name: &str) -> &mut Map {
        self.ebpf.map_mut(name).expect("the object has this map")
    }

    pub fn marks(&self) -> BorrowedFd<'_> {
        let Some(Map::PerfEventArray(marks)) = self.ebpf.map("MARKS") else {
            unreachable!("the object has this map")
        };
        marks.fd().as_fd()
    }

    pub fn table<T: perf_ebpf::Words>(&self, name: &str) -> Result<Table<T>, Error> {
        let Some(Map::Array(array)) = self.ebpf.map(name) else {
            unreachable!("the object has the array {name}")
        };
        let action = format!("map {name} into memory");
        let info = array.info().map_err(|error| refused(&action, error))?;
        Table::new(array.fd(), info.max_entries(), info.value_size())
            .map_err(|error| refused(&action, error))
    }

    /// The name of the variant of a program that has just the code for this run's settings.
    fn variant(&self, name: &str) -> String {
        let or = |variant: String, name: &str| {
            if self.ebpf.program(&variant).is_some() { variant } else { name.into() }
        };
        let name = if self.is_untyped { or(format!("untyped_{name}"), name) } else { name.into() };
        or(format!("{name}_{}", self.tier), &name)
    }

    /// A program, if it has been loaded.
    pub fn loaded(&self, name: &str) -> Option<&Program> {
        self.ebpf.program(&self.variant(name)).filter(|program| program.fd().is_ok())
    }

    /// Loads a program, unless it is loaded. Only a BTF tracepoint's depends on `tracepoint`.
    pub fn load(&mut self, name: &str, tracepoint: &str) -> Result<&mut Program, Error> {
        let (variant, started) = (self.variant(name), Instant::now());
        let program = self.ebpf.program_mut(&variant).expect("the object has this program");
        while program.fd().is_err() {
            let result = match program {
                Program::RawTracePoint(program) => program.load(),
                Program::PerfEvent(program) => program.load(),
                Program::KProbe(program) => program.load(),
                Program::BtfTracePoint(program) => {
                    program.load(tracepoint, self.tracepoint_btf.as_ref().expect("it is kept"))
                }
                _ => Err(ProgramError::UnexpectedProgramType),
            };
            match result {
                Ok(()) => log::info!("loaded {variant} in {:?}", started.elapsed()),
                // The verifier gives up when a signal is pending.
                Err(error) if errno(&error) == Some(libc::EAGAIN) => {}
                Err(error) => return Err(not_loaded(name, error)),
            }
        }
        Ok(program)
    }

    /// The program stays attached for as long as the link lives. `None` if there is no such tracepoint.
    pub fn attach(&mut self, name: &str, tracepoint: &str) -> Result<Option<FdLink>, Error> {
        let link = match self.load(name, tracepoint)? {
            Program::RawTracePoint(program) => {
                program.attach(tracepoint).and_then(|id| program.take_link(id)).map(FdLink::from)
            }
            Program::BtfTracePoint(program) => {
                program.attach().and_then(|id| program.take_link(id)).map(FdLink::from)
            }
            _ => Err(ProgramError::UnexpectedProgramType),
        };
        match link {
            Err(error) if errno(&error) == Some(libc::ENOENT) => Ok(None),
            link => link
                .map(Some)
                .map_err(|error| refused(&format!("attach to the tracepoint {tracepoint}"), error)),
        }
    }
}
