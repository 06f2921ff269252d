//! Gives each handler the index that it keeps for the whole run.
//!
//! The programs see an action's position in its line's list at the time of each call. That position
//! falls when `__free_irq` unlinks an earlier action.

use std::collections::HashMap;

use crate::namespace::Interrupts;
use crate::{Context, ContextId};

/// Beyond this many, handlers that came after the start are forgotten until they are seen again.
const MOST_HANDLERS: usize = 16_384;

/// A handler as the BPF programs identify it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Handler {
    pub irq: u32,
    pub dev_id: u64,
    pub name: String,
}

#[derive(Default)]
pub(crate) struct Actions {
    /// The handlers' names on each line when the selectors were resolved.
    listed: HashMap<u32, Vec<String>>,
    seen: HashMap<Handler, u32>,
}

impl Actions {
    pub fn new(interrupts: &Interrupts) -> Self {
        let lines = interrupts.rows.iter().filter_map(|row| Some((row.irq?, row.actions.clone())));
        Self { listed: lines.collect(), seen: HashMap::new() }
    }

    /// Records the handlers, with their positions, that the programs have newly seen since the last
    /// call.
    pub fn learn(&mut self, sightings: &[(Handler, u32)]) {
        if self.seen.len() > MOST_HANDLERS && !sightings.is_empty() {
            self.seen.retain(|handler, _| {
                self.listed.get(&handler.irq).is_some_and(|names| names.contains(&handler.name))
            });
        }
        for (handler, place) in sightings {
            // `__setup_irq` appends to the list, so an action's position never rises. If it seems
            // to, the line was set up again and a `dev_id` was reused: forget the line's old
            // handlers. https://elixir.bootlin.com/linux/v6.12/A/ident/__setup_irq
            if self.seen.get(handler).is_some_and(|known| place > known) {
                self.seen.retain(|other, _| other.irq != handler.irq);
            }
        }
        for (handler, place) in sightings {
            let known = self.seen.entry(handler.clone()).or_default();
            *known = (*place).max(*known);
        }
    }

    pub fn index(&self, handler: &Handler) -> Option<u32> {
        let names = self.listed.get(&handler.irq).map_or(&[][..], Vec::as_slice);
        let mut namesakes = (0..).zip(names).filter(|(_, name)| is_cut_from(&handler.name, name));
        match (namesakes.next(), namesakes.next()) {
            (Some((index, _)), None) if !self.has_namesake(handler, index) => Some(index),
            _ => self.seen.get(handler).copied(),
        }
    }

    /// Whether another handler of the same name has been seen at `index`, and this one elsewhere.
    fn has_namesake(&self, handler: &Handler, index: u32) -> bool {
        self.seen.get(handler).is_some_and(|place| *place > index)
            && self.seen.iter().any(|(other, place)| {
                *place == index && other.irq == handler.irq && other.name == handler.name
            })
    }

    /// `handle_nested_irq` runs all of a line's handlers in one call, so they have one row.
    /// <https://elixir.bootlin.com/linux/v6.12/A/ident/handle_nested_irq>
    pub fn nested_thread(&self, irq: u32) -> ContextId {
        let now = || Some(Interrupts::read("/".as_ref()).ok()?.line(irq)?.actions.clone());
        let names = now().or_else(|| self.listed.get(&irq).cloned()).unwrap_or_default();
        let action = (names.len() == 1).then_some(0);
        ContextId::new(Context::Thread, names.join(", ")).on_line(Some(irq), action)
    }

    /// The handler's full name. The programs keep only its first 63 bytes.
    pub fn whole_name(&self, handler: &Handler) -> String {
        let mut names = self.listed.get(&handler.irq).into_iter().flatten();
        names.find(|name| is_cut_from(&handler.name, name)).unwrap_or(&handler.name).clone()
    }
}

fn is_cut_from(seen: &str, whole: &str) -> bool {
    seen == whole || seen.len() >= 63 && whole.starts_with(seen.trim_end_matches('\u{fffd}'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn handler(dev_id: u64, name: &str) -> Handler {
        Handler { irq: 11, dev_id, name: name.into() }
    }

    fn line(names: &[&str]) -> Actions {
        Actions {
            listed: [(11, names.iter().map(|name| name.to_string()).collect())].into(),
            seen: HashMap::new(),
        }
    }

    #[test]
    fn namesakes_keep_their_indices_when_an_earlier_action_is_freed() {
        let (mut actions, first, second) =
            (line(&["usb", "ata", "ata"]), handler(2, "ata"), handler(3, "ata"));
        actions.learn(&[(handler(1, "usb"), 0), (first.clone(), 1), (second.clone(), 2)]);
        actions.learn(&[(first.clone(), 0), (second.clone(), 1)]);
        assert_eq!((actions.index(&first), actions.index(&second)), (Some(1), Some(2)));
    }

    #[test]
    fn a_reload_that_swaps_addresses_does_not_merge_namesakes() {
        let (mut actions, one, other) =
            (line(&["ata", "ata"]), handler(2, "ata"), handler(3, "ata"));
        actions.learn(&[(one.clone(), 0), (other.clone(), 1)]);
        actions.learn(&[(other.clone(), 0), (one.clone(), 1)]);
        assert_eq!((actions.index(&other), actions.index(&one)), (Some(0), Some(1)));
    }

    #[test]
    fn a_namesake_that_registers_later_gets_its_own_index() {
        let (mut actions, old, new) = (line(&["ata"]), handler(2, "ata"), handler(3, "ata"));
        actions.learn(&[(old.clone(), 0), (new.clone(), 1)]);
        assert_eq!((actions.index(&old), actions.index(&new)), (Some(0), Some(1)));
    }
}
