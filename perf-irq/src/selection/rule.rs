//! The grammar of one selector.

use std::ops::RangeInclusive;

use globset::{GlobBuilder, GlobMatcher};

use crate::namespace::SOFTIRQ_NAMES;

/// How much of a handler's name the BPF programs keep.
const KEPT_NAME_BYTES: usize = 63;

/// Some actions of some lines.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    /// `None` is any line.
    pub lines: Option<RangeInclusive<u32>>,
    pub actions: Actions,
}

#[derive(Clone, Debug)]
pub(super) enum Actions {
    All,
    Index(u32),
    Name(String),
    Glob(GlobMatcher),
}

impl Rule {
    pub const ALL: Self = Self { lines: None, actions: Actions::All };

    /// Everything that `text` could mean, likeliest first. Drivers choose names freely:
    /// `0000:00:05.0` looks like a line and an action, and `ahci[0000:00:1f.2]` like a glob.
    pub fn readings(text: &str) -> impl Iterator<Item = Self> {
        Self::as_written(text).into_iter().chain(Self::as_written(text.trim()))
    }

    fn as_written(text: &str) -> Vec<Self> {
        let mut readings = Vec::new();
        let (head, action) = text.split_once(':').map_or((text, None), |(l, a)| (l, Some(a)));
        if let Some(lines) = line_range(head) {
            let actions = action.map_or(vec![Actions::All], |action| {
                number(action).map(Actions::Index).into_iter().chain(names(action)).collect()
            });
            let on_lines = |actions| Self { lines: Some(lines.clone()), actions };
            readings.extend(actions.into_iter().map(on_lines));
        }
        readings.extend(names(text).into_iter().map(|actions| Self { lines: None, actions }));
        readings
    }

    /// What `text` could mean for contexts that have only a name.
    pub fn by_name(text: &str) -> impl Iterator<Item = Self> {
        names(text.trim()).into_iter().map(|actions| Self { lines: None, actions })
    }

    /// The first of those meanings that matches any of the `known` names.
    pub fn first_by_name<'a>(
        text: &str,
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Option<Self> {
        Self::by_name(text).find(|rule| known.clone().any(|name| rule.matches(None, None, name)))
    }

    /// The one name that it matches, if it is no pattern.
    pub fn name(&self) -> Option<&str> {
        if let Actions::Name(name) = &self.actions { Some(name) } else { None }
    }

    pub fn matches(&self, irq: Option<u32>, action: Option<u32>, name: &str) -> bool {
        let on_line = irq.map_or(self.lines.is_none(), |irq| self.may_match_line(irq));
        on_line
            && match &self.actions {
                Actions::All => true,
                Actions::Index(index) => action == Some(*index),
                Actions::Name(full) => full == name || is_cut_from(name, full),
                Actions::Glob(glob) => glob.is_match(name),
            }
    }

    pub fn may_match_line(&self, irq: u32) -> bool {
        self.lines.as_ref().is_none_or(|lines| lines.contains(&irq))
    }

    pub fn is_all(&self) -> bool {
        self.lines.is_none() && self.takes_all_actions()
    }

    pub fn takes_all_actions(&self) -> bool {
        matches!(self.actions, Actions::All)
    }

    pub fn is_glob(&self) -> bool {
        matches!(self.actions, Actions::Glob(_))
    }

    /// A glob may depend on the end of a long name, which the kernel side cuts off.
    pub fn for_long_name(&self, name: &str) -> Option<Self> {
        (self.is_glob() && name.len() > KEPT_NAME_BYTES)
            .then(|| Self { lines: self.lines.clone(), actions: Actions::Name(name.into()) })
    }
}

/// The first reading of `text` that picks any softirq, and those that it picks.
pub(super) fn softirqs(text: &str) -> Option<(Rule, Vec<&'static str>)> {
    let upper = text.trim().to_uppercase();
    let readings = match upper.as_str() {
        "ALL" => vec![Actions::All],
        _ => number(&upper).map_or_else(|| names(&upper), |n| vec![Actions::Index(n)]),
    };
    readings.into_iter().find_map(|actions| {
        let rule = Rule { lines: None, actions };
        let vectors = (0..).zip(SOFTIRQ_NAMES);
        let hits = vectors.filter(|(vector, name)| rule.matches(None, Some(*vector), name));
        let names: Vec<&str> = hits.map(|(_, name)| *name).collect();
        (!names.is_empty()).then_some((rule, names))
    })
}

fn is_cut_from(name: &str, full: &str) -> bool {
    let whole_characters = name.trim_end_matches(char::REPLACEMENT_CHARACTER);
    (KEPT_NAME_BYTES..=KEPT_NAME_BYTES + 2).contains(&name.len())
        && (name.len() == KEPT_NAME_BYTES || whole_characters.len() < name.len())
        && full.starts_with(whole_characters)
}

/// `text` as a name, as a glob, and as a glob whose brackets are plain text.
pub(super) fn names(text: &str) -> Vec<Actions> {
    let mut readings = vec![Actions::Name(text.into())];
    if text.contains(['*', '?', '[']) {
        let pattern = text.replace('{', r"\{").replace('}', r"\}");
        let plain_brackets = pattern.replace('[', r"\[").replace(']', r"\]");
        readings.extend([pattern, plain_brackets].iter().filter_map(|pattern| glob(pattern)));
    }
    readings
}

fn glob(pattern: &str) -> Option<Actions> {
    /// Far above any name, and far below the size at which compiling a glob fails.
    const MAX_GLOB_BYTES: usize = 1024;
    if pattern.len() > MAX_GLOB_BYTES {
        return None;
    }
    let glob = GlobBuilder::new(pattern).backslash_escape(true).build().ok()?;
    Some(Actions::Glob(glob.compile_matcher()))
}

/// A leading zero marks a bus address, such as the I2C device `1-0048`.
pub(super) fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number: &u32| number.to_string() == text)
}

pub(super) fn line_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(number(first)?..=number(last)?)
}

/// Splits comma lists, in which `\,` is a comma.
pub fn items(lists: &[String]) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for list in lists {
        let mut continues = false;
        for part in list.split(',') {
            match items.last_mut().filter(|_| continues) {
                Some(item) => {
                    item.pop();
                    item.push(',');
                    item.push_str(part);
                }
                None => items.push(part.into()),
            }
            continues = part.ends_with('\\');
        }
    }
    items
}
