//! Names that are looked for in a recording.

use globset::{Glob, GlobMatcher};

use crate::Error;

/// The name of a context, event, task, binary, function or file: as it is, or as a glob.
pub(crate) struct Pattern {
    pub text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        // Brackets are common in names, such as `[kernel.kallsyms]`, so alone they make no glob.
        let glob = text.contains(['*', '?']).then(|| Glob::new(text).ok()).flatten();
        Self { text: text.to_owned(), glob: glob.map(|glob| glob.compile_matcher()) }
    }

    pub fn list(lists: &[String]) -> Vec<Self> {
        super::rule::items(lists).iter().map(|text| Self::new(text)).collect()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

/// The error for an `item` that matches none of the `known` names of its kind, `what`.
pub(crate) fn nothing_matches(
    what: &str,
    item: &str,
    known: impl Iterator<Item = String>,
) -> Error {
    let known = known.take(20).collect::<Vec<_>>().join(", ");
    let known = if known.is_empty() { "none" } else { &known };
    Error::usage(format!("no {what} with samples matches '{item}'; the recording has {known}"))
}
