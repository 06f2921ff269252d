//! From an event as written to what it means on this machine.

use crate::Setting::EventDir;
use crate::sys::{HW_BREAKPOINT_X, PERF_PMU_TYPE_SHIFT};
use crate::system::arch::Arch;

use super::mistake::{Mistake, quoted};
use super::modifiers::Modifiers;
use super::pmu::{self, Alias, Pmu};
use super::syntax::{Head, Term, Written, number};
use super::tracepoint::{self, SEE_THE_LIST};
use super::{Event, EventClass, EventParser, Instance, Tool, names, terms};
use crate::formula::literals;
use crate::{Attr, CpuSet, message};

type Resolved<'a, T> = Result<T, Mistake<'a>>;

impl EventParser {
    /// The events that `written` stands for: one, unless it has a glob or several PMUs know it.
    pub(super) fn resolve<'a>(&self, written: &Written<'a>) -> Resolved<'a, Vec<Event>> {
        let terms = written.terms.as_deref().unwrap_or_default();
        let mut events = match written.head {
            Head::Name(name) => self.named(name, written.terms.as_deref())?,
            Head::Pair(first, second) => self.pair(first, second, terms)?,
            Head::Breakpoint { address, length, access } => {
                vec![self.generic(breakpoint(address, length, access)?, terms)?]
            }
        };
        let modifiers = Modifiers::parse(written.modifiers)?;
        let several = events.len() > 1;
        for event in &mut events {
            if event.name.is_empty() {
                event.name = written.text.to_owned();
            } else if !written.modifiers.is_empty() {
                event.name = event.name_with(written.modifiers);
            }
            terms::apply_general(event, terms)?;
            self.limit_to_cpus(event, terms)?;
            if several && event.renamed {
                return Err(Mistake::at(
                    written.text,
                    "name= needs one event, and this is several",
                ));
            }
            event.set_modifiers(modifiers);
        }
        Ok(events)
    }

    /// `cpu=` takes CPUs, or a PMU that stands for its CPUs. It may come several times.
    fn limit_to_cpus<'a>(&self, event: &mut Event, terms: &[Term<'a>]) -> Resolved<'a, ()> {
        let cpus_of = |term: &Term<'a>| {
            let value = term.value.unwrap_or(term.name);
            let pmu = self.pmus().iter().find(|pmu| pmu.name == value);
            let everywhere = || CpuSet::present(self.root()).ok();
            let cpus =
                pmu.map_or_else(|| value.parse().ok(), |it| it.cpus.clone().or_else(everywhere));
            cpus.ok_or_else(|| {
                Mistake::at(value, "cpu= takes CPUs such as 0-3, or one of this machine's PMUs")
            })
        };
        let lists = terms.iter().filter(|term| term.name == "cpu").map(cpus_of);
        let lists: Vec<CpuSet> = lists.collect::<Result<_, _>>()?;
        let wanted: CpuSet = lists.iter().flat_map(CpuSet::iter).collect();
        for Instance { cpus, .. } in event.instances.iter_mut().filter(|_| !lists.is_empty()) {
            *cpus = Some(cpus.as_ref().unwrap_or(&wanted).intersection(&wanted));
        }
        Ok(())
    }

    fn tool(&self, name: &str) -> Option<Event> {
        let (name, event) = (name.to_ascii_lowercase(), Event::new(EventClass::Tool, Vec::new()));
        if let Some((_, tool)) = names::TOOLS.iter().find(|(tool, _)| *tool == name) {
            return Some(Event { tool: Some(*tool), unit: Some("ns".into()), ..event });
        }
        names::constants().any(|it| it == name).then(|| {
            let constant = literals::read(&self.root().path(""), &name).map(|value| value as u64);
            Event { tool: Some(Tool::Constant), constant, ..event }
        })
    }

    fn named<'a>(&self, name: &'a str, terms: Option<&[Term<'a>]>) -> Resolved<'a, Vec<Event>> {
        let (has_slashes, terms) = (terms.is_some(), terms.unwrap_or_default());
        if pmu::is_tracing(name) {
            return Err(tracing_refused(name, name));
        }
        if let Some(attr) = names::built_in(name) {
            let attr = attr.map_err(|why| Mistake::at(name, why))?;
            return Ok(vec![self.generic(attr, terms)?]);
        }
        if let Some(event) = self.tool(name) {
            terms::encode(&mut Attr::default(), None, None, terms)?;
            return Ok(vec![event]);
        }
        // sysfs lists no events for the one of these PMUs, and lacks the other.
        let is_its_event = |term: &Term<'_>| match (name, names::built_in(term.name)) {
            ("software", Some(Ok(attr))) => attr.type_ == Attr::TYPE_SOFTWARE,
            _ => name == "tool" && self.tool(term.name).is_some(),
        };
        if let Some(at) = terms.iter().position(|term| term.value.is_none() && is_its_event(term)) {
            return self.named(terms[at].name, Some(&[&terms[..at], &terms[at + 1..]].concat()));
        }
        let pmus = if has_slashes { self.pmus_called(name)? } else { Vec::new() };
        if !pmus.is_empty() {
            return self.on_pmus(name, &pmus, terms);
        }
        if let Some(config) = terms::raw_config(name) {
            return Ok(vec![self.generic(Attr::new(Attr::TYPE_RAW, config?), terms)?]);
        }
        let knows = |pmu: &&Pmu| self.alias(pmu, name).is_some();
        let owners: Vec<&Pmu> = self.pmus().iter().filter(knows).collect();
        if owners.is_empty() {
            // The processor has it, but its PMU is hidden, as in a virtual machine.
            let class = match self.table().ok().and_then(|table| table.called(name).next()) {
                Some(event) if event.is_on_a_core() => EventClass::Hardware,
                Some(_) => EventClass::PackageWide,
                None => return Err(self.unknown(name, has_slashes)),
            };
            return Ok(vec![Event::new(class, Vec::new())]);
        }
        self.on_pmus(name, &owners, &[&[Term { name, value: None }], terms].concat())
    }

    fn pair<'a>(
        &self,
        first: &'a str,
        second: &'a str,
        terms: &[Term<'a>],
    ) -> Resolved<'a, Vec<Event>> {
        if let Ok(type_) = number(first) {
            let type_ = type_.try_into().map_err(|_| Mistake::at(first, "no PMU has this type"))?;
            let mut attr = Attr::new(type_, number(second)?);
            let pmu = self.pmus().iter().find(|pmu| pmu.type_ == type_ && type_ > Attr::TYPE_RAW);
            terms::encode(&mut attr, pmu, None, terms)?;
            return Ok(vec![match pmu {
                Some(pmu) if pmu::is_tracing(&pmu.name) => Err(tracing_refused(first, &pmu.name))?,
                Some(pmu) => on_pmu(pmu, attr, Alias::default()),
                None => self.generic(attr, &[])?,
            }]);
        }
        // `cycles:x` is a slip in the modifiers, not a tracepoint. `node` and `branch` are both.
        let is_system_too = ["node", "branch"].contains(&first);
        if !is_system_too && (names::built_in(first).is_some() || is_raw_event(first, second)) {
            Modifiers::parse(second)?;
        }
        let mut events = tracepoint::matching(self.root(), first, second)?;
        terms::encode(&mut Attr::default(), None, None, terms)?;
        if tracepoint::is_glob(first) || tracepoint::is_glob(second) {
            for event in &mut events {
                event.name = event.tracepoint().unwrap_or_default().to_owned();
            }
        }
        Ok(events)
    }

    /// An event of one of the kernel's fixed types, for which sysfs has no formats.
    fn generic<'a>(&self, mut attr: Attr, terms: &[Term<'a>]) -> Resolved<'a, Event> {
        terms::encode(&mut attr, None, None, terms)?;
        let anywhere = |pmu: &str| vec![Instance { pmu: pmu.to_owned(), attr, cpus: None }];
        Ok(match attr.type_ {
            Attr::TYPE_SOFTWARE => software(attr),
            Attr::TYPE_TRACEPOINT => Event::new(EventClass::Occurrence, anywhere("tracepoint")),
            Attr::TYPE_BREAKPOINT => Event::new(EventClass::Occurrence, anywhere("breakpoint")),
            Attr::TYPE_HARDWARE | Attr::TYPE_HW_CACHE | Attr::TYPE_RAW => {
                let cores: Vec<&Pmu> = self.cores().collect();
                let instances = match cores[..] {
                    [] => anywhere("cpu"),
                    [only] => anywhere(&only.name),
                    _ => cores.iter().map(|core| core.instance(for_core(attr, core))).collect(),
                };
                let topdown = cores.iter().any(|core| core.is_topdown_metric(&attr));
                Event { topdown, ..Event::new(EventClass::Hardware, instances) }
            }
            _ => Event::new(EventClass::Hardware, anywhere("unknown")),
        })
    }

    fn pmus_called<'a>(&self, name: &'a str) -> Resolved<'a, Vec<&Pmu>> {
        let pmus = self.pmus().iter();
        if let Some(exact) = pmus.clone().find(|pmu| pmu.name == name) {
            return Ok(vec![exact]);
        }
        if tracepoint::is_glob(name) {
            let matches = tracepoint::matcher(name)?;
            let counting = pmus.filter(|pmu| !pmu::is_tracing(&pmu.name));
            return Ok(counting.filter(|pmu| pmu.spellings().any(&matches)).collect());
        }
        let any_core = ["cpu", "default_core"].contains(&name);
        Ok(pmus.filter(|pmu| pmu.answers_to(name) || (any_core && pmu.is_core)).collect())
    }

    /// One event for each family among the PMUs that can take the terms.
    fn on_pmus<'a>(
        &self,
        name: &'a str,
        pmus: &[&Pmu],
        terms: &[Term<'a>],
    ) -> Resolved<'a, Vec<Event>> {
        let mut families: Vec<(&str, Event)> = Vec::new();
        let mut first_mistake = None;
        for pmu in pmus {
            match (self.encode_for(pmu, terms), families.iter().position(|f| f.0 == pmu.family())) {
                (Ok(event), Some(known)) => {
                    families[known].1.topdown |= event.topdown;
                    families[known].1.instances.extend(event.instances);
                }
                (Ok(event), None) => families.push((pmu.family(), event)),
                (Err(mistake), _) => first_mistake = first_mistake.or(Some(mistake)),
            }
        }
        if families.len() > 1 {
            let term = |t: &Term<'_>| t.value.map_or(t.name.into(), |v| format!("{}={v}", t.name));
            let terms = terms.iter().map(term).collect::<Vec<_>>().join(",");
            families.iter_mut().for_each(|(family, e)| e.name = format!("{family}/{terms}/"));
        }
        if families.is_empty() {
            return Err(first_mistake.unwrap_or_else(|| self.unknown(name, true)));
        }
        Ok(families.into_iter().map(|(_, event)| event).collect())
    }

    fn encode_for<'a>(&self, pmu: &Pmu, terms: &[Term<'a>]) -> Resolved<'a, Event> {
        let mut attr = Attr::new(pmu.type_, 0);
        let mut named: Option<(&str, Option<Alias>)> = None;
        let mut fields = Vec::new();
        for term in terms {
            let Some(name) = event_named_by(pmu, term) else {
                fields.push(*term);
                continue;
            };
            let alias = self.alias(pmu, name);
            let generic = names::built_in(name).and_then(Result::ok);
            match generic.filter(|attr| pmu.is_core && attr.type_ != Attr::TYPE_SOFTWARE) {
                _ if alias.is_some() => {}
                Some(generic) if self.cores().count() > 1 => attr = for_core(generic, pmu),
                Some(generic) => attr = generic,
                // Only vendors' names have dots.
                None if name.contains('.') => return Err(self.unknown_to(pmu, name)),
                None => {
                    fields.push(*term);
                    continue;
                }
            }
            if let Some((earlier, _)) = named.replace((name, alias)) {
                let message = format!("this is {earlier} already; give each event its own slashes");
                return Err(Mistake::at(name, message));
            }
        }
        // The PMU's formats don't describe a generic event's config.
        let formats = (attr.type_ == pmu.type_).then_some(pmu);
        let (name, alias) = named.unwrap_or_default();
        terms::encode(&mut attr, formats, alias.as_ref().map(|alias| (name, alias)), &fields)?;
        Ok(on_pmu(pmu, attr, alias.unwrap_or_default()))
    }

    fn unknown_to<'a>(&self, pmu: &Pmu, name: &'a str) -> Mistake<'a> {
        match self.table() {
            Ok(table) if table.called(name).next().is_some() => {
                Mistake::at(name, format_args!("{name} is no event of the PMU {}", pmu.name))
            }
            _ => self.unknown(name, false),
        }
    }

    fn unknown<'a>(&self, name: &'a str, has_slashes: bool) -> Mistake<'a> {
        let pmus = self.pmus().iter();
        if has_slashes && name == "cpu" {
            let why = "there is no PMU 'cpu', as in most virtual machines; software events and \
                       tracepoints still work";
            return Mistake::at(name, why);
        }
        if pmus.clone().any(|pmu| pmu.answers_to(name)) {
            let message = format!("{name} is a PMU; name one of its events, as in {name}/EVENT/");
            return Mistake::at(name, message);
        }
        let vendors = match self.table() {
            Ok(table) => match table.why_lost(name) {
                Some(why) => return Mistake::at(name, why),
                None => &table.events,
            },
            Err(error) => return Mistake::caused_by(name, &error),
        };
        let mut known: Vec<String> = names::all().collect();
        known.extend(vendors.iter().map(|event| event.name.clone()));
        known.extend(pmus.clone().flat_map(|pmu| pmu.alias_names()).cloned());
        if has_slashes {
            known.extend(pmus.flat_map(|pmu| [&pmu.name, pmu.family()]).map(str::to_owned));
        }
        let otherwise = if vendors.is_empty() && name.contains('.') {
            message!("a vendor's names need its tables, so name those with {EventDir}")
        } else {
            SEE_THE_LIST.into()
        };
        let what = if has_slashes { "PMU or event" } else { "event" };
        let lacking: String =
            self.table().iter().flat_map(|it| &it.missing).map(|it| format!("; {it}")).collect();
        Mistake::at(name, format_args!("unknown {what} {}{lacking}", quoted(name)))
            .suggesting(known, otherwise)
    }
}

/// The name in `pmu/NAME/` or `pmu/event=NAME/`.
fn event_named_by<'a>(pmu: &Pmu, term: &Term<'a>) -> Option<&'a str> {
    match term.value {
        Some(value) if term.name == "event" && number(value).is_err() => Some(value),
        None if !terms::is_general(term) && terms::format_of(Some(pmu), term.name).is_none() => {
            Some(term.name)
        }
        _ => None,
    }
}

/// Some drivers, such as r8152, have a tracepoint system that looks like a raw event.
fn is_raw_event(name: &str, after_colon: &str) -> bool {
    names::raw_digits(name).is_some() && after_colon.len() <= 4 && !tracepoint::is_glob(after_colon)
}

fn on_pmu(pmu: &Pmu, attr: Attr, alias: Alias) -> Event {
    if attr.type_ == Attr::TYPE_SOFTWARE {
        return software(attr);
    }
    let Alias { scale, unit, per_package, gauge, .. } = alias;
    let topdown = pmu.is_topdown_metric(&attr);
    let event = Event::new(pmu.class, vec![pmu.instance(attr)]);
    Event { scale, unit, per_package, gauge, topdown, ..event }
}

fn software(attr: Attr) -> Event {
    let instances = vec![Instance { pmu: "software".into(), attr, cpus: None }];
    match attr.config {
        0 | 1 => {
            let (scale, unit) = (Some(1e-6), Some("msec".to_owned()));
            Event { scale, unit, ..Event::new(EventClass::Clock, instances) }
        }
        _ => Event::new(EventClass::Occurrence, instances),
    }
}

/// A generic or raw event, aimed at one kind of core.
fn for_core(mut attr: Attr, core: &Pmu) -> Attr {
    match attr.type_ {
        Attr::TYPE_RAW => attr.type_ = core.type_,
        _ => attr.config = attr.config & 0xffff_ffff | u64::from(core.type_) << PERF_PMU_TYPE_SHIFT,
    }
    attr
}

fn breakpoint<'a>(
    address: &'a str,
    length: Option<&'a str>,
    access: Option<&'a str>,
) -> Resolved<'a, Attr> {
    let mut attr = Attr { config1: number(address)?, ..Attr::new(Attr::TYPE_BREAKPOINT, 0) };
    let access = access.unwrap_or("rw");
    for letter in access.chars() {
        match "rwx".find(letter).map(|index| 1 << index) {
            Some(bit) if attr.bp_type & bit == 0 => attr.bp_type |= bit,
            _ => return Err(Mistake::at(access, "the access is r, w, rw or x")),
        }
    }
    attr.config2 = match length.map(number).transpose()? {
        Some(length @ 1..) => length,
        _ if attr.bp_type == HW_BREAKPOINT_X && Arch::of_kernel() != Arch::Arm64 => {
            Arch::of_kernel().pointer_size() as u64
        }
        _ => 4,
    };
    Ok(attr)
}

fn tracing_refused<'a>(span: &'a str, pmu: &str) -> Mistake<'a> {
    let message = format!(
        "{} traces in hardware and has nothing to count; use `perf record` for it",
        quoted(pmu)
    );
    Mistake::at(span, message)
}
