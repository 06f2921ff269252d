//! Names for the stubs of x86-64's procedure linkage table, such as `malloc@plt`.

use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{Endianness, ReadRef, SymbolIndex, elf};
use rustc_hash::FxHashMap;

use super::{Binding, Symbol, SymbolTable};
use crate::sampling::Cursor;

const INDIRECT_JUMP: [u8; 2] = [0xff, 0x25];

/// A stub is named after the relocation of the slot that it jumps through. The two tables are
/// not always in the same order, so the jump is decoded.
pub(super) fn stubs<'d, H: FileHeader<Endian = Endianness>, R: ReadRef<'d>>(
    sections: &SectionTable<'d, H, R>,
    endian: Endianness,
    data: R,
) -> object::Result<SymbolTable> {
    let imports = sections.symbols(endian, data, elf::SHT_DYNSYM)?;
    let names = sections.section(imports.string_section())?.data(endian, data)?;
    let section = |name: &str| sections.section_by_name(endian, name.as_bytes()).map(|(_, s)| s);
    let mut slots = FxHashMap::default();
    if let Some(Some((relocations, _))) =
        section(".rela.plt").map(|s| s.rela(endian, data)).transpose()?
    {
        slots.extend(
            relocations.iter().map(|r| (r.r_offset(endian).into(), r.r_sym(endian, false))),
        );
    }
    let mut table = SymbolTable::default();
    for stubs in [".plt", ".plt.sec"].into_iter().filter_map(section) {
        for (index, code) in (0..).zip(stubs.data(endian, data)?.chunks_exact(16)) {
            let start: u64 = stubs.sh_addr(endian).into().wrapping_add(16 * index);
            let Some(at) = code[..7].windows(2).position(|bytes| bytes == INDIRECT_JUMP) else {
                continue;
            };
            let distance = i32::from_le_bytes(std::array::from_fn(|byte| code[at + 2 + byte]));
            let slot = start.wrapping_add_signed(at as i64 + 6 + i64::from(distance));
            let Some(&import) = slots.get(&slot) else { continue };
            // A slot that a resolver fills at load time has no symbol.
            let name = imports.symbol(SymbolIndex(import as usize)).ok();
            let name = name.and_then(|symbol| names.get(symbol.st_name(endian) as usize..));
            let name = String::from_utf8_lossy(Cursor(name.unwrap_or_default()).c_string());
            if name.is_empty() {
                continue;
            }
            let name = format!("{name}@plt");
            table.push(Symbol {
                start,
                end: start.saturating_add(16),
                name: &name,
                binding: Binding::Global,
                module: "",
            });
        }
    }
    table.sort(|_| ());
    Ok(table)
}
