//! What the terms between an event's slashes do.

use super::mistake::{Mistake, quoted};
use super::names;
use super::pmu::{Alias, CONFIG_WORDS, Format, Pmu};
use super::syntax::{self, Term, number};
use crate::{Attr, Event};

/// Terms that set nothing here, and are kept for whoever opens the event.
const SETTINGS: [&str; 13] = [
    "branch_type",
    "call-graph",
    "cpu",
    "inherit",
    "max-stack",
    "metric-id",
    "no-inherit",
    "no-overwrite",
    "nr",
    "overwrite",
    "percore",
    "stack-size",
    "time",
];
const GENERAL: [&str; 3] = ["name", "period", "freq"];

/// Whether every PMU takes this term, and it leaves the config words alone.
pub(super) fn is_general(term: &Term<'_>) -> bool {
    GENERAL.contains(&term.name) || SETTINGS.contains(&term.name)
}

/// Applies the terms for which [`is_general`] holds.
pub(super) fn apply_general<'a>(event: &mut Event, terms: &[Term<'a>]) -> Result<(), Mistake<'a>> {
    for term in terms.iter().filter(|term| is_general(term)) {
        let value = term.value.ok_or_else(|| {
            Mistake::at(term.name, format_args!("{0} needs a value, as in {0}=…", term.name))
        });
        match term.name {
            "name" => (event.name, event.renamed) = (value?.to_owned(), true),
            "period" | "freq" => {
                let rate = number(value?)?;
                for instance in &mut event.instances {
                    (instance.attr.sample_period, instance.attr.freq) = (rate, term.name == "freq");
                }
            }
            name => event.settings.push((name.to_owned(), value.unwrap_or("1").to_owned())),
        }
    }
    Ok(())
}

/// Bits of the config words, and which of them were given.
#[derive(Default)]
struct Bits {
    values: [u64; CONFIG_WORDS.len()],
    given: [u64; CONFIG_WORDS.len()],
}

impl Bits {
    fn add(&mut self, format: Format, value: u64) {
        self.values[format.word] |= format.spread(value);
        self.given[format.word] |= format.mask;
    }

    /// The bits that were given replace those in `attr`.
    fn write_over(&self, attr: &mut Attr) {
        let Attr { config, config1, config2, config3, config4, .. } = attr;
        for (index, word) in [config, config1, config2, config3, config4].into_iter().enumerate() {
            *word = *word & !self.given[index] | self.values[index];
        }
    }
}

/// Writes an alias's terms into `attr`, and the user's over them. `alias` comes with the text that
/// named it. Without a PMU there are only the terms that every event has.
pub(super) fn encode<'a>(
    attr: &mut Attr,
    pmu: Option<&Pmu>,
    alias: Option<(&'a str, &Alias)>,
    terms: &[Term<'a>],
) -> Result<(), Mistake<'a>> {
    let mut terms: Vec<Term<'a>> = terms.iter().filter(|t| !is_general(t)).copied().collect();
    if let Some((name, alias)) = alias {
        alias_bits(pmu, name, alias, &mut terms)?.write_over(attr);
    }
    let mut bits = Bits::default();
    for (index, term) in terms.iter().enumerate() {
        let (format, value) = field(pmu, term)?;
        if terms[..index].iter().any(|earlier| earlier.name == term.name) {
            return Err(Mistake::at(term.name, format_args!("{} is given twice", term.name)));
        }
        bits.add(format, value);
    }
    bits.write_over(attr);
    Ok(())
}

/// Takes the alias's parameters out of `terms`.
fn alias_bits<'a>(
    pmu: Option<&Pmu>,
    name: &'a str,
    alias: &Alias,
    terms: &mut Vec<Term<'a>>,
) -> Result<Bits, Mistake<'a>> {
    let unusable = || {
        let (pmu, terms) = (pmu.map_or("", |pmu| &pmu.name), quoted(&alias.terms));
        Mistake::at(name, format_args!("{name} stands for {terms}, which the PMU {pmu} can't take"))
    };
    let mut bits = Bits::default();
    for own in syntax::terms(&alias.terms).map_err(|_| unusable())? {
        let parameter = match own.value {
            _ if is_general(&own) => continue,
            Some("?") => Some(own.name),
            value => value.and_then(|value| value.strip_prefix('$')),
        };
        let (format, value) = match parameter {
            None => field(pmu, &own).map_err(|_| unusable())?,
            Some(parameter) => {
                let Some(index) = terms.iter().position(|term| term.name == parameter) else {
                    let message = format!("{name} needs a parameter; add {parameter}=N after it");
                    return Err(Mistake::at(name, message));
                };
                let format = format_of(pmu, own.name).ok_or_else(unusable)?;
                (format, value_for(format, &terms.remove(index))?)
            }
        };
        bits.add(format, value);
    }
    Ok(bits)
}

/// Where a term's value goes, if the term is one that sets bits.
pub(super) fn format_of(pmu: Option<&Pmu>, term: &str) -> Option<Format> {
    match CONFIG_WORDS.iter().position(|word| *word == term) {
        Some(word) => Some(Format { word, mask: u64::MAX }),
        None => pmu?.formats().get(term).copied(),
    }
}

fn field<'a>(pmu: Option<&Pmu>, term: &Term<'a>) -> Result<(Format, u64), Mistake<'a>> {
    if let Some(format) = format_of(pmu, term.name) {
        return Ok((format, value_for(format, term)?));
    }
    if let (Some(_), None, Some(config)) = (pmu, term.value, raw_config(term.name)) {
        return Ok((Format { word: 0, mask: u64::MAX }, config?));
    }
    let own: Vec<&str> = pmu.iter().flat_map(|p| p.formats().keys()).map(String::as_str).collect();
    let listed = [&own[..], &CONFIG_WORDS[..3], &GENERAL[..]].concat();
    let aliases = pmu.iter().flat_map(|pmu| pmu.alias_names()).map(String::as_str);
    let owner = pmu.map_or("this event".to_owned(), |pmu| format!("the PMU {}", pmu.name));
    let message = format!("{owner} has no term {}", quoted(term.name));
    let known = listed.iter().copied().chain(SETTINGS).chain(aliases);
    Err(Mistake::at(term.name, message).suggesting(known, format!("it has {}", listed.join(", "))))
}

/// A term without a value is a flag that is set.
fn value_for<'a>(format: Format, term: &Term<'a>) -> Result<u64, Mistake<'a>> {
    let Some(text) = term.value else { return Ok(1) };
    match (number(text)?, format.largest()) {
        (value, largest) if value <= largest => Ok(value),
        (_, largest) => Err(Mistake::at(
            text,
            format_args!("too large for {}, which goes up to {largest} ({largest:#x})", term.name),
        )),
    }
}

/// The config that `rNNN` stands for, if the name has that form.
pub(super) fn raw_config(name: &str) -> Option<Result<u64, Mistake<'_>>> {
    let config = u64::from_str_radix(names::raw_digits(name)?, 16);
    Some(config.map_err(|_| Mistake::at(name, "a raw event has at most 16 hexadecimal digits")))
}
