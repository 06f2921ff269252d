use std::fmt;

use serde::{Deserialize, Serialize};

use super::tracepoint::Format;
use crate::sampling::Layout;

/// One event of a file. In our files an event appears once for each context that it was seen in.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// The name that perf shows: `cycles`, or `cycles@softirq:NET_RX`.
    pub name: String,
    /// The bytes of its `perf_event_attr`.
    pub attr: Vec<u8>,
    pub layout: Layout,
    pub ids: Vec<u64>,
    /// On a group's leader, the number of events in the group, which follow it; else 0.
    pub group_size: u32,
    pub tracepoint: Option<Format>,
    pub unit: Option<String>,
    pub scale: Option<f64>,
    pub cpus: Option<Vec<i32>>,
    pub(super) bound: Option<(String, EventContext)>,
}

/// The interrupt context that all of an event's samples or counts come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EventContext {
    /// `hardirq`, `vector`, `softirq`, `thread`, `outside` or `task`.
    pub kind: String,
    pub irq: Option<u32>,
    pub action: Option<u32>,
    /// The action, the vector's label or the softirq.
    pub name: Option<String>,
}

/// `softirq:NET_RX`, `hardirq:8:rtc0`, `outside`; a line's second action is `hardirq:11.1:eth0`.
impl fmt::Display for EventContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        match (self.irq, self.action) {
            (Some(irq), Some(action @ 1..)) => write!(f, ":{irq}.{action}")?,
            (Some(irq), _) => write!(f, ":{irq}")?,
            (None, _) => {}
        }
        self.name.iter().try_for_each(|name| write!(f, ":{name}"))
    }
}

impl Event {
    /// An event to write, from the bytes of its `perf_event_attr`.
    pub fn new(name: impl Into<String>, attr: &[u8], ids: Vec<u64>) -> Self {
        let layout = Layout::from_attr(attr);
        Self { name: name.into(), attr: attr.to_vec(), layout, ids, ..Self::default() }
    }

    /// Binds it to a context, and names it so that perf shows which.
    pub fn in_context(mut self, context: EventContext) -> Self {
        let shown = format!("{}@{context}", self.name).replace(char::is_control, "?");
        self.bound = Some((std::mem::replace(&mut self.name, shown), context));
        self
    }

    /// The interrupt context of this event's samples. `None` in perf's files and unbound ones.
    pub fn context(&self) -> Option<&EventContext> {
        self.bound.as_ref().map(|(_, context)| context)
    }

    /// The name without the context: the event as it was typed.
    pub fn base_name(&self) -> &str {
        self.bound.as_ref().map_or(&self.name, |(name, _)| name)
    }

    /// Whether it only carries mappings and task names, and never samples.
    pub fn is_dummy(&self) -> bool {
        (self.layout.pmu_type, self.layout.config) == (1, 9)
    }

    /// A name for an event that the file does not name.
    pub(super) fn fallback_name(&self) -> String {
        const HARDWARE: &str = "cycles instructions cache-references cache-misses branches \
            branch-misses bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
        const SOFTWARE: &str = "cpu-clock task-clock page-faults context-switches cpu-migrations \
            minor-faults major-faults alignment-faults emulation-faults dummy bpf-output";
        if let Some(format) = &self.tracepoint {
            return format!("{}:{}", format.system, format.name);
        }
        let Layout { pmu_type, config, .. } = self.layout;
        let names = [HARDWARE, SOFTWARE].get(pmu_type as usize).copied().unwrap_or_default();
        let name = usize::try_from(config).ok().and_then(|index| names.split(' ').nth(index));
        name.map_or_else(|| format!("type {pmu_type} config {config:#x}"), str::to_owned)
    }
}
