use std::sync::OnceLock;

use super::list::MOST_EVENTS;
use super::mistake::Mistake;
use super::modifiers::Modifiers;
use super::pmu::{Alias, Pmu};
use super::syntax::{self, Item};
use super::{EventList, Group};
use crate::{Error, Root};

const LONGEST_TEXT: usize = 64 << 10;

/// Reads event strings for one machine. For the running one, `text.parse::<EventList>()` will do.
///
/// It reads sysfs only when an event needs it, and remembers what it read.
#[derive(Debug, Default)]
pub struct EventParser {
    root: Root,
    pmus: OnceLock<Vec<Pmu>>,
}

impl EventParser {
    /// A parser for the machine whose /proc and /sys lie under `root`.
    pub fn new(root: Root) -> Self {
        Self { root, ..Self::default() }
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

    fn list<'a>(&self, text: &'a str) -> Result<EventList, Mistake<'a>> {
        let mut groups = Vec::new();
        let mut room = MOST_EVENTS;
        for item in syntax::items(text)? {
            let group = self.group(&item, &mut room)?;
            match item.braced {
                true => groups.push(group),
                false => groups.extend(group.split()),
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

    pub(super) fn root(&self) -> &Root {
        &self.root
    }

    pub(super) fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| Pmu::all(&self.root))
    }

    /// The PMU of each kind of core.
    pub(super) fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().iter().filter(|pmu| pmu.is_core)
    }

    pub(super) fn alias<'a>(&self, pmu: &Pmu, name: &'a str) -> Result<Option<Alias>, Mistake<'a>> {
        Ok(pmu.alias(name))
    }
}
