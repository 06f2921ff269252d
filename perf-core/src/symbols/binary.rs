//! Finding the symbols of a user-space binary, and making sure that they are the right ones.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::elf::{file_build_id, open_regular};
use super::{Elf, SearchPaths, Symbol, SymbolTable, build_id, hex};

#[derive(Debug, Default)]
pub(super) struct Binary {
    pub elf: Elf,
    /// The file that has its DWARF.
    pub dwarf: Option<PathBuf>,
}

/// What a recording says of a binary's file, beside its build id.
#[derive(Debug, Default)]
pub(super) struct Mapped {
    /// The path as its process saw it. It need not be UTF-8.
    pub path: PathBuf,
    pub inode: Option<u64>,
    /// The process in which it is being looked up.
    pub pid: u32,
}

impl Mapped {
    /// Whether its path now leads only to other files, in its process and here.
    pub fn is_replaced(&self) -> bool {
        let own = under(format!("/proc/{}/root", self.pid).as_ref(), &self.path);
        let files = [&own, &self.path].map(|path| path.metadata().ok().map(|file| file.ino()));
        let is_file = self.path.is_absolute() && self.inode.is_some_and(|inode| inode != 0);
        is_file && !files.contains(&self.inode) && files != [None, None]
    }
}

impl SearchPaths {
    pub(super) fn rooted(&self, path: impl AsRef<Path>) -> PathBuf {
        under(self.symfs.as_deref().unwrap_or(Path::new("/")), path.as_ref())
    }
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

impl Binary {
    /// The error is a warning for the user. `id` is empty if the recording has none.
    pub fn find(mapped: &Mapped, id: &[u8], search: &SearchPaths) -> Result<Self, String> {
        let fits = |elf: &Elf| id.is_empty() || build_id::same(id, &elf.build_id);
        // A process in a container has its own root. Its id may be another's by now, so the file
        // must prove to be the same.
        let root = PathBuf::from(format!("/proc/{}/root", mapped.pid));
        let is_same = |path: &Path| match mapped.inode.filter(|_| id.is_empty()) {
            Some(inode) => path.metadata().is_ok_and(|file| file.ino() == inode),
            None => file_build_id(path).is_some_and(|own| build_id::same(id, &own)),
        };
        let is_there = search.symfs.is_none() && is_same(&under(&root, &mapped.path));
        let roots = Vec::from_iter(is_there.then_some(root).into_iter().chain([search.rooted("")]));
        let (own, path) = (under(&roots[0], &mapped.path), &mapped.path.to_string_lossy());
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
            binary.add_debug_file(&mapped.path, &roots);
        }
        binary.elf.add_mini_debug_info();
        Ok(binary)
    }

    fn add_debug_file(&mut self, path: &Path, roots: &[PathBuf]) {
        let (id, dir) = (&self.elf.build_id, path.parent().unwrap_or(path));
        let Some(by_id) = build_id::debug_file(id) else { return };
        let own = path.file_name().unwrap_or_default();
        let link = OsStr::from_bytes(&self.elf.debug_link);
        let names = [
            link.into(),
            path.with_added_extension("debug").file_name().unwrap_or(own).to_owned(),
            own.into(),
        ];
        let dirs = [dir.into(), dir.join(".debug"), under("/usr/lib/debug".as_ref(), dir)];
        let beside = dirs.iter().flat_map(|dir| names.iter().map(|name| dir.join(name)));
        let places = [by_id.into()].into_iter().chain(beside.filter(|place| place != path));
        let candidates =
            places.flat_map(|place: PathBuf| roots.iter().map(move |root| under(root, &place)));
        let candidates = candidates.chain(build_id::in_perf_cache(id, "debug"));
        let mut opened = candidates.filter_map(|path| Some((Elf::open(&path).ok()?, path)));
        if let Some((debug, path)) = opened.find(|(debug, _)| debug.build_id == *id) {
            self.dwarf = debug.has_dwarf.then_some(path);
            if debug.unstripped {
                (self.elf.symbols, self.elf.unstripped) = (debug.symbols, true);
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
        // Its addresses are those of the process.
        (binary.elf.symbols, binary.elf.segments) = (symbols, vec![(0, u64::MAX, 0)]);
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
