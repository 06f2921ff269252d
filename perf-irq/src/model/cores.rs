//! Divides like by like where an event exists on only some CPUs, as on a hybrid processor.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Context, CountState, EventInfo, Row};

impl Row {
    /// The part of the row that ran on CPUs which have all of these events. Divide an event by
    /// this row's calls, time, work or other events. On most machines it is the whole row.
    pub fn where_counted(&self, events: &[usize]) -> Cow<'_, Row> {
        self.narrowed(&Need::all(events))
    }

    /// The part of the row on which to compute a formula of the events at `inputs`.
    pub fn for_formula(&self, inputs: &[usize], events: &[EventInfo]) -> Cow<'_, Row> {
        self.narrowed(&Need::of_formula(inputs, events))
    }

    fn narrowed(&self, need: &Need) -> Cow<'_, Row> {
        let chosen = need.choose(&self.cores, |row| row);
        let Some(mut part) = chosen.and_then(Row::total) else { return Cow::Borrowed(self) };
        part.take_shared_events(self);
        Cow::Owned(part)
    }

    /// Gives a part of `whole` the events that belong to no core, such as a package's.
    pub(crate) fn take_shared_events(&mut self, whole: &Row) {
        for (event, (count, of_whole)) in self.events.iter_mut().zip(&whole.events).enumerate() {
            if whole.cores.iter().all(|share| share.lacks(event)) {
                count.clone_from(of_whole);
            }
        }
    }

    /// Its share on each kind of core.
    pub(crate) fn shares(&self) -> &[Row] {
        if self.cores.is_empty() { std::slice::from_ref(self) } else { &self.cores }
    }

    pub(crate) fn lacks(&self, event: usize) -> bool {
        self.events.get(event).is_none_or(|count| count.state == CountState::NotSupported)
    }
}

/// Groups shares by the events that they lack. It is empty if they are all alike.
pub(crate) fn by_kind<T>(
    shares: impl Iterator<Item = T> + Clone,
    row: impl Fn(&T) -> &Row,
) -> Vec<Vec<T>> {
    let kind = |share: &T| -> Vec<usize> {
        let row = row(share);
        // A plain count of a package's event is on one CPU, and stands for all of them.
        let is_plain =
            !row.is_core_share && matches!(row.context, Context::Unbound | Context::Outside);
        (0..row.events.len()).filter(|event| !is_plain && row.lacks(*event)).collect()
    };
    let mut kinds = shares.clone().map(|share| kind(&share));
    let first = kinds.next();
    if kinds.all(|kind| Some(kind) == first) {
        return Vec::new();
    }
    let mut groups = BTreeMap::<_, Vec<T>>::new();
    for share in shares {
        groups.entry(kind(&share)).or_default().push(share);
    }
    groups.into_values().collect()
}

/// The events that a kind of core must have to take part in a ratio.
pub(crate) struct Need {
    all_of: Vec<usize>,
    any_of: Vec<usize>,
}

impl Need {
    pub fn all(events: &[usize]) -> Self {
        Self { all_of: events.to_vec(), any_of: events.to_vec() }
    }

    /// An event that is written with its PMU does not limit the others, so that
    /// `cpu_atom/cycles/` over `cycles` is the small cores' share.
    pub fn of_formula(inputs: &[usize], events: &[EventInfo]) -> Self {
        let is_generic = |at: &usize| events.get(*at).is_some_and(|it| !it.name.contains('/'));
        let all_of = inputs.iter().copied().filter(is_generic).collect();
        Self { all_of, any_of: inputs.to_vec() }
    }

    /// The shares to add up, or `None` for the whole.
    pub fn choose<'a, T>(&self, shares: &'a [T], row: impl Fn(&T) -> &Row) -> Option<Vec<&'a T>> {
        let has = |share: &T, event: usize| !row(share).lacks(event);
        let exists = |event: usize| shares.iter().any(|share| has(share, event));
        let takes_part = |share: &&T| {
            self.all_of.iter().all(|event| has(share, *event) || !exists(*event))
                && self.any_of.iter().any(|event| has(share, *event))
        };
        let chosen: Vec<_> = shares.iter().filter(takes_part).collect();
        (!chosen.is_empty() && chosen.len() < shares.len()).then_some(chosen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Count;

    const NAMES: [&str; 3] = ["loads", "misses", "cpu_atom/loads/"];

    fn row(calls: u64, counts: [Option<u64>; 3]) -> Row {
        let missing = Count::missing(CountState::NotSupported);
        let events = counts.map(|it| it.map_or(missing.clone(), |it| Count::covering(it, 1.0)));
        Row {
            calls: Some(calls),
            time_ns: Some(10 * calls),
            events: events.into(),
            ..Row::default()
        }
    }

    fn hybrid() -> Row {
        let (big, small) =
            (row(10, [Some(100), Some(50), None]), row(90, [Some(900), None, Some(900)]));
        let stored = serde_json::to_string(&Row::total([&big, &small])).unwrap();
        Row::total([&serde_json::from_str(&stored).unwrap(), &big]).unwrap()
    }

    #[test]
    fn an_event_keeps_the_calls_and_the_events_of_its_own_cores_through_sums_and_files() {
        let all = hybrid();
        assert_eq!((all.calls, all.where_counted(&[0]).calls), (Some(110), Some(110)));
        let big = all.where_counted(&[0, 1]);
        assert_eq!((big.calls, big.time_ns), (Some(20), Some(200)));
        assert_eq!((big.events[0].value, big.events[1].value), (Some(200), Some(100)));
    }

    #[test]
    fn a_formula_is_narrowed_unless_it_names_the_kinds_of_core_itself() {
        let events = NAMES.map(|name| EventInfo { name: name.into(), ..EventInfo::default() });
        let calls = |inputs: &[usize]| hybrid().for_formula(inputs, &events).calls.unwrap();
        assert_eq!([&[][..], &[0, 1], &[2], &[0, 2]].map(calls), [110, 20, 90, 110]);
    }
}
