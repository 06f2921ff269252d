//! Selects the handlers of a NIC or a disk by the device's name.

use std::path::Path;

use super::rule::{self, Actions, Rule};
use crate::ContextId;
use crate::namespace::{Interrupts, IrqDevice, QueueName, bus_names, owner};

/// The devices that `item` names, and the interpretation of `item` that matched them.
pub(super) fn find<'a>(item: &str, devices: &'a [IrqDevice]) -> Option<(Rule, Vec<&'a IrqDevice>)> {
    readings(item).find_map(|rule| {
        let is_named = |device: &&IrqDevice| {
            device.address.as_deref() == Some(item.trim())
                || device.all_names().any(|name| rule.matches(None, None, name))
        };
        let named: Vec<_> = devices.iter().filter(is_named).collect();
        (!named.is_empty()).then_some((rule, named))
    })
}

/// A number is a line, and a glob such as `*0` asks for the ends of handlers' names.
fn readings(item: &str) -> impl Iterator<Item = Rule> {
    let may_be_device = !item.trim().starts_with('*') && rule::line_range(item.trim()).is_none();
    Rule::by_name(item).filter(move |_| may_be_device)
}

/// Rules for a device's handlers, and for the queues that it gets later, as by `ethtool -L`.
pub(super) fn rules(device: &IrqDevice, all_handlers: &[ContextId]) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    let mut patterns: Vec<_> =
        device.handlers.iter().filter_map(|it| Some(QueueName::of(&it.name)?.pattern())).collect();
    patterns.sort();
    patterns.dedup();
    for rule in patterns.iter().filter_map(|it| Rule::by_name(it).filter(Rule::is_glob).last()) {
        let mut hits = all_handlers.iter().filter(|it| rule.matches(None, None, &it.name));
        if hits.all(|handler| device.handlers.contains(handler)) {
            rules.push(rule);
        }
    }
    rules.extend(device.handlers.iter().map(|handler| Rule {
        lines: handler.irq.map(|irq| irq..=irq),
        actions: Actions::Name(handler.name.clone()),
    }));
    rules
}

/// Rules for the handlers that the device `item` may get, as when its link comes up.
pub(super) fn awaited(item: &str, root: &Path) -> Vec<Rule> {
    if readings(item).next().is_none() {
        return Vec::new();
    }
    let mut patterns = vec![format!("{item}-*"), format!("*-{item}-*"), format!("{item}q[0-9]*")];
    for name in bus_names(root, item) {
        patterns.extend([format!("*{name}"), format!("*{name}[!0-9]*")]);
    }
    patterns.iter().filter_map(|pattern| Rule::by_name(pattern).find(Rule::is_glob)).collect()
}

/// Which of a file's contexts have handlers that are named after the device `item`.
pub(super) fn pick_by_handler(item: &str, known: &[ContextId]) -> Vec<bool> {
    let rules: Vec<Rule> = readings(item).collect();
    let is_named = |id: &ContextId| rules.iter().any(|it| it.matches(None, None, owner(&id.name)));
    known.iter().map(|id| id.irq.is_some() && is_named(id)).collect()
}

/// Which of a file's contexts this machine's device `item` has, by line and name.
pub(super) fn pick_as_here(item: &str, known: &[ContextId]) -> Vec<bool> {
    let devices = Interrupts::read("/".as_ref()).map(|it| it.devices()).unwrap_or_default();
    let named = find(item, &devices).map(|(_, named)| named).unwrap_or_default();
    let handlers = || named.iter().flat_map(|device| &device.handlers);
    known.iter().map(|id| handlers().any(|it| (it.irq, &it.name) == (id.irq, &id.name))).collect()
}
