//! Applies selectors to the contexts of a file, whose machine is no longer there to ask.

use super::pattern::{Pattern, nothing_matches};
use super::rule::{self, Rule};
use super::{Selector, device};
use crate::Context::{self, Hardirq, Napi, Nmi, Softirq, Thread, Vector, Work};
use crate::{ContextId, Error};

impl Selector {
    /// Says of each of the `known` contexts whether it is selected.
    ///
    /// It fails on an item that matches none of them, so that a typing error is not taken for
    /// an idle device.
    pub fn select(&self, known: &[ContextId]) -> Result<Vec<bool>, Error> {
        let [hardirq, thread, softirq, context] =
            [&self.hardirq, &self.thread, &self.softirq, &self.context].map(|it| rule::items(it));
        let mut selected = vec![self.is_empty(); known.len()];
        let mut add = |item: &str, picked: Vec<bool>| {
            if !picked.contains(&true) && (item != "all" || known.is_empty()) {
                return Err(nothing_matches(
                    "context",
                    item,
                    known.iter().map(ToString::to_string),
                ));
            }
            selected.iter_mut().zip(picked).for_each(|(selected, picked)| *selected |= picked);
            Ok(())
        };
        for item in hardirq.iter().chain(&thread) {
            let kinds: &[_] = match (hardirq.contains(item), thread.contains(item)) {
                (true, true) => &[Hardirq, Vector, Nmi, Thread],
                (true, false) => &[Hardirq, Vector, Nmi],
                (false, _) => &[Thread],
            };
            add(item, pick(item, kinds, known))?;
        }
        for item in &softirq {
            add(item, pick(item, &[Softirq], known))?;
        }
        for (kind, lists) in [(Napi, &self.napi), (Work, &self.workqueue)] {
            for item in rule::items(lists) {
                add(&item, pick_by_name(&item, &[kind], known))?;
            }
        }
        for item in &context {
            add(item, pick_of_any_kind(item, known))?;
        }
        Ok(selected)
    }
}

/// What `item` selects among these `kinds`. Its first meaning that matches anything is used.
fn pick(item: &str, kinds: &[Context], known: &[ContextId]) -> Vec<bool> {
    let softirqs = rule::softirqs(item).map(|(_, names)| names).unwrap_or_default();
    let hits = |rule: &Rule, id: &ContextId| match id.context {
        Hardirq | Thread | Vector => rule.matches(id.irq, id.action, &id.name),
        Nmi => rule.matches(None, None, "NMI"),
        _ => false,
    };
    let rule = match item {
        "all" => Some(Rule::ALL),
        _ => Rule::readings(item).find(|rule| known.iter().any(|id| hits(rule, id))),
    };
    let mut of_device = device::pick_by_handler(item, known);
    if rule.is_none() && softirqs.is_empty() && !of_device.contains(&true) {
        of_device = device::pick_as_here(item, known);
    }
    let picks = |id: &ContextId| match id.context {
        Softirq => softirqs.contains(&id.name.as_str()),
        _ => rule.as_ref().is_some_and(|rule| hits(rule, id)),
    };
    let picked = known.iter().zip(of_device);
    picked.map(|(id, of_device)| kinds.contains(&id.context) && (of_device || picks(id))).collect()
}

fn pick_by_name(item: &str, kinds: &[Context], known: &[ContextId]) -> Vec<bool> {
    let of_kind = |id: &ContextId| kinds.contains(&id.context);
    let rule = match item {
        "all" => Some(Rule::ALL),
        _ => Rule::first_by_name(item, known.iter().filter(|id| of_kind(id)).map(|id| &*id.name)),
    };
    let picks = |id: &ContextId| rule.as_ref().is_some_and(|it| it.matches(None, None, &id.name));
    known.iter().map(|id| of_kind(id) && picks(id)).collect()
}

/// Here `item` may also be a kind, or an identity as it is printed.
fn pick_of_any_kind(item: &str, known: &[ContextId]) -> Vec<bool> {
    let pattern = Pattern::new(item);
    let interrupts = pick(item, &[Hardirq, Vector, Nmi, Thread, Softirq], known);
    let others = pick_by_name(item, &[Nmi, Napi, Work], known);
    let by_name = interrupts.into_iter().zip(others).map(|(one, other)| one || other);
    let picks = |(id, by_name): (&ContextId, bool)| {
        by_name
            || item == "all"
            || pattern.matches(id.context.as_str())
            || pattern.matches(&id.to_string())
    };
    known.iter().zip(by_name).map(picks).collect()
}
