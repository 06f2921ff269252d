//! One sample, and what its addresses stand for.

use std::borrow::Cow;

use perf_core::internal::data::{Event, Header};
use perf_core::internal::sampling::abi::field;
use perf_core::internal::sampling::{CpuMode, RawRecord, Sample};
use perf_core::internal::symbols::{Binding, Dso, Machine, Map};
use perf_irq::ContextId;

const UNKNOWN: &str = "[unknown]";

#[derive(Clone, Copy)]
pub struct SampleInfo<'a> {
    pub header: &'a Header,
    /// The place of `event` in the header.
    pub index: usize,
    pub event: &'a Event,
    pub sample: &'a Sample<'a>,
    pub record: RawRecord<'a>,
    pub context: Option<&'a ContextId>,
    pub max_stack: usize,
}

/// An address, as far as it is known.
pub struct Location<'a> {
    pub address: u64,
    pub object: Option<(&'a Dso, Map)>,
    pub symbol: Option<Symbol<'a>>,
}

pub struct Symbol<'a> {
    pub name: &'a str,
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    /// As ELF numbers it.
    pub binding: u8,
}

impl<'a> SampleInfo<'a> {
    pub fn comm<'m>(&self, machine: &'m Machine) -> Cow<'m, str> {
        machine.comm(self.sample.tid.unwrap_or(u32::MAX))
    }

    /// The call chain, leaf first.
    pub fn frames(&self) -> impl Iterator<Item = (CpuMode, u64)> + use<'a> {
        // With `--call-graph dwarf`, a sample in user mode has none.
        let is_unwound_later = self.event.layout.has(field::STACK_USER);
        let leaf = (is_unwound_later && self.sample.frames().next().is_none()).then(|| self.ip());
        leaf.into_iter().chain(self.sample.frames()).take(self.max_stack)
    }

    pub fn ip(&self) -> (CpuMode, u64) {
        (self.sample.mode, self.sample.ip.unwrap_or(0))
    }

    pub fn locate<'m>(
        &self,
        machine: &'m mut Machine,
        (mode, address): (CpuMode, u64),
    ) -> Location<'m> {
        let location = machine.resolve(self.sample.pid.unwrap_or(u32::MAX), mode, address);
        let function = machine.function(location.function);
        let symbol = function.name.as_deref().map(|name| Symbol {
            name,
            start: function.start,
            end: function.end,
            offset: location.offset,
            binding: match function.binding {
                Binding::Local => 0,
                Binding::Global => 1,
                Binding::Weak => 2,
            },
        });
        Location { address, object: location.map.map(|map| (machine.dso(map.dso), map)), symbol }
    }
}

impl Location<'_> {
    pub fn object_name(&self) -> &str {
        self.object.map_or(UNKNOWN, |(dso, _)| &dso.path)
    }

    pub fn symbol_name(&self, with_offset: bool) -> Cow<'_, str> {
        match &self.symbol {
            Some(symbol) if with_offset => format!("{}+{:#x}", symbol.name, symbol.offset).into(),
            Some(symbol) => symbol.name.into(),
            None => UNKNOWN.into(),
        }
    }

    /// In a program or library, the offset in its file; elsewhere, the address itself.
    pub fn relative_address(&self) -> u64 {
        match self.object {
            Some((dso, map)) if !dso.kernel && !dso.path.starts_with("/tmp/perf-") => {
                self.address.wrapping_sub(map.start).wrapping_add(map.pgoff)
            }
            _ => self.address,
        }
    }
}
