//! The recorded machine at one moment of a recording.

mod carried;
mod resolve;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

pub use carried::carry_user_symbols;

use self::carried::Carried;
use super::binary::{Binary, Mapped};
use super::kernel::{KernelSymbols, RecordedKernel};
use super::maps::{Map, Maps};
use super::tasks::Tasks;
use super::{Binding, KERNEL, KERNEL_SYMBOLS_NOTE, SearchPaths, Symbol, demangle};
use crate::data::{Header, Item};
use crate::sampling::{CpuMode, Ksymbol, Mmap, Record};
use crate::{Warning, WarningKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DsoId(pub u32);

/// Ids count up from 0 in the order in which functions are met.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

/// A binary: a program, a library, the kernel, a module or a BPF program.
#[derive(Debug)]
pub struct Dso {
    /// As `perf script` shows it.
    pub path: String,
    /// For a report: `libc.so.6`, `[kernel.kallsyms]`, `[e1000]`, `[bpf]`.
    pub name: String,
    /// Empty if the recording has none.
    pub build_id: Vec<u8>,
    pub kernel: bool,
    mapped: Mapped,
    binary: Option<Option<Binary>>,
    carried: Option<Carried>,
}

/// A path and a build id. Without one, the inode tells two containers' files apart.
type DsoKey = (String, Vec<u8>, Option<u64>);

/// A function, or else all the unresolved addresses of one binary, or of none.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Demangled; `None` if unresolved.
    pub name: Option<String>,
    pub dso: Option<DsoId>,
    /// In the kernel, as recorded; in user space, the binary's own virtual addresses.
    pub start: u64,
    pub end: u64,
    pub binding: Binding,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Location {
    pub function: FunctionId,
    /// From the function's start; 0 if unresolved.
    pub offset: u64,
    pub map: Option<Map>,
}

/// Names the threads and addresses of a recording. It must be given every record, in order.
pub struct Machine {
    search: SearchPaths,
    tasks: Tasks<Map>,
    dsos: Vec<Dso>,
    dso_ids: FxHashMap<DsoKey, DsoId>,
    /// What the recording carries of the binaries that have not been mapped yet.
    carried_binaries: FxHashMap<DsoKey, Carried>,
    /// Whether the recording is known to come from another host, and from another architecture.
    is_of_other_host: bool,
    is_of_other_architecture: bool,
    functions: Vec<Function>,
    function_ids: FxHashMap<(DsoId, Option<u64>), FunctionId>,
    recorded_kernel: RecordedKernel,
    kernel_maps: Maps,
    kernel_image: Option<Map>,
    kernel_version: u64,
    kernel_symbols: Option<KernelSymbols>,
    /// Code made at run time, each piece a binary of its own with one function.
    generated: Maps,
    /// The kernel functions that the recording carries, by start address.
    carried: BTreeMap<u64, FunctionId>,
    vmlinux: Option<Option<(PathBuf, u64)>>,
    cache: Box<[resolve::Cached]>,
    warnings: Vec<Warning>,
}

impl Machine {
    pub fn new(header: &Header) -> Self {
        Self::with_search_paths(header, SearchPaths::default())
    }

    pub fn with_search_paths(header: &Header, search: SearchPaths) -> Self {
        let is_image = |path: &str| path.starts_with(KERNEL) || path.contains("vmlinux");
        let image = header.build_ids.iter().find(|(path, id)| id.kernel && is_image(path));
        let mut tasks = Tasks::default();
        let system = rustix::system::uname();
        let differs = |recorded: &Option<String>, ours: &std::ffi::CStr| {
            recorded.as_ref().is_some_and(|it| it.as_bytes() != ours.to_bytes())
        };
        let mut warnings = Vec::new();
        let carried_binaries = carried::read(&header.user_symbols).unwrap_or_else(|| {
            let message = "the symbols that the file carries are damaged, and are not used";
            warnings.push(Warning::new(WarningKind::NoSymbols, message));
            FxHashMap::default()
        });
        Self {
            carried_binaries,
            is_of_other_host: differs(&header.hostname, system.nodename()),
            is_of_other_architecture: differs(&header.arch, system.machine()),
            search,
            kernel_version: tasks.new_version(),
            tasks,
            dsos: Vec::new(),
            dso_ids: FxHashMap::default(),
            functions: vec![Function::default()],
            function_ids: FxHashMap::default(),
            recorded_kernel: RecordedKernel {
                build_id: image.map(|(_, id)| id.bytes.clone()).unwrap_or_default(),
                release: header.os_release.clone(),
                kallsyms: header.kallsyms.clone(),
                ..RecordedKernel::default()
            },
            kernel_maps: Maps::default(),
            kernel_image: None,
            kernel_symbols: None,
            generated: Maps::default(),
            carried: BTreeMap::new(),
            vmlinux: None,
            cache: resolve::empty_cache(),
            warnings,
        }
    }

    #[inline]
    pub fn update(&mut self, item: &Item<'_>) {
        match &item.record {
            Record::Mmap(map) => self.add_map(map, item.header),
            Record::Comm(comm) => self.tasks.rename(comm),
            Record::Fork(task) => self.tasks.fork(task),
            Record::Exit(task) => self.tasks.exit(task),
            Record::Ksymbol(symbol) => self.add_generated(symbol),
            Record::Note { tag: KERNEL_SYMBOLS_NOTE, bytes } => self.add_kernel_symbols(bytes),
            _ => {}
        }
    }

    /// A thread's name. As in perf, the idle task is `swapper` and an unknown one `:TID`.
    pub fn comm(&self, tid: u32) -> Cow<'_, str> {
        match self.tasks.name(tid) {
            Some(name) => Cow::Borrowed(name),
            None if tid == 0 => "swapper".into(),
            None => format!(":{}", tid as i32).into(),
        }
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    /// Every function met so far, in the order of their ids.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub fn dso(&self, id: DsoId) -> &Dso {
        &self.dsos[id.0 as usize]
    }

    /// Why symbols were missing, once for each binary that was asked about.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    fn warn(&mut self, message: impl std::fmt::Display) {
        let warning = Warning::new(WarningKind::NoSymbols, message);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn dso_id(&mut self, path: &str, build_id: &[u8], kernel: bool) -> DsoId {
        self.dso_of_file(path, build_id, kernel, Mapped::default())
    }

    fn dso_of_file(&mut self, path: &str, build_id: &[u8], kernel: bool, mapped: Mapped) -> DsoId {
        let inode = mapped.inode.filter(|_| build_id.is_empty() && !kernel);
        *self.dso_ids.entry((path.to_owned(), build_id.to_vec(), inode)).or_insert_with_key(|key| {
            let file = path.rsplit('/').next().unwrap_or(path);
            let name = match file.split_once(".ko").filter(|_| kernel) {
                Some((module, _)) => format!("[{}]", module.replace('-', "_")),
                None if kernel && file.starts_with("bpf_") => "[bpf]".to_owned(),
                None => file.to_owned(),
            };
            let (path, build_id) = (path.to_owned(), build_id.to_vec());
            let carried = self.carried_binaries.remove(key);
            self.dsos.push(Dso { path, name, build_id, kernel, mapped, binary: None, carried });
            DsoId(self.dsos.len() as u32 - 1)
        })
    }

    fn function_id(&mut self, dso: DsoId, symbol: Option<Symbol<'_>>) -> FunctionId {
        intern(&mut self.functions, &mut self.function_ids, dso, symbol)
    }

    fn add_map(&mut self, map: &Mmap<'_>, header: &Header) {
        let mut path = String::from_utf8_lossy(map.path);
        let kernel = match map.mode {
            CpuMode::Kernel => true,
            CpuMode::User | CpuMode::Unknown => false,
            _ => return,
        };
        if let Some(anchor) = path.strip_prefix(KERNEL).filter(|_| kernel) {
            self.recorded_kernel.anchor = (map.pgoff != 0).then(|| (anchor.to_owned(), map.pgoff));
            self.recorded_kernel.end = map.start.saturating_add(map.len);
            if !map.build_id.is_empty() {
                self.recorded_kernel.build_id = map.build_id.to_vec();
            }
            path = KERNEL.into();
        } else if !kernel && map.executable && (path == "//anon" || path.starts_with("[anon:")) {
            path = format!("/tmp/perf-{}.map", map.pid).into();
        }
        let listed = header.build_ids.get(&*path).map(|id| &id.bytes[..]).unwrap_or_default();
        let id = if map.build_id.is_empty() { listed } else { map.build_id };
        let inode = map.inode.map(|(_, _, inode, _)| inode);
        let mapped = Mapped { path: OsStr::from_bytes(map.path).into(), inode, pid: map.pid };
        let dso = self.dso_of_file(&path, id, kernel, mapped);
        let new =
            Map { start: map.start, end: map.start.saturating_add(map.len), pgoff: map.pgoff, dso };
        if kernel {
            self.kernel_image = (path == KERNEL).then_some(new).or(self.kernel_image);
            self.kernel_maps.insert(new);
            self.kernel_version = self.tasks.new_version();
        } else {
            self.tasks.map(map.pid, new.start..new.end, new);
        }
    }

    fn add_generated(&mut self, symbol: &Ksymbol<'_>) {
        self.kernel_version = self.tasks.new_version();
        if symbol.unregister {
            return self.generated.remove(symbol.addr);
        }
        let dso = self.dso_id(&String::from_utf8_lossy(symbol.name), &[], true);
        let end = symbol.addr.saturating_add(symbol.len.into());
        self.generated.insert(Map { start: symbol.addr, end, pgoff: 0, dso });
    }

    /// Takes the text of a note with the tag [`KERNEL_SYMBOLS_NOTE`].
    pub fn add_kernel_symbols(&mut self, lines: &[u8]) {
        for symbol in String::from_utf8_lossy(lines).lines().filter_map(Symbol::from_note_line) {
            let mapped = self.kernel_maps.find(symbol.start).map(|map| map.dso);
            let name =
                if symbol.module.is_empty() { KERNEL } else { &format!("[{}]", symbol.module) };
            let mapped = mapped.filter(|&dso| self.dso(dso).name == name);
            let dso = mapped.unwrap_or_else(|| self.dso_id(name, &[], true));
            let function = self.function_id(dso, Some(symbol));
            self.carried.insert(symbol.start, function);
        }
        self.kernel_version = self.tasks.new_version();
    }
}

/// Separate from `Machine`, so that `symbol` may borrow from another of its fields.
fn intern(
    functions: &mut Vec<Function>,
    ids: &mut FxHashMap<(DsoId, Option<u64>), FunctionId>,
    dso: DsoId,
    symbol: Option<Symbol<'_>>,
) -> FunctionId {
    *ids.entry((dso, symbol.map(|symbol| symbol.start))).or_insert_with(|| {
        let Symbol { start, end, binding, .. } = symbol.unwrap_or_default();
        let name = symbol.map(|symbol| demangle(symbol.name));
        functions.push(Function { name, dso: Some(dso), start, end, binding });
        FunctionId(functions.len() as u32 - 1)
    })
}
