//! The functions of programs and libraries that a recording carries, so that any machine can name them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{DsoId, DsoKey, Machine};
use crate::data::{Error, Reader, Writer};
use crate::sampling::{CpuMode, Record};
use crate::symbols::{Binding, Elf, Map, Symbol};

/// What a recording carries of one binary.
#[derive(Debug)]
pub(super) struct Carried {
    pub elf: Elf,
    /// Whether the recorded machine could have named no more of the samples.
    pub is_whole: bool,
}

/// The section is a JSON array of these.
#[derive(Serialize, Deserialize)]
struct Stored {
    key: DsoKey,
    /// File offset, length and virtual address.
    segments: Vec<(u64, u64, u64)>,
    left_out: usize,
    functions: Vec<StoredFunction>,
}

/// Its virtual addresses, its binding and its mangled name.
type StoredFunction = (u64, u64, Binding, String);

/// `None` if the section is damaged.
pub(super) fn read(section: &[u8]) -> Option<FxHashMap<DsoKey, Carried>> {
    if section.is_empty() {
        return Some(FxHashMap::default());
    }
    let binaries: Vec<Stored> = serde_json::from_slice(section).ok()?;
    let carried = binaries.into_iter().map(|Stored { key, segments, left_out, functions }| {
        let mut elf = Elf::default();
        elf.segments = segments;
        for (start, end, binding, name) in functions {
            elf.symbols.push(Symbol { start, end, name: &name, binding, module: "" });
        }
        elf.symbols.sort(|_| ());
        (key, Carried { elf, is_whole: left_out == 0 })
    });
    Some(carried.collect())
}

/// Reads back what `writer` has flushed, and adds the functions in user space that its samples and
/// their stacks hit. Returns how many had no room in `max_size` or on the disk, which are the least
/// often hit, and why some binaries have none.
pub fn carry_user_symbols(
    writer: &mut Writer,
    max_size: u64,
) -> Result<(usize, Vec<String>), Error> {
    let Some(mut reader) = writer.read_back()? else { return Ok(Default::default()) };
    let mut machine = Machine::new(reader.header());
    let mut hits = machine.count_user_hits(&mut reader)?;
    drop(reader);
    let mut keys = Vec::from_iter(&machine.dso_ids);
    keys.sort_by_key(|(key, _)| *key);
    let (mut binaries, mut functions, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    // One binary is in memory at a time.
    for (key, id) in keys {
        let Some(places) = hits.remove(id) else { continue };
        let dso = machine.dso(*id);
        let binary = if dso.build_id.is_empty() && dso.mapped.is_replaced() {
            Err(format!("no symbols for {}: it is no longer the file that ran", dso.path))
        } else {
            machine.find_binary(*id)
        };
        let Ok(Some(binary)) = binary.map_err(|why| failures.push(why)) else { continue };
        let mut found = BTreeMap::new();
        for (place, count) in places {
            if let Some(symbol) = binary.elf.function_of_byte(place) {
                found.entry(symbol.start).or_insert((symbol, 0)).1 += count;
            }
        }
        let left_out = found.len();
        functions.extend(found.into_values().map(|(it, count)| {
            (count, binaries.len(), (it.start, it.end, it.binding, it.name.to_owned()))
        }));
        let (key, segments) = (key.clone(), binary.elf.segments);
        binaries.push(Stored { key, segments, left_out, functions: Vec::new() });
    }
    let wanted = functions.len();
    functions.sort_by_key(|(count, ..)| Reverse(*count));
    let section = pack(binaries, functions, writer.room_for_section(max_size));
    let stored: usize = section.iter().map(|binary| binary.functions.len()).sum();
    if !section.is_empty() {
        writer.set_user_symbols(json(&section));
    }
    Ok((wanted - stored, failures))
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

/// Gives the `binaries` their `functions`, in that order, for as long as the section fits `room`.
fn pack(
    mut binaries: Vec<Stored>,
    functions: Vec<(u64, usize, StoredFunction)>,
    room: u64,
) -> Vec<Stored> {
    // The array's brackets, and a comma for each item.
    let mut left = room.saturating_sub(2);
    let mut take = |bytes: usize| left.checked_sub(bytes as u64 + 1).map(|it| left = it).is_some();
    for (_, index, function) in functions {
        let binary = &mut binaries[index];
        let frame = if binary.functions.is_empty() { json(binary).len() + 1 } else { 0 };
        if !take(frame + json(&function).len()) {
            break;
        }
        binary.functions.push(function);
        binary.left_out -= 1;
    }
    // A stripped binary has its entry too, which says that nothing is missing.
    binaries.retain(|it| !it.functions.is_empty() || (it.left_out == 0 && take(json(it).len())));
    binaries
}

impl Machine {
    /// How often each byte of each binary is in a sample.
    fn count_user_hits(
        &mut self,
        reader: &mut Reader,
    ) -> Result<FxHashMap<DsoId, FxHashMap<u64, u64>>, Error> {
        let mut hits = FxHashMap::<DsoId, FxHashMap<u64, u64>>::default();
        while let Some(item) = reader.next_record()? {
            self.update(&item);
            let Record::Sample(sample) = &item.record else { continue };
            let pid = sample.pid.unwrap_or(u32::MAX);
            let frames = sample.ip.map(|ip| (sample.mode, ip)).into_iter().chain(sample.frames());
            for (_, address) in frames.filter(|(mode, _)| *mode == CpuMode::User) {
                let Some(map) = self.tasks.mapping(pid, address).map(Map::part) else { continue };
                let place = self.place_in_binary(map, address);
                *hits.entry(map.dso).or_default().entry(place).or_default() += 1;
                self.dsos[map.dso.0 as usize].mapped.pid = pid;
            }
        }
        Ok(hits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_section_fits_any_room_and_says_what_it_lacks() {
        for room in 2..400 {
            let binary = |path: &str, left_out| Stored {
                key: (path.into(), vec![1, 2], None),
                segments: vec![(0, 4096, 0x8000)],
                left_out,
                functions: Vec::new(),
            };
            let function = |n: u64| {
                (0, 0, (0x8000 + 16 * n, 0x8010 + 16 * n, Binding::Local, format!("f {n}")))
            };
            let binaries = vec![binary("/a", 4), binary("/stripped", 0)];
            let section = json(&pack(binaries, (0..4).map(function).collect(), room));
            assert!(section.len() as u64 <= room);
            let carried = read(&section).unwrap();
            assert!(room < 399 || (carried.len() == 2 && carried.values().all(|it| it.is_whole)));
            if let Some(Carried { elf, is_whole }) = carried.get(&("/a".into(), vec![1, 2], None)) {
                assert_eq!(elf.function_of_byte(3).map(|it| it.name), Some("f 0"));
                assert_eq!(*is_whole, elf.function_of_byte(50).is_some());
            }
        }
        assert!(read(b"[{").is_none());
    }
}
