//! A whole event list, open for one CPU, task or cgroup.

use super::diagnose::mixed_pmus;
use super::{Counter, OpenError, OpenErrorKind, OpenOptions, Reading};
use crate::{Error, Event, EventClass, Group, Instance};

/// The counters of a list of groups on one CPU, task or cgroup, less the unsupported events.
#[derive(Debug, Default)]
pub struct CounterSet {
    members: Vec<Member>,
    leaders: Vec<usize>,
    /// A task moves between kinds of core, and each kind's counter sees a part of its time.
    follows_a_task: bool,
    notes: Vec<String>,
}

#[derive(Debug)]
struct Member {
    event: usize,
    counter: Counter,
}

/// An instance to open, with its event and that event's index in the list.
type Wanted<'a> = (usize, &'a Event, &'a Instance);

impl CounterSet {
    /// Opens, disabled, each instance that passes `keep`. Events are numbered across the groups.
    pub fn open(
        groups: &[Group],
        options: OpenOptions<'_>,
        keep: impl Fn(&Event, &Instance) -> bool,
    ) -> Result<Self, OpenError> {
        let mut set = Self { follows_a_task: options.cpu.is_none(), ..Self::default() };
        let mut first = 0;
        for group in groups {
            let events = (first..).zip(group.events());
            first += group.events().len();
            let wanted: Vec<Wanted<'_>> = events
                .flat_map(|(index, event)| event.instances().iter().map(move |i| (index, event, i)))
                .filter(|(_, event, instance)| keep(event, instance))
                .collect();
            let before = (set.members.len(), set.leaders.len());
            let together = check_group(group).and_then(|()| {
                by_pmu(&wanted).iter().try_for_each(|part| set.open_together(part, options))
            });
            match together {
                Err(error) if error.kind() == OpenErrorKind::Group && group.is_weak() => {
                    set.members.truncate(before.0);
                    set.leaders.truncate(before.1);
                    let leader = group.events()[0].name();
                    set.notes.push(format!(
                        "the group of {leader} does not fit the PMU, so its events count singly"
                    ));
                    wanted.chunks(1).try_for_each(|single| set.open_together(single, options))?;
                }
                result => result?,
            }
        }
        Ok(set)
    }

    fn open_together(
        &mut self,
        wanted: &[Wanted<'_>],
        options: OpenOptions<'_>,
    ) -> Result<(), OpenError> {
        let first = self.members.len();
        let pinned = wanted.first().is_some_and(|(_, event, _)| event.is_pinned());
        let options = if pinned { options.pinned(true) } else { options };
        for &(index, event, instance) in wanted {
            let options = options.leader(self.members.get(first).map(|leader| &leader.counter));
            let options = match event.setting("no-inherit") {
                Some(_) => options.inherit(false),
                None => options,
            };
            match options.open_instance(event, instance) {
                Ok(counter) => self.members.push(Member { event: index, counter }),
                Err(error) if error.kind() == OpenErrorKind::NotSupported => {}
                Err(error) => return Err(error),
            }
        }
        if self.members.len() > first {
            self.leaders.push(first);
        }
        Ok(())
    }

    /// What a user should be told about how the events were opened.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Each counter, with its event's index.
    pub fn counters(&self) -> impl Iterator<Item = (usize, &Counter)> {
        self.members.iter().map(|member| (member.event, &member.counter))
    }

    /// Starts every group.
    #[inline]
    pub fn enable(&self) -> Result<(), Error> {
        self.leaders.iter().try_for_each(|leader| self.members[*leader].counter.enable())
    }

    /// Stops every group.
    #[inline]
    pub fn disable(&self) -> Result<(), Error> {
        self.leaders.iter().try_for_each(|leader| self.members[*leader].counter.disable())
    }

    /// Readings with their event's index, the same ones in the same order each time. Those of one
    /// event are to be scaled singly and added up. `None` is a pinned event that lost its place.
    pub fn read(&self) -> Result<Vec<(usize, Option<Reading>)>, Error> {
        let read = |member: &Member| Ok((member.event, member.counter.read()?));
        let mut readings = self.members.iter().map(read).collect::<Result<Vec<_>, Error>>()?;
        // The kernel tells only a leader that its group is off the PMU; the members' counts just stop.
        let ends = self.leaders.iter().skip(1).copied().chain([readings.len()]);
        for (leader, end) in self.leaders.iter().copied().zip(ends) {
            if readings[leader].1.is_none() {
                readings[leader..end].iter_mut().for_each(|(_, reading)| *reading = None);
            }
        }
        if self.follows_a_task {
            readings.sort_by_key(|(event, _)| *event);
            readings.dedup_by(|(event, part), (same, whole)| {
                if event == same {
                    *whole = whole.zip(*part).map(|(whole, part)| Reading {
                        value: whole.value.saturating_add(part.value),
                        enabled_ns: whole.enabled_ns.max(part.enabled_ns),
                        running_ns: whole.running_ns.saturating_add(part.running_ns),
                    });
                }
                event == same
            });
        }
        Ok(readings)
    }
}

/// Refuses a group that no kernel could schedule: a package-wide event beside another PMU's.
pub fn check_group(group: &Group) -> Result<(), OpenError> {
    let on_hardware = || group.events().iter().filter(|event| needs_a_counter(event));
    let Some(wide) = on_hardware().find(|event| event.class() == EventClass::PackageWide) else {
        return Ok(());
    };
    let shares_a_pmu = |event: &&Event| {
        event.instances().iter().any(|a| wide.instances().iter().any(|b| a.pmu() == b.pmu()))
    };
    match on_hardware().find(|event| !shares_a_pmu(event)) {
        None => Ok(()),
        Some(other) => {
            let why = mixed_pmus(wide.instances()[0].pmu(), other.instances()[0].pmu());
            Err(OpenError::new(OpenErrorKind::Group, format!("cannot open {}: {why}", wide.name())))
        }
    }
}

fn needs_a_counter(event: &Event) -> bool {
    matches!(event.class(), EventClass::Hardware | EventClass::PackageWide)
        && !event.instances().is_empty()
}

/// A group that lies on several PMUs is one kernel group on each. Its software events get a
/// group of their own: in one PMU's group they would count only while that group did.
fn by_pmu<'a>(wanted: &[Wanted<'a>]) -> Vec<Vec<Wanted<'a>>> {
    let pmu = |(_, event, instance): &Wanted<'a>| needs_a_counter(event).then(|| instance.pmu());
    let mut parts: Vec<Vec<Wanted<'a>>> = Vec::new();
    for one in wanted {
        match parts.iter_mut().find(|part| pmu(&part[0]) == pmu(one)) {
            Some(part) => part.push(*one),
            None => parts.push(vec![*one]),
        }
    }
    let hardware_parts = parts.iter().filter(|part| pmu(&part[0]).is_some()).count();
    let is_on_several = |(_, event, instance): &Wanted<'a>| {
        event.instances().len() > 1
            || (event.class() == EventClass::Hardware && instance.cpus().is_some())
    };
    if hardware_parts > 1 && wanted.iter().any(is_on_several) {
        return parts;
    }
    vec![wanted.to_vec()]
}
