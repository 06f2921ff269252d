use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Attr;
use crate::event::names;
use crate::tracepoint::Format;

/// One event of a file. In our files an event appears once for each label that its samples have.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// The name that perf shows: `cycles`, or `cycles@softirq:NET_RX`.
    pub name: String,
    /// The bytes of its `perf_event_attr`.
    pub attr: Vec<u8>,
    /// The same, decoded. It says how the records are laid out.
    pub layout: Attr,
    pub ids: Vec<u64>,
    /// On a group's leader, the number of events in the group, which follow it; else 0.
    pub group_size: u32,
    pub tracepoint: Option<Format>,
    pub unit: Option<String>,
    pub scale: Option<f64>,
    pub cpus: Option<Vec<i32>>,
    /// The name without the label, and the label, whose meaning is up to the writer.
    pub(super) labelled: Option<(String, serde_json::Value)>,
}

impl Event {
    /// An event to write, from the bytes of its `perf_event_attr`.
    pub fn new(name: impl Into<String>, attr: &[u8], ids: Vec<u64>) -> Self {
        let layout = Attr::from_bytes(attr);
        Self { name: name.into(), attr: attr.to_vec(), layout, ids, ..Self::default() }
    }

    /// Labels it, and adds `@LABEL` to its name so that perf shows the label too.
    pub fn with_label(mut self, label: &(impl Serialize + fmt::Display)) -> Self {
        let shown = format!("{}@{label}", self.name).replace(char::is_control, "?");
        let label = serde_json::to_value(label).unwrap_or_default();
        self.labelled = Some((std::mem::replace(&mut self.name, shown), label));
        self
    }

    /// The label, if it has one of this type. Events in perf's own files have none.
    pub fn label<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&self.labelled.as_ref()?.1).ok()
    }

    /// The name without the label: the event as it was typed.
    pub fn base_name(&self) -> &str {
        self.labelled.as_ref().map_or(&self.name, |(name, _)| name)
    }

    /// Whether it only carries mappings and task names, and never samples.
    pub fn is_dummy(&self) -> bool {
        (self.layout.type_, self.layout.config) == (1, 9)
    }

    /// A name for an event that the file does not name.
    pub(super) fn fallback_name(&self) -> String {
        if let Some(format) = &self.tracepoint {
            return format!("{}:{}", format.system, format.name);
        }
        let Attr { type_, config, .. } = self.layout;
        let tables = [&names::HARDWARE[..], &names::SOFTWARE[..]];
        let spellings = || tables.get(type_ as usize)?.get(usize::try_from(config).ok()?);
        let name = spellings().map(|spellings| spellings[0]);
        name.map_or_else(|| format!("type {type_} config {config:#x}"), str::to_owned)
    }
}
