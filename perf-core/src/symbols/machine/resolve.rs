//! Looking addresses up.

use std::path::PathBuf;

use super::{DsoId, FunctionId, Location, Machine, intern};
use crate::sampling::{CpuMode, Sample};
use crate::symbols::binary::Binary;
use crate::symbols::{KERNEL, Map, SourceFiles, Symbol};

const CACHE_BITS: u32 = 15;

/// Version 0 is the address space with no mappings, so a zeroed entry is already correct.
#[derive(Clone, Copy, Default)]
pub(super) struct Cached {
    address: u64,
    version: u64,
    function: FunctionId,
}

pub(super) fn empty_cache() -> Box<[Cached]> {
    vec![Cached::default(); 1 << CACHE_BITS].into()
}

impl Machine {
    /// Appends the sample's functions, leaf first: the whole call chain if `callers`, else the leaf.
    #[inline]
    pub fn functions_of(&mut self, sample: &Sample<'_>, callers: bool, out: &mut Vec<u32>) {
        let pid = sample.pid.unwrap_or(u32::MAX);
        let user_version = self.tasks.version(pid);
        let mut look_up = |mode, address: u64| {
            let version = match mode {
                CpuMode::Kernel => self.kernel_version,
                CpuMode::User => user_version,
                _ => return 0,
            };
            let hash = (address ^ version.rotate_right(24)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let slot = (hash >> (64 - CACHE_BITS)) as usize;
            if (self.cache[slot].address, self.cache[slot].version) != (address, version) {
                let function = self.resolve(pid, mode, address).function;
                self.cache[slot] = Cached { address, version, function };
            }
            self.cache[slot].function.0
        };
        let leaf = sample.ip.map_or(0, |ip| look_up(sample.mode, ip));
        out.push(leaf);
        if callers {
            // A chain starts with the leaf again; with skid, at another address of it or elsewhere.
            let mut chain = sample.frames().map(|(mode, address)| look_up(mode, address));
            out.extend(chain.next().filter(|&first| first != leaf));
            out.extend(chain);
        }
    }

    pub fn resolve(&mut self, pid: u32, mode: CpuMode, address: u64) -> Location {
        match mode {
            CpuMode::Kernel => self.resolve_kernel(address),
            CpuMode::User => match self.tasks.mapping(pid, address).map(Map::part) {
                Some(map) => self.resolve_user(pid, map, address),
                None => Location::default(),
            },
            _ => Location::default(),
        }
    }

    fn located(&self, function: FunctionId, map: Option<Map>, address: u64) -> Location {
        let found = self.function(function);
        let offset = if found.name.is_some() { address.wrapping_sub(found.start) } else { 0 };
        Location { function, offset, map }
    }

    fn resolve_kernel(&mut self, address: u64) -> Location {
        if let Some(map) = self.generated.find(address) {
            let name = &self.dso(map.dso).path.clone();
            let symbol = Symbol { start: map.start, end: map.end, name, ..Symbol::default() };
            let function = self.function_id(map.dso, Some(symbol));
            return self.located(function, Some(map), address);
        }
        let map = self.kernel_maps.find(address);
        if let Some((_, &function)) = self.carried.range(..=address).next_back()
            && address < self.function(function).end
        {
            return self.located(function, map, address);
        }
        // The recorded mapping ends with the main text, and leaves out the code that ran at boot.
        let beyond_image = self.kernel_image.filter(|image| map.is_none() && address >= image.end);
        let Some(map) = map.or(beyond_image) else { return Location::default() };
        if self.kernel_symbols.is_none() {
            let loaded = self.recorded_kernel.symbols(&self.search);
            let mut symbols = loaded.map_err(|why| self.warn(why)).unwrap_or_default();
            if let Some(warning) = symbols.warning.take() {
                self.warn(warning);
            }
            self.kernel_symbols = Some(symbols);
        }
        let (symbols, dso) =
            (self.kernel_symbols.get_or_insert_default(), &self.dsos[map.dso.0 as usize]);
        let found = match dso.name.trim_matches(['[', ']']) {
            _ if dso.path == KERNEL => Ok(symbols.in_image(address)),
            module => symbols.in_module((module, &dso.build_id, map.start), address),
        };
        let symbol = found.as_ref().ok().copied().flatten();
        if symbol.is_none() && beyond_image.is_some() {
            return Location::default();
        }
        let function = intern(&mut self.functions, &mut self.function_ids, map.dso, symbol);
        if let Err(why) = found {
            self.warn(why);
        }
        self.located(function, Some(map), address)
    }

    fn resolve_user(&mut self, pid: u32, map: Map, address: u64) -> Location {
        let (index, place) = (map.dso.0 as usize, self.place_in_binary(map, address));
        let carried = self.dsos[index].carried.as_ref();
        let is_carried = carried.is_some_and(|it| it.elf.function_of_byte(place).is_some());
        if self.dsos[index].binary.is_none() {
            self.dsos[index].mapped.pid = pid;
        }
        if !is_carried {
            self.need_binary(map.dso);
        }
        let dso = &self.dsos[index];
        let elf = match &dso.carried {
            Some(carried) if is_carried => Some(&carried.elf),
            _ => dso.binary.as_ref().and_then(Option::as_ref).map(|binary| &binary.elf),
        };
        let own_address = elf.and_then(|elf| elf.address_of(place));
        let symbol = elf.and_then(|elf| elf.function_of_byte(place));
        let function = intern(&mut self.functions, &mut self.function_ids, map.dso, symbol);
        self.located(function, Some(map), own_address.unwrap_or(0))
    }

    /// The offset in its file of a mapped address.
    pub(super) fn place_in_binary(&self, map: Map, address: u64) -> u64 {
        match self.dso(map.dso).path.as_str() {
            path if is_jit_map(path) => address,
            "[vdso]" => address - map.start,
            _ => (address - map.start).wrapping_add(map.pgoff),
        }
    }

    fn need_binary(&mut self, id: DsoId) {
        if self.dso(id).binary.is_some() {
            return;
        }
        let binary = self.find_binary(id).unwrap_or_else(|why| {
            if !self.dso(id).carried.as_ref().is_some_and(|it| it.is_whole) {
                self.warn(why);
            }
            None
        });
        self.dsos[id.0 as usize].binary = Some(binary);
    }

    /// The error is a warning for the user.
    pub(super) fn find_binary(&self, id: DsoId) -> Result<Option<Binary>, String> {
        let dso = self.dso(id);
        let binary = match dso.path.as_str() {
            "[vdso]" => return Ok(Binary::vdso(&dso.build_id, self.recorded_kernel.is_running())),
            path if is_jit_map(path) => Binary::jit_map(&self.search.rooted(path)),
            path if path.starts_with('/') && !path.starts_with("//") => {
                Some(Binary::find(&dso.mapped, &dso.build_id, &self.search)?)
            }
            _ => None,
        };
        // A board's /bin/sh is not this machine's.
        let is_foreign =
            self.is_of_other_architecture || (self.is_of_other_host && dso.carried.is_some());
        if binary.is_some() && is_foreign && dso.build_id.is_empty() && self.search.symfs.is_none()
        {
            return Err(format!(
                "no symbols for {}: it has no build id, and was recorded on another machine",
                dso.path
            ));
        }
        Ok(binary)
    }

    /// The source file of a function, where its binary has DWARF.
    pub fn source_file(&mut self, id: FunctionId, files: &mut SourceFiles) -> Option<PathBuf> {
        let function = &self.functions[id.0 as usize];
        let (dso, start) = (function.dso.filter(|_| function.name.is_some())?, function.start);
        if !self.dso(dso).kernel {
            self.need_binary(dso);
        }
        let dso = self.dso(dso);
        if dso.path != KERNEL {
            return files.of(dso.binary.as_ref()?.as_ref()?.dwarf.as_ref()?, start);
        }
        if self.vmlinux.is_none() {
            let found = self.recorded_kernel.vmlinux(&self.search).map_err(|why| self.warn(why));
            self.vmlinux = Some(found.ok().flatten().map(|(_, path, shift)| (path, shift)));
        }
        let (path, shift) = self.vmlinux.as_ref()?.as_ref()?;
        files.of(path, start.wrapping_sub(*shift))
    }
}

fn is_jit_map(path: &str) -> bool {
    path.starts_with("/tmp/perf-") && path.ends_with(".map")
}
