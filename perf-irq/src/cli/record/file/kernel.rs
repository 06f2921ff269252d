//! Describes the kernel: its mappings and build ids for perf, and for any machine the symbols of
//! the addresses that were sampled.

use std::time::{Duration, Instant};

use perf_core::data::BuildId;
use perf_core::sampling::{CpuMode, Ksymbol, Mmap, Record, encode};
use perf_core::symbols::{self, KERNEL, LoadedModule, SymbolTable};
use rustc_hash::FxHashSet;

use super::blank_trailer;
use crate::exit;
use crate::record::sampler::Kept;

#[derive(Default)]
pub struct Kernel {
    /// Whole records.
    pub maps: Vec<u8>,
    pub build_ids: Vec<(String, BuildId)>,
    /// The text of the notes.
    pub symbols: String,
    table: SymbolTable,
    modules: Vec<LoadedModule>,
    modules_checked: Option<Instant>,
    seen_addresses: FxHashSet<u64>,
    noted_lines: FxHashSet<String>,
}

impl Kernel {
    pub fn describe(is_sampled: bool) -> Self {
        let mut kernel = Self::default();
        if !is_sampled {
            return kernel;
        }
        let text = read_kallsyms();
        kernel.table = symbols::parse_kallsyms(&text);
        let address = |name| symbols::address_in_kallsyms(&text, name).filter(|&at| at != 0);
        let anchor = ["_text", "_stext"].into_iter().find_map(|name| Some((name, address(name)?)));
        let Some((anchor, start)) = anchor else {
            exit::warn(
                "/proc/kallsyms shows no addresses, so kernel samples will be UNKNOWN; \
                 run as root, with kernel.kptr_restrict below 2",
            );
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
            self.table = symbols::parse_kallsyms(&read_kallsyms());
            let unnamed = self.seen_addresses.clone();
            unnamed.into_iter().for_each(|address| self.note_function(address));
        }
        self.add_modules(loaded);
    }

    pub fn note_addresses(&mut self, kept: &Kept<'_>) {
        let Ok(Record::Sample(sample)) = kept.raw.decode(&kept.event.layout) else { return };
        let frames = sample.frames().chain(sample.ip.map(|ip| (sample.mode, ip)));
        for (_, address) in frames.filter(|(mode, _)| *mode == CpuMode::Kernel) {
            if self.seen_addresses.insert(address) {
                self.note_function(address);
            }
        }
        // A tracepoint's fields can point to functions, such as a timer's.
        for word in sample.raw.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word) as u64) {
            let is_high = word >> (usize::BITS - 1) != 0;
            if is_high && self.table.find(word).is_some() && self.seen_addresses.insert(word) {
                self.note_function(word);
            }
        }
    }

    fn note_function(&mut self, address: u64) {
        let line = self.table.find(address).map(|symbol| symbol.note_line());
        if let Some(line) = line.filter(|line| !self.noted_lines.contains(line)) {
            self.symbols.push_str(&line);
            self.noted_lines.insert(line);
        }
    }
}

fn read_kallsyms() -> String {
    std::fs::read_to_string("/proc/kallsyms").unwrap_or_default()
}
