//! Finding the symbols of a user-space binary, and making sure that they are the right ones.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::elf::open_regular;
use super::{Elf, SearchPaths, Symbol, SymbolTable, build_id, hex};

#[derive(Debug, Default)]
pub(super) struct Binary {
    pub elf: Elf,
    /// The file that has its DWARF.
    pub dwarf: Option<PathBuf>,
}

impl SearchPaths {
    pub(super) fn rooted(&self, path: &str) -> PathBuf {
        self.symfs.as_deref().unwrap_or(Path::new("/")).join(path.trim_start_matches('/'))
    }
}

impl Binary {
    /// The error is a warning for the user. `id` is empty if the recording has none.
    pub fn find(path: &str, id: &[u8], search: &SearchPaths) -> Result<Self, String> {
        let fits = |elf: &Elf| id.is_empty() || build_id::same(id, &elf.build_id);
        let own = search.rooted(path);
        let (elf, found) = match Elf::open(&own) {
            Ok(elf) if fits(&elf) => (elf, own),
            opened => {
                let cached = build_id::in_perf_cache(id, "elf");
                let cached = cached.and_then(|path| Some((Elf::open(&path).ok()?, path)));
                cached.filter(|(elf, _)| fits(elf)).ok_or_else(|| match opened {
                    Ok(other) => mismatch(path, id, &other.build_id),
                    Err(error) => format!("no symbols for {path}: {error}"),
                })?
            }
        };
        let mut binary = Self { dwarf: elf.has_dwarf.then_some(found), elf };
        if binary.dwarf.is_none() {
            binary.add_debug_file(path, search);
        }
        Ok(binary)
    }

    fn add_debug_file(&mut self, path: &str, search: &SearchPaths) {
        let id = &self.elf.build_id;
        let Some(by_id) = build_id::debug_file(id) else { return };
        let beside = [format!("{path}.debug"), format!("/usr/lib/debug{path}.debug")];
        let candidates = [by_id].into_iter().chain(beside).map(|path| search.rooted(&path));
        let mut opened = candidates.filter_map(|path| Some((Elf::open(&path).ok()?, path)));
        if let Some((debug, path)) = opened.find(|(debug, _)| debug.build_id == *id) {
            self.dwarf = debug.has_dwarf.then_some(path);
            if debug.unstripped {
                self.elf.symbols = debug.symbols;
            }
        }
    }

    /// The kernel's code in user space: perf's cached copy, or else our own if it is the same.
    pub fn vdso(id: &[u8], same_kernel: bool) -> Option<Self> {
        let cached = build_id::in_perf_cache(id, "vdso").and_then(|path| Elf::open(&path).ok());
        let elf = cached.or_else(|| Elf::parse(&own_vdso()?[..], true).ok())?;
        let fits = if id.is_empty() { same_kernel } else { build_id::same(id, &elf.build_id) };
        fits.then_some(Self { elf, dwarf: None })
    }

    /// The names that a JIT compiler left for its code.
    pub fn jit_map(path: &Path) -> Option<Self> {
        let mut symbols = SymbolTable::default();
        for line in BufReader::new(open_regular(path).ok()?).lines().map_while(Result::ok) {
            let mut words = line.splitn(3, ' ');
            let mut number =
                || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
            if let (Some(start), Some(len), Some(name)) = (number(), number(), words.next()) {
                let end = start.saturating_add(len);
                symbols.push(Symbol { start, end, name, ..Symbol::default() });
            }
        }
        symbols.sort(|_| ());
        let mut binary = Self::default();
        binary.elf.symbols = symbols;
        Some(binary)
    }
}

pub(super) fn mismatch(what: &str, recorded: &[u8], found: &[u8]) -> String {
    let found = if found.is_empty() { "none".into() } else { hex(found) };
    format!(
        "build id mismatch: {what} was recorded with {} and now has {found}, \
         so its symbols are not used",
        hex(recorded)
    )
}

fn own_vdso() -> Option<Vec<u8>> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let mut bounds = line.split(['-', ' ']).map(|word| u64::from_str_radix(word, 16).ok());
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut image = vec![0; (end - start) as usize];
    std::fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Some(image)
}
