//! Turns selectors as typed into rules that say which contexts are measured.

mod deferred;
mod device;
mod near;
pub(crate) mod pattern;
mod recorded;
mod resolve;
mod rule;
#[cfg(test)]
mod tests;

use crate::{Context, ContextId, Error, Message, Warning};
use rule::Rule;

/// Which contexts are wanted, in the grammar that [`Builder`](crate::Builder) takes.
///
/// Each method adds a comma list, in which `\,` is a comma. An empty selector selects everything.
///
/// ```
/// use perf_irq::{ContextId, Selector};
///
/// let known: [ContextId; 2] = ["hardirq:24:nvme0q1".parse()?, "softirq:NET_RX".parse()?];
/// assert_eq!(Selector::new().irq("nvme*").select(&known)?, [true, false]);
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub(crate) hardirq: Vec<String>,
    pub(crate) thread: Vec<String>,
    pub(crate) softirq: Vec<String>,
    pub(crate) napi: Vec<String>,
    pub(crate) workqueue: Vec<String>,
    context: Vec<String>,
    /// An item that matches nothing is no error.
    pub(crate) waits: bool,
}

impl Selector {
    /// Selects everything, until a list is added.
    pub fn new() -> Self {
        Self::default()
    }

    /// Handlers and system vectors: `8`, `24-31`, `11:1`, `rtc0`, `nvme*`, `LOC` or `all`.
    /// The name of a NIC or a disk, such as `eth0` or `vda`, selects all of its handlers.
    pub fn hardirq(mut self, list: impl Into<String>) -> Self {
        self.hardirq.push(list.into());
        self
    }

    /// The threads of threaded handlers.
    pub fn irq_thread(mut self, list: impl Into<String>) -> Self {
        self.thread.push(list.into());
        self
    }

    /// Both handlers and their threads.
    pub fn irq(self, list: impl Into<String>) -> Self {
        let list = list.into();
        self.hardirq(&list).irq_thread(list)
    }

    /// Softirqs: `NET_RX`, `3` or `all`.
    pub fn softirq(mut self, list: impl Into<String>) -> Self {
        self.softirq.push(list.into());
        self
    }

    /// NAPI threads, by device: `eth0`, `eth*`, `backlog` or `all`.
    pub fn napi(mut self, list: impl Into<String>) -> Self {
        self.napi.push(list.into());
        self
    }

    /// Work items, by function: `vmstat_update`, `nvme_*` or `all`.
    pub fn workqueue(mut self, list: impl Into<String>) -> Self {
        self.workqueue.push(list.into());
        self
    }

    /// Contexts by kind, by name, or as [`ContextId`] prints them: `softirq`, `hardirq:24:*`.
    pub fn context(mut self, list: impl Into<String>) -> Self {
        self.context.push(list.into());
        self
    }

    /// Whether no list was added.
    pub fn is_empty(&self) -> bool {
        let Self { hardirq, thread, softirq, napi, workqueue, context, .. } = self;
        [hardirq, thread, softirq, napi, workqueue, context].iter().all(|it| it.is_empty())
    }
}

/// Rules rather than a list of handlers, so that one which registers later can match.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    hardirq: Vec<Rule>,
    thread: Vec<Rule>,
    /// The vectors' labels; `None` is all of them.
    vectors: Option<Vec<String>>,
    softirqs: Vec<&'static str>,
    napi: Vec<Rule>,
    work: Vec<Rule>,
    pub named: Vec<ContextId>,
    /// The vectors that were named outright and have no tracepoints.
    pub named_untimed: Vec<ContextId>,
    /// The selectors that match nothing but such vectors.
    only_untimed: Vec<String>,
    /// The lines whose threads were asked for by name, and whose handlers may run in another's.
    pub may_be_nested: Vec<u32>,
    pub warnings: Vec<Warning>,
    /// The items that match nothing yet, each with why.
    pub awaited: Vec<(String, Message)>,
}

impl Selection {
    /// Whether a context is selected. A handler's name may be cut at 63 bytes.
    pub fn contains(&self, id: &ContextId) -> bool {
        self.matches(id.context, id.irq, id.action, &id.name)
    }

    /// As [`contains`](Self::contains), for callers that have only the parts.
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
            Context::Napi => any(&self.napi),
            Context::Work => any(&self.work),
            Context::Nmi => self.wants(Context::Nmi),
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
            Context::Napi => !self.napi.is_empty(),
            Context::Work => !self.work.is_empty(),
            Context::Nmi => self.matches(Context::Vector, None, None, "NMI"),
            _ => false,
        }
    }

    /// False only if nothing on this line can match, now or later.
    pub fn may_match_line(&self, irq: u32) -> bool {
        // The IPIs of Arm are lines whose numbers /proc/interrupts doesn't show.
        self.vectors.iter().flatten().any(|label| label.starts_with("IPI"))
            || self.hardirq.iter().chain(&self.thread).any(|rule| rule.may_match_line(irq))
    }

    /// These vectors are measured although they have no tracepoints.
    pub fn note_timed(&mut self, labels: &[&str]) {
        self.named.extend(self.named_untimed.extract_if(.., |it| labels.contains(&&*it.name)));
    }

    /// Whether a vector, a softirq, or any action of a line was named outright.
    pub fn names(&self, id: &ContextId) -> bool {
        self.named.iter().chain(&self.named_untimed).any(|named| {
            (named.context, named.irq) == (id.context, id.irq)
                && (id.irq.is_some() || named.name == id.name)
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

    /// Refuses contexts without tracepoints, which sampling can't attribute samples to.
    pub fn refuse_untimed(&self) -> Result<(), Error> {
        self.only_untimed.first().map_or(Ok(()), |item| {
            Err(Error::usage(format!(
                "{item:?} can't be measured: it has no tracepoints; it can only be counted"
            )))
        })
    }
}
