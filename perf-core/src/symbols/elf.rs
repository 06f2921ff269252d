//! What profiles need from an ELF file. Only those parts are read.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, FileKind, ReadCache, ReadRef};

use super::{Binding, Symbol, SymbolTable};
use crate::sampling::Cursor;
use crate::system::memory::check_memory;

#[derive(Debug, Default)]
pub struct Elf {
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    /// By virtual address.
    pub symbols: SymbolTable,
    /// The stubs that lead to other binaries' functions, which have no symbols of their own.
    pub(super) stubs: SymbolTable,
    /// Whether it has the full symbol table, and not just the exported names.
    pub(super) unstripped: bool,
    pub(super) has_dwarf: bool,
    /// The name of its separate debug file, from `.gnu_debuglink`.
    pub(super) debug_link: Vec<u8>,
    /// `.gnu_debugdata`: a small, compressed ELF file with the symbols that are not exported.
    mini_debug_info: Vec<u8>,
    /// File offset, length and virtual address.
    pub(super) segments: Vec<(u64, u64, u64)>,
    /// The symbols that a kernel's load address is given by.
    pub(super) anchors: Vec<(String, u64)>,
}

/// The build id alone.
pub fn file_build_id(path: &Path) -> Option<Vec<u8>> {
    let elf = Elf::parse(&ReadCache::new(open_regular(path).ok()?), false).ok()?;
    Some(elf.build_id).filter(|id| !id.is_empty())
}

/// A recording can name any path, and opening a pipe or a device may block or act.
pub(super) fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() {
        return File::open(path);
    }
    Err(io::Error::other("it is not a regular file"))
}

impl Elf {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::parse(&ReadCache::new(open_regular(path)?), true)
    }

    pub(super) fn parse<'d>(data: impl ReadRef<'d>, with_symbols: bool) -> io::Result<Self> {
        let parsed = match FileKind::parse(data) {
            Ok(FileKind::Elf32) => Self::parse_as::<FileHeader32<_>>(data, with_symbols),
            Ok(FileKind::Elf64) => Self::parse_as::<FileHeader64<_>>(data, with_symbols),
            _ => return Err(io::Error::other("it is not an ELF file")),
        };
        parsed.map_err(io::Error::other)
    }

    fn parse_as<'d, H: FileHeader<Endian = Endianness>>(
        data: impl ReadRef<'d>,
        with_symbols: bool,
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let mut elf = Self::default();
        for segment in header.program_headers(endian, data)? {
            if segment.p_type(endian) == elf::PT_LOAD {
                let (offset, len) = segment.file_range(endian);
                elf.segments.push((offset, len, segment.p_vaddr(endian).into()));
            }
        }
        let sections = header.sections(endian, data)?;
        elf.has_dwarf = sections.section_by_name(endian, b".debug_info").is_some();
        for section in sections.iter() {
            let Ok(Some(mut notes)) = section.notes(endian, data) else { continue };
            while let Ok(Some(note)) = notes.next() {
                if note.name() == b"GNU" && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
                    elf.build_id = note.desc().to_vec();
                }
            }
        }
        if !with_symbols {
            return Ok(elf);
        }

        let tables = sections.iter().filter(|section| {
            matches!(section.sh_type(endian), elf::SHT_SYMTAB | elf::SHT_DYNSYM | elf::SHT_STRTAB)
        });
        let bytes = tables.map(|table| table.sh_size(endian).into()).fold(0, u64::saturating_add);
        if bytes > 1 << 20 {
            // They are in memory as they were read, as our table, and as that is sorted.
            check_memory(bytes.saturating_mul(3), "its symbols", "free some")?;
        }

        let contents = |name| sections.section_by_name(endian, name)?.1.data(endian, data).ok();
        elf.debug_link = Cursor(contents(b".gnu_debuglink").unwrap_or_default()).c_string().into();
        elf.mini_debug_info = contents(b".gnu_debugdata").unwrap_or_default().into();

        // On 32-bit Arm the lowest bit marks Thumb code.
        let mask = if header.e_machine(endian) == elf::EM_ARM { !1 } else { u64::MAX };
        let code = sections
            .iter()
            .filter(|section| section.sh_flags(endian).into() & u64::from(elf::SHF_EXECINSTR) != 0);
        let code: Vec<(u64, u64)> =
            code.map(|code| (code.sh_addr(endian).into(), code.sh_size(endian).into())).collect();
        let code_end = |address: u64| {
            let section = code.iter().find(|&&(start, len)| address.wrapping_sub(start) < len);
            section.map(|&(start, len)| start.saturating_add(len))
        };
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let table = sections.symbols(endian, data, kind)?;
            if table.is_empty() {
                continue;
            }
            elf.unstripped |= kind == elf::SHT_SYMTAB;
            let names = sections.section(table.string_section())?.data(endian, data)?;
            // perf ignores hidden labels. Put first, they lose to any other name of their address.
            let defined = table.iter().filter(|symbol| !symbol.is_undefined(endian));
            let (hidden, others): (Vec<&H::Sym>, Vec<&H::Sym>) = defined.partition(|symbol| {
                symbol.st_type() == elf::STT_NOTYPE
                    && matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL)
            });
            for symbol in hidden.into_iter().chain(others) {
                let name = names.get(symbol.st_name(endian) as usize..).unwrap_or_default();
                let name = &*String::from_utf8_lossy(Cursor(name).c_string());
                let start = symbol.st_value(endian).into() & mask;
                if matches!(name, "_text" | "_stext") {
                    elf.anchors.push((name.to_owned(), start));
                }
                let is_code = match symbol.st_type() {
                    elf::STT_FUNC | elf::STT_GNU_IFUNC => true,
                    elf::STT_NOTYPE => !name.starts_with(['$', '.']) && code_end(start).is_some(),
                    _ => false,
                };
                let binding = match symbol.st_bind() {
                    elf::STB_GLOBAL => Binding::Global,
                    elf::STB_WEAK => Binding::Weak,
                    _ => Binding::Local,
                };
                if is_code && !name.is_empty() {
                    let end = start.saturating_add(symbol.st_size(endian).into());
                    elf.symbols.push(Symbol { start, end, name, binding, module: "" });
                }
            }
            // Table by table, as in perf: an exported name must beat the full table's choice.
            elf.symbols.sort_as_perf();
            // In a stripped file, what follows a label is other functions whose names are gone.
            let unstripped = elf.unstripped;
            elf.symbols
                .extend_unsized(|start, _| code_end(start).filter(|_| unstripped).unwrap_or(start));
        }
        if header.e_machine(endian) == elf::EM_X86_64 {
            // Without them the file is still of use.
            elf.stubs = super::plt::stubs(&sections, endian, data).unwrap_or_default();
        }
        Ok(elf)
    }

    /// Adds the symbols of `.gnu_debugdata`, unless it has them all already.
    pub(super) fn add_mini_debug_info(&mut self) {
        const LARGEST: u64 = 256 << 20;
        let (packed, mut image) = (std::mem::take(&mut self.mini_debug_info), Vec::new());
        if !self.unstripped
            && lzma_rust2::XzReader::new(&packed[..], false)
                .take(LARGEST)
                .read_to_end(&mut image)
                .is_ok()
            && let Ok(mini) = Self::parse(&image[..], true)
        {
            mini.symbols.iter().for_each(|symbol| self.symbols.push(symbol));
            self.symbols.sort_as_perf();
        }
    }

    pub(super) fn function_of_byte(&self, offset: u64) -> Option<Symbol<'_>> {
        let address = self.address_of(offset)?;
        self.stubs.find(address).or_else(|| self.symbols.find(address))
    }

    /// The virtual address of a byte of the file.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        let inside = |&&(start, len, _): &&(u64, u64, u64)| offset.wrapping_sub(start) < len;
        self.segments
            .iter()
            .find(inside)
            .map(|(start, _, address)| address.wrapping_add(offset - start))
    }
}
