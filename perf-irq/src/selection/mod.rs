//! Turns selectors as typed into rules that say which contexts are measured.

mod near;
mod recorded;
mod resolve;
mod rule;
#[cfg(test)]
mod tests;

use crate::namespace::{Interrupts, SOFTIRQ_NAMES};
use crate::{Context, Error, Warning};
pub use recorded::{RecordedContext, select_recorded};
use rule::Rule;
pub use rule::items as selector_items;

/// Comma lists as typed. `--irq` is in both `hardirq` and `thread`. None at all selects everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selectors {
    pub hardirq: Vec<String>,
    pub thread: Vec<String>,
    pub softirq: Vec<String>,
}

/// A context that was named outright, and so has a row even if it never runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Named {
    pub context: Context,
    pub irq: Option<u32>,
    pub action: Option<u32>,
    pub name: String,
}

/// Rules rather than a list of handlers, so that one which registers later can match.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    hardirq: Vec<Rule>,
    thread: Vec<Rule>,
    /// The vectors' labels; `None` is all of them.
    vectors: Option<Vec<String>>,
    softirqs: Vec<&'static str>,
    named: Vec<Named>,
    /// The vectors that were named outright and have no tracepoints.
    named_untimed: Vec<Named>,
    /// The selectors that match nothing but such vectors.
    only_untimed: Vec<String>,
    warnings: Vec<Warning>,
}

impl Selection {
    /// Whether a context is selected. A handler's `name` may be cut at 63 bytes.
    pub fn matches(
        &self,
        context: Context,
        irq: Option<u32>,
        action: Option<u32>,
        name: &str,
    ) -> bool {
        let any = |rules: &[Rule]| rules.iter().any(|rule| rule.matches(irq, action, name));
        match context {
            Context::Hardirq => any(&self.hardirq),
            Context::Thread => any(&self.thread),
            Context::Vector => {
                self.vectors.as_ref().is_none_or(|labels| labels.iter().any(|label| label == name))
            }
            Context::Softirq => self.softirqs.contains(&name),
            _ => false,
        }
    }

    /// Whether any context of this kind can match, now or later.
    pub fn wants(&self, context: Context) -> bool {
        match context {
            Context::Hardirq => !self.hardirq.is_empty(),
            Context::Thread => !self.thread.is_empty(),
            Context::Vector => self.vectors.as_ref().is_none_or(|labels| !labels.is_empty()),
            Context::Softirq => !self.softirqs.is_empty(),
            _ => false,
        }
    }

    /// False only if nothing on this line can match, now or later.
    pub fn may_match_line(&self, irq: u32) -> bool {
        // The IPIs of Arm are lines whose numbers /proc/interrupts doesn't show.
        self.vectors.iter().flatten().any(|label| label.starts_with("IPI"))
            || self.hardirq.iter().chain(&self.thread).any(|rule| rule.may_match_line(irq))
    }

    pub fn is_everything(&self) -> bool {
        let all = |rules: &[Rule]| rules.iter().any(Rule::is_all);
        all(&self.hardirq) && all(&self.thread) && self.softirqs.len() == SOFTIRQ_NAMES.len()
    }

    pub fn named(&self) -> &[Named] {
        &self.named
    }

    pub fn named_untimed(&self) -> &[Named] {
        &self.named_untimed
    }

    /// Whether a vector, a softirq, or any action of a line was named outright.
    pub fn names(&self, context: Context, irq: Option<u32>, name: &str) -> bool {
        self.named.iter().chain(&self.named_untimed).any(|named| {
            (named.context, named.irq) == (context, irq) && (irq.is_some() || named.name == name)
        })
    }

    /// The selected handlers among a line's actions.
    pub fn actions_of<'a>(&self, irq: u32, actions: &'a [String]) -> Vec<&'a str> {
        (0..)
            .zip(actions)
            .filter(|(index, name)| self.matches(Context::Hardirq, Some(irq), Some(*index), name))
            .map(|(_, name)| name.as_str())
            .collect()
    }

    /// Whether any handler that this line may get is selected.
    pub fn takes_whole_line(&self, irq: u32) -> bool {
        self.hardirq.iter().any(|rule| rule.may_match_line(irq) && rule.takes_all_actions())
    }

    /// For sampling, which has no way to account for what passes no tracepoint.
    pub fn refuse_untimed(&self) -> Result<(), Error> {
        self.only_untimed.first().map_or(Ok(()), |item| {
            Err(Error::usage(format!(
                "{item:?} can't be measured: it has no tracepoints; it can only be counted"
            )))
        })
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

impl Interrupts {
    /// A test for the contexts that these selectors pick. It may change in any release.
    #[doc(hidden)]
    #[allow(clippy::type_complexity)]
    pub fn selector(
        &self,
        hardirq: &[String],
        thread: &[String],
        softirq: &[String],
    ) -> Result<impl Fn(Context, Option<u32>, Option<u32>, &str) -> bool + Send + use<>, Error>
    {
        let selectors =
            Selectors { hardirq: hardirq.into(), thread: thread.into(), softirq: softirq.into() };
        let selection = selectors.resolve(self)?;
        Ok(move |context, irq, action, name: &str| selection.matches(context, irq, action, name))
    }
}
