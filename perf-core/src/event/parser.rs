use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::list::MOST_EVENTS;
use super::mistake::{Mistake, quoted};
use super::modifiers::Modifiers;
use super::pmu::{Alias, Pmu};
use super::syntax::{self, Item};
use super::vendor::{self, DEFAULT_DIRS, Processor, Table};
use super::{EventList, Group, Metric};
use crate::Setting::{Cpuid, EventDir};
use crate::suggest::did_you_mean;
use crate::{Error, Message, Root, message};

const LONGEST_TEXT: usize = 64 << 10;

/// Reads event strings for one machine. For the running one, `text.parse::<EventList>()` will do.
///
/// It reads sysfs only when an event needs it, and remembers what it read.
#[derive(Debug, Default)]
pub struct EventParser {
    root: Root,
    event_dir: Option<PathBuf>,
    cpuid: Option<String>,
    pmus: OnceLock<Vec<Pmu>>,
    table: OnceLock<Result<Table, Error>>,
}

impl EventParser {
    /// A parser for the machine whose /proc and /sys lie under `root`.
    pub fn new(root: Root) -> Self {
        Self { root, ..Self::default() }
    }

    /// Takes vendor events and metrics from a copy of intel/perfmon or of Linux's `pmu-events`, or
    /// from a directory or file of such JSON. The default is `/usr/local/share/perf-irq/events`,
    /// then `/usr/share/perf-irq/events`.
    pub fn event_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { event_dir: Some(dir.into()), table: OnceLock::new(), ..self }
    }

    /// Takes the tables of this processor, such as `GenuineIntel-6-55-4`, and not the machine's.
    pub fn cpuid(self, cpuid: impl Into<String>) -> Self {
        Self { cpuid: Some(cpuid.into()), table: OnceLock::new(), ..self }
    }

    /// The machine that it parses for.
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// Parses what `perf stat -e` takes, up to 64 KiB of it. A mistake's message has three lines:
    /// the cause, the text, and a caret under the fault.
    pub fn parse(&self, text: &str) -> Result<EventList, Error> {
        if text.len() > LONGEST_TEXT {
            let length = text.len();
            return Err(Error::usage(format_args!(
                "the event string has {length} bytes and the limit is {LONGEST_TEXT} (64 KiB)"
            )));
        }
        self.list(text).map_err(|mistake| mistake.shown_in(text))
    }

    /// Whether the CPU has counters of its own. Most virtual machines have none.
    pub fn has_hardware_pmu(&self) -> bool {
        self.cores().next().is_some()
    }

    /// Whether the processor is one that a map file's `pattern` takes in; `None` if it is unknown.
    pub(crate) fn is_cpuid(&self, pattern: &str) -> Option<bool> {
        Some(vendor::cpuid_matches(pattern, self.processors()[0].cpuid.as_deref()?))
    }

    /// The vendor's metrics for this processor.
    pub fn metrics(&self) -> Result<&[Metric], Error> {
        Ok(&self.table()?.metrics)
    }

    /// What the vendor's tables hold that could not be loaded, and why.
    pub fn table_warnings(&self) -> Vec<String> {
        self.table().map(Table::warnings).unwrap_or_default()
    }

    /// What `perf stat -M` would take `list` for: metrics and groups of them, in any case.
    pub fn metrics_called(&self, list: &str) -> Result<Vec<&Metric>, Error> {
        let all = self.metrics()?;
        let mut found: Vec<&Metric> = Vec::new();
        for name in list.split(',').map(str::trim) {
            let called = |metric: &&Metric| labels(metric).any(|l| l.eq_ignore_ascii_case(name));
            if !all.iter().any(|metric| called(&metric)) {
                if let Some(why) = self.table()?.why_lost(name) {
                    return Err(Error::usage(why));
                }
                let hint = did_you_mean(name, all.iter().flat_map(labels));
                let hint = hint.map(Message::from).unwrap_or_else(|| {
                    if all.is_empty() {
                        message!(
                            "metrics come from a vendor's tables, so name those with {EventDir}"
                        )
                    } else {
                        "`perf-irq list metrics` shows what there is".into()
                    }
                });
                return Err(Error::usage(format_args!("unknown metric {}; {hint}", quoted(name))));
            }
            for metric in all.iter().filter(called) {
                if !found.iter().any(|earlier| earlier.name() == metric.name()) {
                    found.push(metric);
                }
            }
        }
        Ok(found)
    }

    fn list<'a>(&self, text: &'a str) -> Result<EventList, Mistake<'a>> {
        let mut groups = Vec::new();
        let mut room = MOST_EVENTS;
        for item in syntax::items(text)? {
            let group = self.group(&item, &mut room)?;
            if item.braced {
                groups.push(group);
            } else {
                groups.extend(group.split());
            }
        }
        let slots = || self.list("slots").ok()?.events().next().cloned();
        Ok(EventList::from_groups(super::list::led_by_slots(groups, slots)))
    }

    fn group<'a>(&self, item: &Item<'a>, room: &mut usize) -> Result<Group, Mistake<'a>> {
        let shared = Modifiers::parse(item.modifiers)?;
        let mut members = Vec::new();
        for written in &item.events {
            for mut event in self.resolve(written)? {
                *room = room.checked_sub(1).ok_or_else(|| {
                    Mistake::at(written.text, format_args!("more than {MOST_EVENTS} events"))
                })?;
                let follows = item.braced && !members.is_empty();
                if follows && (event.modifiers.has('D') || event.modifiers.has('e')) {
                    let message = "only a whole group can be pinned or exclusive; put :D or :e \
                                   after its }";
                    return Err(Mistake::at(written.modifiers, message));
                }
                let added = if follows { shared.for_member() } else { shared };
                event.set_modifiers(event.modifiers.plus(added, item.modifiers)?);
                if !item.modifiers.is_empty() && !event.renamed {
                    event.full_name = Some(event.name_with(item.modifiers));
                }
                members.push(event);
            }
        }
        Ok(Group::new(members))
    }

    pub(super) fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| Pmu::all(&self.root))
    }

    /// The PMU of each kind of core.
    pub(super) fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().iter().filter(|pmu| pmu.is_core)
    }

    /// What `name` means to `pmu`. A table that can't be read matters only once a name is unknown.
    pub(super) fn alias(&self, pmu: &Pmu, name: &str) -> Option<Alias> {
        pmu.alias(name).or_else(|| {
            let event = self.table().ok()?.called(name).find(|event| event.is_on(pmu))?;
            Some(event.alias.clone())
        })
    }

    pub(super) fn table(&self) -> Result<&Table, Error> {
        self.table.get_or_init(|| self.load_table()).as_ref().map_err(Error::clone)
    }

    fn load_table(&self) -> Result<Table, Error> {
        let Some(dir) = &self.event_dir else {
            let dirs = DEFAULT_DIRS.iter().map(Path::new).filter(|dir| dir.exists());
            let mut tables =
                dirs.filter_map(|dir| Table::load(dir, &self.processors()).transpose());
            return tables.next().unwrap_or_else(|| Ok(Table::default()));
        };
        let processors = self.processors();
        Table::load(dir, &processors)?.ok_or_else(|| {
            let cpuid = processors[0].cpuid.as_deref().unwrap_or("of this machine");
            Error::usage(format_args!(
                "{} has no tables for the processor {}; get newer ones, or name another \
                 processor with {Cpuid}, as in GenuineIntel-6-55-4",
                dir.display(),
                cpuid.escape_debug()
            ))
        })
    }

    /// Never empty.
    fn processors(&self) -> Vec<Processor> {
        let id = |cpu| self.cpuid.clone().or_else(|| vendor::cpuid_of(&self.root, cpu));
        let of_core = |core: &Pmu| {
            let cpuid = id(core.cpus.as_ref()?.iter().next()?);
            Some(Processor { cpuid, pmu: Some(core.name.clone()) })
        };
        let each: Vec<Processor> = self.cores().filter_map(of_core).collect();
        if each.iter().any(|processor| processor.cpuid != each[0].cpuid) {
            return each;
        }
        vec![Processor { cpuid: id(0), pmu: None }]
    }
}

/// What a metric can be asked for by.
fn labels(metric: &Metric) -> impl Iterator<Item = &str> {
    [metric.name()].into_iter().chain(metric.groups().iter().map(String::as_str))
}
