//! Writes a run's settings, and the sizes of map values, into the object before aya loads it.

use std::mem::offset_of;

use aya::bpf_map_def;
use aya_obj::generated::{BPF_DW, BPF_JMP, BPF_LD, BPF_PSEUDO_MAP_FD};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use perf_ebpf::settings::{MARKER, NARROW_MARKER, OFFSET_MARKER, Settings};

use super::sizes::MapSize;

/// A jump to the next instruction, which the verifier removes.
const NOTHING: [u8; 8] = (BPF_JMP as u64).to_le_bytes();
/// Two opcodes: `r &= immediate`, and `w = w`, which clears the upper half.
const AND_IMMEDIATE: u8 = 0x57;
const MOVE_32_BITS: u8 = 0xbc;

/// `None` if the committed object is damaged.
pub(crate) fn patched(settings: &Settings, sizes: &[MapSize]) -> Option<Vec<u8>> {
    // A copy is aligned as the ELF reader needs it.
    let original = perf_ebpf::OBJECT.to_vec();
    let (elf, mut bytes) = (object::File::parse(&*original).ok()?, original.clone());
    for section in elf.sections().filter(|section| section.kind() == SectionKind::Text) {
        let (start, length) = section.file_range()?;
        write_settings(
            settings,
            bytes.get_mut(start as usize..(start + length) as usize)?.as_chunks_mut().0,
        )?;
    }
    for (name, value_size) in sizes.iter().filter_map(|size| Some((size.name, size.value?))) {
        let symbol = elf.symbol_by_name(name)?;
        let (section, _) = elf.section_by_index(symbol.section_index()?).ok()?.file_range()?;
        let at = (section + symbol.address()) as usize + offset_of!(bpf_map_def, value_size);
        *bytes.get_mut(at..)?.first_chunk_mut()? = value_size.to_le_bytes();
    }
    Some(bytes)
}

/// An instruction is its opcode, its registers, an offset and an immediate. A 64-bit immediate has
/// its upper half in the instruction that follows.
fn write_settings(settings: &Settings, code: &mut [[u8; 8]]) -> Option<()> {
    let immediate = |instruction: [u8; 8]| (u64::from_le_bytes(instruction) >> 32) as u32;
    for instruction in code.iter_mut() {
        if instruction[0] == AND_IMMEDIATE && immediate(*instruction) == NARROW_MARKER {
            let register = instruction[1] & 0xf;
            let low_half = [MOVE_32_BITS, register << 4 | register, 0, 0, 0, 0, 0, 0];
            *instruction = if settings.narrow_pointers == 0 { NOTHING } else { low_half };
        }
    }
    for at in 1..code.len() {
        if u32::from(code[at - 1][0]) != BPF_LD | BPF_DW {
            continue;
        }
        let number = immediate(code[at - 1]);
        match (immediate(code[at]), settings.value(number)) {
            (MARKER, Some(value)) => {
                code[at - 1][4..].copy_from_slice(&value.to_le_bytes()[..4]);
                code[at][4..].copy_from_slice(&value.to_le_bytes()[4..]);
                if number == Settings::COUNTER_MAP {
                    code[at - 1][1] |= (BPF_PSEUDO_MAP_FD as u8) << 4;
                }
            }
            (OFFSET_MARKER, Some(value)) => {
                let offset = i16::try_from(value).ok()?;
                code.get_mut(at + 1)?[2..4].copy_from_slice(&offset.to_le_bytes());
                code[at - 1..=at].fill(NOTHING);
            }
            _ => {}
        }
    }
    Some(())
}
