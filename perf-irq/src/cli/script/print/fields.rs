//! `-F`: which fields are printed for which events.

use clap::ValueEnum;
use perf_core::Attr;
use perf_core::internal::data::Event;
use perf_core::internal::sampling::abi::field;

use crate::exit;

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq)]
#[value(rename_all = "snake_case")]
pub enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Misc,
    Time,
    Context,
    Period,
    Event,
    Trace,
    Addr,
    Weight,
    Ip,
    Sym,
    Symoff,
    Dso,
    Iregs,
    Uregs,
    Brstack,
    PhysAddr,
}

impl Field {
    /// The bits of `sample_type` of which it needs one, and the `record` option that sets it.
    fn needs(self) -> Option<(u64, &'static str)> {
        Some(match self {
            Self::Cpu => (field::CPU, "--sample-cpu"),
            Self::Time => (field::TIME, "-T"),
            Self::Addr => (field::ADDR, "-d"),
            Self::Weight => (field::WEIGHT | field::WEIGHT_STRUCT, "-W"),
            Self::Iregs => (field::REGS_INTR, "-I"),
            Self::Uregs => (field::REGS_USER, "--user-regs"),
            Self::Brstack => (field::BRANCH_STACK, "-b"),
            Self::PhysAddr => (field::PHYS_ADDR, "--phys-data"),
            _ => return None,
        })
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fields(u32);

impl Fields {
    fn of(fields: &[Field]) -> Self {
        Self(fields.iter().fold(0, |bits, field| bits | 1 << *field as u32))
    }

    pub fn has(self, field: Field) -> bool {
        self.0 & 1 << field as u32 != 0
    }

    fn with(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    fn without(self, fewer: Self) -> Self {
        Self(self.0 & !fewer.0)
    }
}

/// One `-F`: `comm,time`, `+pid,-tid` or `trace:time,trace`.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// The `perf_event_attr.type` that it is limited to.
    event_type: Option<u32>,
    replaces: bool,
    added: Fields,
    removed: Fields,
}

impl Choice {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (event_type, list) = match text.split_once(':') {
            None => (None, text),
            Some(("hw", list)) => (Some(Attr::TYPE_HARDWARE), list),
            Some(("sw", list)) => (Some(Attr::TYPE_SOFTWARE), list),
            Some(("trace", list)) => (Some(Attr::TYPE_TRACEPOINT), list),
            Some(("raw", list)) => (Some(Attr::TYPE_RAW), list),
            Some(("break", list)) => (Some(Attr::TYPE_BREAKPOINT), list),
            Some((other, _)) => {
                return Err(format!("'{other}' is no event type; use hw, sw, trace, raw or break"));
            }
        };
        let words: Vec<_> = list.split(',').map(str::trim).filter(|w| !w.is_empty()).collect();
        let changes = words.iter().filter(|word| word.starts_with(['+', '-'])).count();
        if words.is_empty() && event_type.is_none() {
            return Err("name at least one field, such as comm,time,event".into());
        } else if changes != 0 && changes != words.len() {
            return Err("either list all the fields, or put + or - before each".into());
        }
        let mut choice = Self { event_type, replaces: changes == 0, ..Self::default() };
        for word in words {
            let name = word.trim_start_matches(['+', '-']);
            let field = Field::from_str(name, false).map_err(|_| {
                let known: Vec<_> = Field::value_variants().iter().map(|f| f.name()).collect();
                format!("there is no field '{name}'; choose from {}", known.join(", "))
            })?;
            let set = if word.starts_with('-') { &mut choice.removed } else { &mut choice.added };
            *set = set.with(Fields::of(&[field]));
        }
        Ok(choice)
    }
}

/// The fields of one event. A default that it lacks is left out; a chosen one is an error.
pub fn choose(choices: &[Choice], event: &Event, call_graph: bool) -> anyhow::Result<Fields> {
    use Field as F;
    let layout = &event.layout;
    let place = Fields::of(&[F::Ip, F::Sym, F::Symoff, F::Dso]);
    let mut fields = Fields::of(&[F::Comm, F::Tid, F::Cpu, F::Time, F::Event]);
    fields = fields.with(match layout.type_ {
        Attr::TYPE_TRACEPOINT if call_graph => place.with(Fields::of(&[F::Trace])),
        Attr::TYPE_TRACEPOINT => Fields::of(&[F::Trace]),
        Attr::TYPE_RAW => place.with(Fields::of(&[F::Period, F::Addr, F::Weight, F::PhysAddr])),
        _ => place.with(Fields::of(&[F::Period])),
    });
    let mut chosen = Fields::default();
    for choice in choices.iter().filter(|c| c.event_type.is_none_or(|t| t == layout.type_)) {
        if choice.replaces {
            (fields, chosen) = Default::default();
        }
        fields = fields.with(choice.added).without(choice.removed);
        chosen = chosen.with(choice.added).without(choice.removed);
    }
    for &field in Field::value_variants() {
        let Some((_, option)) = field.needs().filter(|(bits, _)| !layout.has(*bits)) else {
            continue;
        };
        if chosen.has(field) {
            return Err(exit::usage(format!(
                "the samples of {} have no '{}'; leave it out of -F, or record with `perf record {option}`",
                event.name,
                field.name()
            )));
        }
        fields = fields.without(Fields::of(&[field]));
    }
    Ok(fields)
}
