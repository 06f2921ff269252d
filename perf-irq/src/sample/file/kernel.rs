//! Describes the kernel: its mappings and build ids for perf, and for any machine the symbols of
//! the addresses that were sampled.

use std::time::{Duration, Instant};

use perf_core::internal::Arch;
use perf_core::internal::data::BuildId;
use perf_core::internal::sampling::{CpuMode, Ksymbol, Mmap, Record, encode};
use perf_core::internal::symbols::{self, KERNEL, LoadedModule, SymbolTable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::blank_trailer;
use crate::sample::stream::ContextSample;
use crate::{Context, Warning, WarningKind};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It calls a context's handlers, and fires the tracepoints around them.
    Entry,
    /// It runs a tracepoint's probes.
    Probe,
    /// One of our programs for callbacks and devices.
    PartProbe,
    Other,
}

#[derive(Default)]
pub struct Kernel {
    /// Whole records.
    pub maps: Vec<u8>,
    pub build_ids: Vec<(String, BuildId)>,
    /// The text of the notes.
    pub symbols: String,
    pub warnings: Vec<Warning>,
    /// Whether any sample had an address that is not the kernel's.
    pub has_seen_user_code: bool,
    table: SymbolTable,
    modules: Vec<LoadedModule>,
    modules_checked: Option<Instant>,
    seen_addresses: FxHashMap<u64, Role>,
    noted_lines: FxHashSet<String>,
}

impl Kernel {
    pub fn describe(is_sampled: bool) -> Self {
        let mut kernel = Self::default();
        if !is_sampled {
            return kernel;
        }
        let text = kernel.read_kallsyms();
        kernel.table = symbols::parse_kallsyms(&text);
        let address = |name| symbols::address_in_kallsyms(&text, name).filter(|&at| at != 0);
        let anchor = ["_text", "_stext"].into_iter().find_map(|name| Some((name, address(name)?)));
        let Some((anchor, start)) = anchor else {
            if text.is_empty() {
                return kernel;
            }
            kernel.warnings.push(Warning::new(
                WarningKind::NoSymbols,
                "/proc/kallsyms shows no addresses, so kernel samples will be UNKNOWN; \
                 run as root, with kernel.kptr_restrict below 2",
            ));
            return kernel;
        };
        let image = kernel.table.iter().filter(|symbol| symbol.module.is_empty());
        let end = address("_etext").or(image.last().map(|symbol| symbol.end)).unwrap_or(start);
        kernel.add_map(&format!("{KERNEL}{anchor}"), start..end, start);
        kernel.add_build_id(KERNEL, symbols::kernel_build_id());
        kernel.add_modules(symbols::loaded_modules());
        for symbol in kernel.table.iter().filter(|symbol| symbol.module == "bpf") {
            let (len, name) = ((symbol.end - symbol.start) as u32, symbol.name.as_bytes());
            let program = Ksymbol { addr: symbol.start, len, unregister: false, name };
            kernel.maps.extend(encode::ksymbol(&program, &blank_trailer()));
        }
        kernel.modules_checked = Some(Instant::now());
        kernel
    }

    fn read_kallsyms(&mut self) -> String {
        std::fs::read_to_string("/proc/kallsyms").unwrap_or_else(|error| {
            let message = format!("cannot read /proc/kallsyms: {error}");
            self.warnings.push(Warning::new(WarningKind::NoSymbols, message));
            String::new()
        })
    }

    fn add_map(&mut self, name: &str, range: std::ops::Range<u64>, pgoff: u64) {
        let map = Mmap {
            mode: CpuMode::Kernel,
            pid: u32::MAX,
            start: range.start,
            len: range.end.saturating_sub(range.start),
            pgoff,
            executable: true,
            path: name.as_bytes(),
            ..Mmap::default()
        };
        self.maps.extend(encode::mmap(&map, &blank_trailer()));
    }

    fn add_build_id(&mut self, name: &str, id: Option<Vec<u8>>) {
        self.build_ids.extend(id.map(|bytes| (name.to_owned(), BuildId { bytes, kernel: true })));
    }

    fn add_modules(&mut self, loaded: Vec<LoadedModule>) {
        for (index, module) in loaded.iter().enumerate() {
            if !self.modules.contains(module) {
                // The size includes data that lies elsewhere.
                let next = loaded.get(index + 1).map_or(u64::MAX, |next| next.start);
                let name = format!("[{}]", module.name);
                self.add_map(
                    &name,
                    module.start..next.min(module.start.saturating_add(module.len)),
                    0,
                );
                self.add_build_id(&name, symbols::module_build_id(&module.name));
            }
        }
        self.modules = loaded;
    }

    /// Takes in modules that were loaded meanwhile, as when a driver is reloaded.
    pub fn follow_modules(&mut self) {
        if self.modules_checked.is_none_or(|last| last.elapsed() < Duration::from_millis(500)) {
            return;
        }
        self.modules_checked = Some(Instant::now());
        let loaded = symbols::loaded_modules();
        if loaded.iter().any(|module| !self.modules.contains(module)) {
            // The old table goes first, so that the two are not in memory together.
            self.table = SymbolTable::default();
            self.table = symbols::parse_kallsyms(&self.read_kallsyms());
            std::mem::take(&mut self.seen_addresses)
                .into_keys()
                .for_each(|at| _ = self.role_of(at));
        }
        self.add_modules(loaded);
    }

    /// Notes the sample's functions. Returns true if its stack shows that it hit one of the probes
    /// at its context's entry or exit, which run only because we measure.
    pub fn inspect(&mut self, kept: &ContextSample<'_>) -> bool {
        let Ok(Record::Sample(sample)) = kept.raw.decode(&kept.event.attr) else { return false };
        let (mut callee, mut called_by_entry, mut in_part_probe) = (Role::Other, None, false);
        let frames = sample.ip.map(|ip| (sample.mode, ip)).into_iter().chain(sample.frames());
        for (mode, address) in frames {
            self.has_seen_user_code |= mode == CpuMode::User;
            if mode != CpuMode::Kernel {
                continue;
            }
            let role = self.role_of(address);
            if role == Role::Entry {
                called_by_entry.get_or_insert(callee);
            }
            in_part_probe |= role == Role::PartProbe && called_by_entry.is_none();
            callee = role;
        }
        // A tracepoint's fields can point to functions, such as a timer's.
        for word in sample.raw.chunks_exact(Arch::of_kernel().pointer_size()).filter_map(address) {
            if self.table.find(word).is_some() {
                self.role_of(word);
            }
        }
        let in_probe = in_part_probe || called_by_entry == Some(Role::Probe);
        in_probe && kept.context.is_some() && sample.raw.is_empty()
    }

    /// Also notes the function, the first time that the address is seen.
    fn role_of(&mut self, address: u64) -> Role {
        const PROBES: [&str; 3] = ["bpf_trace_run", "__bpf_trace_", "__traceiter_"];
        if let Some(&role) = self.seen_addresses.get(&address) {
            return role;
        }
        self.note_function(address);
        let role = match self.table.find(address).map(|symbol| symbol.name) {
            Some(name) if entered_through(name).is_some() => Role::Entry,
            // As in `bpf_prog_0123456789abcdef_part_completion`, which `top` attaches beside a profile.
            Some(name) if name.starts_with("bpf_prog_") && name.contains("_part_") => {
                Role::PartProbe
            }
            Some(name) if PROBES.iter().any(|start| name.starts_with(start)) => Role::Probe,
            _ => Role::Other,
        };
        self.seen_addresses.insert(address, role);
        role
    }

    fn note_function(&mut self, address: u64) {
        let line = self.table.find(address).map(|symbol| symbol.note_line());
        if let Some(line) = line.filter(|line| !self.noted_lines.contains(line)) {
            self.symbols.push_str(&line);
            self.noted_lines.insert(line);
        }
    }
}

/// A word of the kernel's size, if it could be one of its addresses.
fn address(word: &[u8]) -> Option<u64> {
    match word.try_into() {
        Ok(narrow) => Some(u32::from_ne_bytes(narrow).into()),
        Err(_) => Some(u64::from_ne_bytes(word.try_into().ok()?)).filter(|it| it >> 63 != 0),
    }
}

/// The kind of context whose handlers this kernel function calls, if any.
pub fn entered_through(function: &str) -> Option<Context> {
    // Compilers name their copies of a function `f.isra.0` or `f.llvm.123`.
    match function.split('.').next()? {
        "handle_softirqs" | "__do_softirq" => Some(Context::Softirq),
        "__handle_irq_event_percpu" | "handle_percpu_devid_irq" => Some(Context::Hardirq),
        "irq_thread" => Some(Context::Thread),
        name if name == "ipi_handler" || name.trim_start_matches('_').starts_with("sysvec_") => {
            Some(Context::Vector)
        }
        _ => None,
    }
}
