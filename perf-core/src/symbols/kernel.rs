//! Finding the symbols of the kernel that a recording was made on, when it does not carry them.

use std::path::{Path, PathBuf};

use super::binary::mismatch;
use super::kallsyms::address_in_kallsyms;
use super::{
    Elf, KERNEL, LoadedModule, SearchPaths, Symbol, SymbolTable, build_id, kernel_build_id,
    loaded_modules, module_build_id, parse_kallsyms,
};
use crate::Setting::{Kallsyms, Vmlinux};
use crate::{Message, message};

fn name_it() -> Message {
    message!("name that kernel's with {Vmlinux} or {Kallsyms}")
}

/// What a recording says about its kernel.
#[derive(Debug, Default)]
pub(super) struct RecordedKernel {
    pub build_id: Vec<u8>,
    pub release: Option<String>,
    /// A symbol and its address, which give the random offset of that boot.
    pub anchor: Option<(String, u64)>,
    /// Where the mapping of its image ends.
    pub end: u64,
    /// The copy of its symbols that came with the recording.
    pub kallsyms: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub(super) struct KernelSymbols {
    table: SymbolTable,
    /// What to subtract from a recorded address to get one in `table`.
    shift: u64,
    /// Where the modules in `table` lie, if it is the running kernel's.
    live_modules: Option<Vec<LoadedModule>>,
    /// The recorded image ends where that of `table` does.
    has_same_size: bool,
    /// A warning, if `table` may be another kernel's.
    pub warning: Option<Message>,
}

impl RecordedKernel {
    pub fn is_running(&self) -> bool {
        match kernel_build_id().filter(|_| !self.build_id.is_empty()) {
            Some(running) => build_id::same(&running, &self.build_id),
            None => self.release.as_deref() == rustix::system::uname().release().to_str().ok(),
        }
    }

    fn shift_from(&self, address_of: impl Fn(&str) -> Option<u64>) -> u64 {
        let shift =
            |(name, recorded): &(String, u64)| Some(recorded.wrapping_sub(address_of(name)?));
        self.anchor.as_ref().and_then(shift).unwrap_or(0)
    }

    /// The kernel's image, its path, and the KASLR offset to subtract from recorded addresses.
    pub fn vmlinux(&self, search: &SearchPaths) -> Result<Option<(Elf, PathBuf, u64)>, String> {
        let fits = |elf: &Elf| build_id::same(&elf.build_id, &self.build_id);
        let found = if let Some(path) = &search.vmlinux {
            let elf =
                Elf::open(path).map_err(|e| format!("cannot read {}: {e}", path.display()))?;
            if !self.build_id.is_empty() && !fits(&elf) {
                return Err(mismatch("the kernel", &self.build_id, &elf.build_id));
            }
            Some((elf, path.clone()))
        } else {
            let release = self.release.as_deref().unwrap_or_default();
            let usual = build_id::debug_file(&self.build_id).map(|by_id| {
                [
                    by_id,
                    format!("/usr/lib/debug/boot/vmlinux-{release}"),
                    format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
                    format!("/lib/modules/{release}/build/vmlinux"),
                ]
            });
            let paths = usual.into_iter().flatten().map(|path| search.rooted(&path));
            paths.filter_map(|path| Some((Elf::open(&path).ok()?, path))).find(|(elf, _)| fits(elf))
        };
        Ok(found.map(|(elf, path)| {
            let shift = self.shift_from(|name| Some(elf.anchors.iter().find(|a| a.0 == name)?.1));
            (elf, path, shift)
        }))
    }

    fn kallsyms(&self, path: &Path) -> Result<KernelSymbols, String> {
        let text = crate::text::read_text(path, u64::MAX)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let table = parse_kallsyms(&text);
        if table.is_empty() {
            return Err(format!(
                "{} shows no addresses, so kernel samples are UNKNOWN; \
                 read it as root, with kernel.kptr_restrict below 2",
                path.display()
            ));
        }
        let shift = self.shift_from(|name| address_in_kallsyms(&text, name));
        let mut ends = ["_etext", "_edata"].iter().filter_map(|it| address_in_kallsyms(&text, it));
        let has_same_size = ends.any(|end| end.wrapping_add(shift) == self.end);
        Ok(KernelSymbols { table, shift, has_same_size, ..KernelSymbols::default() })
    }

    /// Without a build id, the release proves little: a rebuilt kernel keeps it, and `perf inject`
    /// writes that of the machine that it runs on. So the image's place and size must agree too.
    fn live_symbols(&self) -> Result<KernelSymbols, Message> {
        let mut symbols = self.kallsyms(Path::new("/proc/kallsyms"))?;
        symbols.live_modules = Some(loaded_modules());
        if !self.build_id.is_empty() && kernel_build_id().is_some() {
            return Ok(symbols);
        }
        let has_moved = symbols.shift != 0;
        if has_moved && !symbols.has_same_size {
            return Err(message!(
                "it was recorded on another kernel, of another size; {}",
                name_it()
            ));
        }
        if has_moved || !symbols.has_same_size {
            symbols.warning = Some(message!(
                "the file has no build id to show that it was recorded on the running kernel, whose \
                 functions are given; if it was not, {}",
                name_it()
            ));
        }
        Ok(symbols)
    }

    /// The error is a warning for the user.
    pub fn symbols(&self, search: &SearchPaths) -> Result<KernelSymbols, Message> {
        if let Some(path) = &search.kallsyms {
            return Ok(self.kallsyms(path)?);
        }
        let own = self.kallsyms.as_ref().filter(|_| search.vmlinux.is_none());
        if let Some(Ok(symbols)) = own.map(|path| self.kallsyms(path)) {
            return Ok(symbols);
        }
        let live = (self.is_running() && search.vmlinux.is_none()).then(|| self.live_symbols());
        if let Some(Ok(symbols)) = live {
            return Ok(symbols);
        }
        if let Some((elf, _, shift)) = self.vmlinux(search)? {
            return Ok(KernelSymbols { table: elf.symbols, shift, ..KernelSymbols::default() });
        }
        let cached = build_id::in_perf_cache(&self.build_id, "kallsyms");
        cached.and_then(|path| self.kallsyms(&path).ok()).map(Ok).or(live).unwrap_or_else(|| {
            let why = match (&self.build_id[..], &self.release) {
                ([_, ..], _) => {
                    mismatch(KERNEL, &self.build_id, &kernel_build_id().unwrap_or_default())
                }
                (_, Some(release)) => format!("it was recorded on another kernel, {release}"),
                _ => "the file does not say which kernel it was recorded on".into(),
            };
            Err(message!("{why}; {}", name_it()))
        })
    }
}

impl KernelSymbols {
    /// The function of the kernel's own image at a recorded address, with recorded addresses.
    pub fn in_image(&self, address: u64) -> Option<Symbol<'_>> {
        self.shifted(address, self.shift).filter(|symbol| symbol.module.is_empty())
    }

    /// The same for the module that was recorded at `start`. The error is a warning.
    pub fn in_module(
        &self,
        (name, id, start): (&str, &[u8], u64),
        address: u64,
    ) -> Result<Option<Symbol<'_>>, String> {
        let now = match &self.live_modules {
            Some(modules) => modules.iter().find(|module| module.name == name).map(|m| m.start),
            // Another boot put the modules elsewhere, and kallsyms does not say where.
            None => (self.shift == 0).then_some(start),
        };
        let now =
            now.ok_or_else(|| format!("no symbols for the module {name}: it is not loaded"))?;
        if self.live_modules.is_some()
            && !id.is_empty()
            && let Some(loaded) = module_build_id(name).filter(|loaded| !build_id::same(loaded, id))
        {
            return Err(mismatch(&format!("the module {name}"), id, &loaded));
        }
        Ok(self.shifted(address, start.wrapping_sub(now)).filter(|symbol| symbol.module == name))
    }

    fn shifted(&self, address: u64, shift: u64) -> Option<Symbol<'_>> {
        let symbol = self.table.find(address.wrapping_sub(shift))?;
        let (start, end) = (symbol.start.wrapping_add(shift), symbol.end.wrapping_add(shift));
        Some(Symbol { start, end, ..symbol })
    }
}
