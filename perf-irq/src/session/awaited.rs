//! The selectors that match nothing yet.

use crate::namespace::Interrupts;
use crate::{Error, Message, Selector, Warning, WarningKind, message};

/// Each selector as it was typed, with why it matches nothing. One that has matched is left out.
#[derive(Default)]
pub(super) struct Awaited {
    /// `None` once there is nothing to wait for.
    selector: Option<Selector>,
    pub misses: Vec<(String, Message)>,
}

impl Awaited {
    pub fn new(selector: &Selector) -> Self {
        Self { selector: selector.waits.then(|| selector.clone()), misses: Vec::new() }
    }

    /// Looks again, and warns of those that still match nothing.
    pub fn warnings(&mut self) -> Result<Vec<Warning>, Error> {
        if let Some(selector) = &self.selector {
            self.misses = selector.resolve(&Interrupts::read("/".as_ref())?)?.awaited;
            self.selector.take_if(|_| self.misses.is_empty());
        }
        let warning = |(item, why): &(String, Message)| {
            let message = message!("waiting for {item:?}: {why}");
            Warning::new(WarningKind::NothingMeasured, message).about(item)
        };
        Ok(self.misses.iter().map(warning).collect())
    }
}
