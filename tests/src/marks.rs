//! Checks the table of layers' marks against the running kernel's own symbols.

use std::collections::BTreeSet;
use std::fs;

use crate::{Result, ensure};

const TABLE: &str = include_str!("../../perf-irq/src/profile/layers/marks.txt");

/// Fails if a line of the table names no function of this kernel, though the kernel has that code.
/// Returns the layers of the lines that were checked.
pub fn check() -> Result<BTreeSet<&'static str>> {
    let kallsyms = fs::read_to_string("/proc/kallsyms")?;
    let functions = kallsyms.lines().filter_map(|line| {
        let (_address, rest) = line.split_once(' ')?;
        let name = rest.strip_prefix("t ").or(rest.strip_prefix("T "))?;
        Some(name.split(['.', '\t']).next()?.trim_start_matches('_'))
    });
    let functions = BTreeSet::from_iter(functions);
    // A module's name doesn't count, since the table must do without it.
    let exists = |mark: &str| {
        let name = mark.split('>').next().unwrap_or(mark);
        match name.strip_suffix('*') {
            Some(start) => functions.range(start..).next().is_some_and(|it| it.starts_with(start)),
            None => functions.contains(name),
        }
    };
    let (mut layers, mut stale) = (BTreeSet::new(), Vec::new());
    for line in TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let mut words = line.split_whitespace().peekable();
        if words.next_if(|word| word.starts_with('?')).is_some_and(|word| !exists(&word[1..])) {
            continue;
        }
        layers.extend(words.next());
        if !words.any(exists) {
            stale.push(line);
        }
    }
    ensure!(stale.is_empty(), "this kernel has no function of these lines: {stale:#?}");
    Ok(layers)
}
