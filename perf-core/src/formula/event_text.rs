//! The little that formulas must know about event strings, which they otherwise pass on as typed.

use crate::event::modifiers::are_modifiers;
use crate::event::names::{HARDWARE, SOFTWARE};

/// Splits a list at the commas that are outside groups, terms and quotes.
pub(super) fn split(list: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let (mut start, mut event_start) = (0, 0);
    let (mut in_group, mut in_terms, mut in_quotes) = (false, false, false);
    for (index, c) in list.char_indices() {
        match c {
            '\'' => in_quotes = !in_quotes,
            _ if in_quotes => {}
            '/' => {
                let is_length = list[event_start..].trim_start().starts_with("mem:")
                    && list[index + 1..].starts_with(|c: char| c.is_ascii_digit());
                in_terms ^= !is_length;
            }
            _ if in_terms => {}
            '{' | '}' => (in_group, event_start) = (c == '{', index + 1),
            ',' if in_group => event_start = index + 1,
            ',' => {
                items.push(&list[start..index]);
                (start, event_start) = (index + 1, index + 1);
            }
            _ => {}
        }
    }
    items.push(&list[start..]);
    items
}

/// The names under which the events of one list item, a group or a single event, are reported.
pub(super) fn names(item: &str) -> Vec<&str> {
    let members = item.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
    split(members.map_or(item, |(members, _)| members)).into_iter().map(name).collect()
}

/// An event's `name=`, or else its text.
pub(super) fn name(event: &str) -> &str {
    let named = ["/name=", ",name="].iter().find_map(|term| Some(event.split_once(term)?.1));
    let name = named.and_then(|rest| match rest.strip_prefix('\'') {
        Some(quoted) => quoted.split('\'').next(),
        None => rest.split([',', '/']).next(),
    });
    name.unwrap_or(event).trim()
}

/// `event` with more modifiers.
pub(super) fn with_modifiers(event: &str, modifiers: &str) -> String {
    let has_modifiers = event.rsplit_once([':', '/']).is_some_and(|(_, last)| are_modifiers(last));
    let colon = if modifiers.is_empty() || has_modifiers { "" } else { ":" };
    format!("{event}{colon}{modifiers}")
}

/// Whether two names are spellings of one event with the same modifiers.
pub(super) fn same(left: &str, right: &str) -> bool {
    fn parts(event: &str) -> (&str, &str) {
        let (base, modifiers) = event.split_once(':').unwrap_or((event, ""));
        let is_it = |spelling: &&str| spelling.eq_ignore_ascii_case(base);
        let known = HARDWARE.into_iter().chain(SOFTWARE).find(|all| all.iter().any(is_it));
        (known.map_or(base, |spellings| spellings[0]), modifiers)
    }
    let ((left, left_modifiers), (right, right_modifiers)) = (parts(left), parts(right));
    left.eq_ignore_ascii_case(right) && left_modifiers == right_modifiers
}

/// The name that an event gets when it is limited to user space for lack of rights.
pub(super) fn user_only(event: &str) -> String {
    with_modifiers(event, "u")
}
