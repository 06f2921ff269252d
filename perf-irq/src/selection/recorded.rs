//! Selectors for the contexts of a recording, whose machine is no longer there to ask.

use super::rule::{self, Rule};
use crate::Context;

/// A context that has samples in a recording.
#[derive(Clone, Copy, Debug)]
pub struct RecordedContext<'a> {
    /// Its kind.
    pub context: Context,
    /// The line of a handler or thread.
    pub irq: Option<u32>,
    /// The action's index on its line.
    pub action: Option<u32>,
    /// The action, the vector's label or the softirq.
    pub name: &'a str,
}

/// Which of the `recorded` contexts one selector picks, if its option is for these `kinds`.
pub fn select_recorded(item: &str, kinds: &[Context], recorded: &[RecordedContext]) -> Vec<bool> {
    let softirqs = rule::softirqs(item).map(|(_, names)| names).unwrap_or_default();
    let hits = |rule: &Rule, it: &RecordedContext| {
        matches!(it.context, Context::Hardirq | Context::Thread | Context::Vector)
            && rule.matches(it.irq, it.action, it.name)
    };
    let rule = match item {
        "all" => Some(Rule::ALL),
        _ => Rule::readings(item).find(|rule| recorded.iter().any(|it| hits(rule, it))),
    };
    let picks = |it: &RecordedContext| match it.context {
        Context::Softirq => softirqs.contains(&it.name),
        _ => rule.as_ref().is_some_and(|rule| hits(rule, it)),
    };
    recorded.iter().map(|it| kinds.contains(&it.context) && picks(it)).collect()
}
