//! Sizes a run's tables to the memory that is to spare.

use std::collections::HashMap;
use std::mem::offset_of;

use aya::bpf_map_def;
use object::{Object, ObjectSection, ObjectSymbol};
use perf_core::internal::Spare;
use perf_ebpf::layout::Mechanism;

use super::memory::{SYMBOL_BYTES, WORKING_BYTES, parsing_bytes};
use super::plan::Plan;
use super::sizes::{MOST_HALVINGS, MapSize, Sizes};
use crate::Setting::Cpus;
use crate::{Error, ErrorKind, message};

/// A traced call takes about this many times its record once it is read.
const DECODED: u64 = 4;

/// The largest tables that leave enough for the rest.
pub(super) fn fitting_sizes(plan: &Plan, forced_rows: Option<u32>) -> Result<Sizes, Error> {
    // What planning has freed is ours to use again.
    super::sys::release_free_memory();
    let (spare, settings) = (Spare::now(), &plan.settings);
    let values =
        value_sizes().ok_or_else(|| Error::machine("the built-in BPF object is damaged"))?;
    let names_functions =
        settings.by_function | settings.parts | settings.work_items | settings.lateness != 0;
    let symbols = if names_functions { SYMBOL_BYTES } else { 0 };
    // Attaching parses a smaller BTF, and for fentry the kernel's again. Names are looked up later.
    let fentry = if plan.mechanisms.contains(&Mechanism::Fentry) { parsing_bytes() } else { 0 };
    let parsing = fentry + parsing_bytes() * 3 / 5;
    let bytes_of = |map: &MapSize| {
        let value = map.value.or(values.get(map.name).copied()).unwrap_or(0);
        u64::from(map.entries) * u64::from(value.max(1))
    };
    let mut halvings = 0;
    loop {
        let sizes = plan.sizes(forced_rows, halvings);
        let maps = sizes.maps(settings);
        let tables: u64 = maps.iter().map(bytes_of).sum();
        let calls: u64 = maps.iter().filter(|map| map.name == "CALLS").map(bytes_of).sum();
        let bytes = tables + WORKING_BYTES + parsing.max(symbols + DECODED * calls);
        if halvings == MOST_HALVINGS || (tables <= spare.share() && spare.holds(bytes)) {
            log::info!("the tables take {} KiB, halved {halvings} times", tables >> 10);
            let what = format!("the probes and their smallest tables for {} CPUs", plan.cpus.len());
            let fix = message!("free some memory, measure fewer CPUs with {Cpus}, or split less");
            return spare.check(ErrorKind::Machine, bytes, what, fix).map(|()| sizes);
        }
        halvings += 1;
    }
}

/// The size of each map's values, as the committed object has them.
fn value_sizes() -> Option<HashMap<String, u32>> {
    // A copy is aligned as the ELF reader needs it.
    let bytes = perf_ebpf::OBJECT.to_vec();
    let elf = object::File::parse(&*bytes).ok()?;
    let maps = elf.section_by_name("maps")?;
    let definitions = maps.data().ok()?;
    let symbols = elf.symbols().filter(|symbol| symbol.section_index() == Some(maps.index()));
    let sizes = symbols.map(|symbol| {
        let at = symbol.address() as usize + offset_of!(bpf_map_def, value_size);
        let size = u32::from_le_bytes(*definitions.get(at..)?.first_chunk()?);
        Some((symbol.name().ok()?.to_owned(), size))
    });
    sizes.collect()
}
