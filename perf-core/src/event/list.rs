use std::collections::HashMap;
use std::str::FromStr;

use super::{Event, EventParser};
use crate::{Error, message};

/// The most that one string may expand to. A kernel has a few thousand tracepoints.
pub(super) const MOST_EVENTS: usize = 16_384;

/// Events that are on the PMU together or not at all. An event by itself is a group of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// Never empty.
    events: Vec<Event>,
}

impl Group {
    pub(crate) fn new(events: Vec<Event>) -> Self {
        Self { events }
    }

    /// The events, the leader first. On a CPU that lacks the leader, the first that it has leads.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Whether `:W` allows the events to be opened singly if they don't fit together.
    pub fn is_weak(&self) -> bool {
        self.events.iter().any(|event| event.modifiers.has('W'))
    }

    /// Each event as a group of its own.
    pub(crate) fn split(self) -> impl Iterator<Item = Group> {
        self.events.into_iter().map(|event| Self::new(vec![event]))
    }
}

/// What an event string asks for.
///
/// ```
/// let list: perf_core::EventList = "{cycles,instructions}:k,cs".parse()?;
/// assert_eq!(list.groups().len(), 2);
/// assert_eq!(list.events().map(|event| event.name()).last(), Some("cs"));
/// # Ok::<(), perf_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventList {
    groups: Vec<Group>,
}

impl EventList {
    pub(super) fn from_groups(groups: Vec<Group>) -> Self {
        let mut list = Self { groups };
        list.tell_names_apart();
        list
    }

    /// The groups, in the order written.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The events of all groups, in order.
    pub fn events(&self) -> impl Iterator<Item = &Event> + Clone {
        self.groups.iter().flat_map(|group| &group.events)
    }

    /// How many events there are.
    pub fn len(&self) -> usize {
        self.groups.iter().map(|group| group.events.len()).sum()
    }

    /// Whether there is no event.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Adds the events of another string, as a second `-e` does.
    pub fn append(&mut self, other: EventList) {
        self.groups.extend(other.groups);
        self.tell_names_apart();
    }

    /// Makes each tracepoint in the list count only what passes `filter`, such as `vec == 3`.
    /// Filters add up. The kernel checks them when the event is opened.
    pub fn add_filter(&mut self, filter: &str) -> Result<(), Error> {
        let is_tracepoint = |event: &&mut Event| event.tracepoint.is_some();
        let mut tracepoints = self.events_mut().filter(is_tracepoint).peekable();
        if tracepoints.peek().is_none() {
            return Err(Error::usage(message!(
                "a filter needs a tracepoint; put it after {}",
                crate::Setting::ParsedEvents.with("SYSTEM:NAME")
            )));
        }
        for event in tracepoints {
            event.filter = Some(match &event.filter {
                Some(earlier) => format!("({earlier}) && ({filter})"),
                None => filter.to_owned(),
            });
        }
        Ok(())
    }

    /// The list with [`Event::user_only`] applied wherever it can be.
    pub fn user_only(&self) -> Self {
        let mut list = self.clone();
        for event in list.events_mut() {
            if let Some(limited) = event.user_only() {
                *event = limited;
            }
        }
        list
    }

    fn events_mut(&mut self) -> impl Iterator<Item = &mut Event> {
        self.groups.iter_mut().flat_map(|group| &mut group.events)
    }

    /// As in perf, a name leaves out its group's modifiers; but not if `{cs}:u,{cs}:k` would then
    /// give one name to two counts.
    fn tell_names_apart(&mut self) {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for event in self.events() {
            *uses.entry(event.name.clone()).or_default() += 1;
        }
        for event in self.events_mut().filter(|event| uses[&event.name] > 1) {
            if let Some(full_name) = event.full_name.take() {
                event.name = full_name;
            }
        }
    }
}

/// Parses for the running machine.
impl FromStr for EventList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        EventParser::default().parse(text)
    }
}

/// The kernel opens Intel's top-down metrics only in a group that `slots` leads. So those written
/// singly become one group, and `slots` is moved or added to the front.
pub(super) fn led_by_slots(groups: Vec<Group>, slots: impl Fn() -> Option<Event>) -> Vec<Group> {
    if !groups.iter().flat_map(|group| &group.events).any(|event| event.topdown) {
        return groups;
    }
    let Some(slots) = slots() else { return groups };
    let code = |event: &Event| event.instances.first().map(|i| (i.attr.type_, i.attr.config));
    let is_slots = |event: &Event| code(event) == code(&slots);

    let mut regrouped: Vec<Group> = Vec::new();
    let mut gathered: Option<usize> = None;
    for group in groups {
        let is_loose = matches!(&group.events[..], [only] if only.topdown || is_slots(only));
        match gathered {
            Some(index) if is_loose => regrouped[index].events.extend(group.events),
            _ => {
                gathered = gathered.or(is_loose.then_some(regrouped.len()));
                regrouped.push(group);
            }
        }
    }
    for Group { events } in &mut regrouped {
        let Some(modifiers) = events.iter().find(|e| e.topdown).map(|e| e.modifiers) else {
            continue;
        };
        let leader = events.iter().position(is_slots).map(|index| events.remove(index));
        let leader = leader.unwrap_or_else(|| {
            let mut added = slots.clone();
            added.set_modifiers(modifiers);
            added
        });
        events.insert(0, leader);
    }
    regrouped
}
