//! The table of the dimensions that rows can be split by. Every output takes them from here.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Callback, Cause, Device, Owner, Row, Sender, Victim};
use crate::Error;

/// A way of dividing a context's row further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Split {
    /// By the CPU that it ran on.
    Cpu,
    /// By the process that it interrupted.
    Victim,
    /// By the cgroup (version 2) that it interrupted.
    Cgroup,
    /// By what raised a softirq or sent an IPI. It includes [`Split::Function`].
    Cause,
    /// By the function of a handler or tasklet.
    Function,
    /// By the timer, remote call, tasklet, BH work item or NAPI poll function that it runs.
    Callback,
    /// By the network device and queue that it polls, or the disk whose requests it completes.
    Device,
    /// By the functions that [`Builder::inside`](crate::Builder::inside) chose, which sets it.
    Inside,
    /// By the process and cgroup for whom the work was done: see [`Owner`]. It excludes
    /// [`Split::Device`] and [`Split::Inside`].
    Owner,
}

/// A column that says which part of a context a row is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitColumn {
    /// Its heading.
    pub name: &'static str,
    get: fn(&Row) -> Option<String>,
}

impl SplitColumn {
    /// Its text in a row, if that is known. It comes from outside: escape it for display.
    pub fn of(&self, row: &Row) -> Option<String> {
        (self.get)(row)
    }
}

/// A field of a row that a split fills.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
enum Key<'a> {
    Victim(&'a Option<Victim>),
    Cause(&'a Option<Cause>),
    Callback(&'a Option<Callback>),
    Device(&'a Option<Device>),
    Owner(&'a Option<Owner>),
    Text(&'a Option<String>),
}

type KeyField = (&'static str, fn(&Row) -> Key<'_>);

struct Dimension {
    split: Split,
    name: &'static str,
    about: &'static str,
    /// A split that this one always brings with it.
    implies: Option<Split>,
    /// Whether it divides each call into parts. The others sort whole calls into rows.
    makes_parts: bool,
    /// The keys that it adds to a row in JSON.
    keys: &'static [KeyField],
    /// The columns that it adds in CSV.
    fields: &'static [SplitColumn],
    /// The columns that it adds in Python, each named by its path in JSON.
    paths: &'static [&'static str],
    /// The columns that it adds to tables.
    labels: &'static [SplitColumn],
}

const fn column(name: &'static str, get: fn(&Row) -> Option<String>) -> SplitColumn {
    SplitColumn { name, get }
}

const DIMENSIONS: &[Dimension] = &[
    // Every output has a row's CPU, whether or not it is split by it.
    Dimension {
        split: Split::Cpu,
        name: "cpu",
        about: "The CPU that it ran on",
        implies: None,
        makes_parts: false,
        keys: &[],
        fields: &[],
        paths: &[],
        labels: &[],
    },
    Dimension {
        split: Split::Victim,
        name: "victim",
        about: "The process that it interrupted",
        implies: None,
        makes_parts: false,
        keys: &[("victim", |row| Key::Victim(&row.victim))],
        fields: &[
            column("victim_pid", |row| text(row.victim.as_ref()?.pid)),
            column("victim_comm", |row| row.victim.as_ref()?.comm.clone()),
        ],
        paths: &["victim.pid", "victim.comm"],
        labels: &[column("victim", |row| or_dash(text(row.victim.as_ref())))],
    },
    Dimension {
        split: Split::Cgroup,
        name: "cgroup",
        about: "That process's cgroup",
        implies: None,
        makes_parts: false,
        keys: &[("victim", |row| Key::Victim(&row.victim))],
        fields: &[column("victim_cgroup", cgroup)],
        paths: &["victim.pid", "victim.comm", "victim.cgroup"],
        labels: &[column("cgroup", |row| or_dash(cgroup(row)))],
    },
    Dimension {
        split: Split::Cause,
        name: "cause",
        about: "The interrupt or task that raised a softirq, or the sender of an IPI",
        implies: Some(Split::Function),
        makes_parts: false,
        keys: &[("cause", |row| Key::Cause(&row.cause))],
        fields: &[
            column("cause_context", |row| Some(row.cause.as_ref()?.context.to_string())),
            column("cause_irq", |row| text(row.cause.as_ref()?.irq)),
            column("cause_action", |row| text(row.cause.as_ref()?.action)),
            column("cause_name", |row| row.cause.as_ref()?.name.clone()),
            column("sender_cpu", |row| Some(sender(row)?.cpu.to_string())),
            column("sender_pid", |row| text(sender(row)?.pid)),
            column("sender_comm", |row| sender(row)?.comm.clone()),
        ],
        paths: &[
            "cause.context",
            "cause.irq",
            "cause.action",
            "cause.name",
            "cause.sender.cpu",
            "cause.sender.pid",
            "cause.sender.comm",
        ],
        labels: &[
            column("cause", |row| or_dash(text(row.cause.as_ref()))),
            column("sender", |row| text(sender(row))),
        ],
    },
    Dimension {
        split: Split::Function,
        name: "function",
        about: "The handler's, tasklet's or IPI's function, with its module",
        implies: None,
        makes_parts: false,
        keys: &[FUNCTION_KEY, MODULE_KEY],
        fields: &[FUNCTION, MODULE],
        paths: &["function", "module"],
        labels: &[FUNCTION_LABEL],
    },
    Dimension {
        split: Split::Callback,
        name: "callback",
        about: "The timer, remote call, tasklet, BH work item or NAPI poll function",
        implies: None,
        makes_parts: true,
        keys: &[FUNCTION_KEY, MODULE_KEY, ("callback", |row| Key::Callback(&row.callback))],
        fields: &[FUNCTION, MODULE, column("callback", |row| text(row.callback))],
        paths: &["function", "module", "callback"],
        labels: &[FUNCTION_LABEL],
    },
    Dimension {
        split: Split::Device,
        name: "device",
        about: "The network device and queue, or the disk",
        implies: None,
        makes_parts: true,
        keys: &[("device", |row| Key::Device(&row.device))],
        fields: &[
            column("device_name", |row| Some(row.device.as_ref()?.name.clone())),
            column("device_queue", |row| text(row.device.as_ref()?.queue)),
            column("device_netns", |row| text(row.device.as_ref()?.netns)),
            column("device_netns_name", |row| row.device.as_ref()?.netns_name.clone()),
        ],
        paths: &[
            "device.name",
            "device.queue",
            "device.netns",
            "device.netns_name",
            "work.unit",
            "work.count",
        ],
        labels: &[column("device", |row| or_dash(text(row.device.as_ref())))],
    },
    Dimension {
        split: Split::Inside,
        name: "inside",
        about: "The functions that were chosen",
        implies: None,
        makes_parts: true,
        keys: &[MODULE_KEY, ("inside", |row| Key::Text(&row.inside))],
        fields: &[MODULE, column("inside", |row| row.inside.clone())],
        paths: &["inside", "module"],
        labels: &[column("inside", |row| or_dash(in_module(&row.inside, row)))],
    },
    Dimension {
        split: Split::Owner,
        name: "owner",
        about: "The process and cgroup whose packet, request, timer, work item or remote call it was",
        implies: None,
        makes_parts: true,
        keys: &[("owner", |row| Key::Owner(&row.owner))],
        fields: &[
            column("owner_pid", |row| text(row.owner.as_ref()?.pid)),
            column("owner_comm", |row| row.owner.as_ref()?.comm.clone()),
            column("owner_cgroup", |row| row.owner.as_ref()?.cgroup.clone()),
            column("owner_fate", |row| text(row.owner.as_ref()?.fate)),
            // Without it, a row whose owner is unknown would read as the rest of its context.
            column("is_part", |row| Some(row.is_part().to_string())),
        ],
        paths: &["owner.pid", "owner.comm", "owner.cgroup", "owner.fate"],
        labels: &[
            column("owner", |row| or_dash(row.owner.as_ref().and_then(Owner::without_cgroup))),
            column("owner's cgroup", |row| row.owner.as_ref()?.cgroup.clone()),
        ],
    },
];

const FUNCTION_KEY: KeyField = ("function", |row| Key::Text(&row.function));
const MODULE_KEY: KeyField = ("module", |row| Key::Text(&row.module));
const FUNCTION: SplitColumn = column("function", |row| row.function.clone());
const MODULE: SplitColumn = column("module", |row| row.module.clone());
const CAUSE_FUNCTION: SplitColumn =
    column("cause_function", |row| row.cause.as_ref()?.function.clone());
const FUNCTION_LABEL: SplitColumn = column("function", |row| in_module(&row.function, row));

fn in_module(function: &Option<String>, row: &Row) -> Option<String> {
    match (function, &row.module) {
        (Some(function), Some(module)) => Some(format!("{function} [{module}]")),
        (function, _) => function.clone(),
    }
}

/// Keeps the first column of each name, since several dimensions can share one.
fn once_each<T>(
    all: impl Iterator<Item = T>,
    name: fn(&T) -> &'static str,
) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    all.filter(move |column| seen.insert(name(column)))
}

fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn or_dash(text: Option<String>) -> Option<String> {
    text.or_else(|| Some("-".into()))
}

fn cgroup(row: &Row) -> Option<String> {
    row.victim.as_ref()?.cgroup.clone()
}

fn sender(row: &Row) -> Option<&Sender> {
    row.cause.as_ref()?.sender.as_ref()
}

/// Only with both of these splits does a cause name the callback that was running in it.
fn has_cause_function(splits: &[Split]) -> bool {
    splits.contains(&Split::Cause) && splits.contains(&Split::Callback)
}

/// The dimensions of `splits`, with those that they imply, in the table's order.
fn dimensions(splits: &[Split]) -> impl Iterator<Item = &'static Dimension> {
    DIMENSIONS.iter().filter(move |it| {
        let brings = |split: &Split| split.dimension().implies == Some(it.split);
        splits.contains(&it.split) || splits.iter().any(brings)
    })
}

impl Split {
    /// Every split, in the order of their columns.
    pub fn all() -> impl Iterator<Item = Self> {
        DIMENSIONS.iter().map(|it| it.split)
    }

    /// Its name, which [`parse`](str::parse) reads.
    pub fn as_str(self) -> &'static str {
        self.dimension().name
    }

    /// One line of help.
    pub fn about(self) -> &'static str {
        self.dimension().about
    }

    /// Whether it divides each call into [parts](Row::is_part). The others sort whole calls.
    pub fn makes_parts(self) -> bool {
        self.dimension().makes_parts
    }

    /// The fields of `row` that `splits` fill, by their names in JSON. Rows of one context and CPU
    /// that have equal keys are the same row.
    pub(crate) fn keys<'a>(
        splits: &[Self],
        row: &'a Row,
    ) -> Vec<(&'static str, impl Serialize + Ord + Clone + use<'a>)> {
        let keys = dimensions(splits).flat_map(|it| it.keys);
        once_each(keys, |(name, _)| name).map(|(name, get)| (*name, get(row))).collect()
    }

    /// The columns of `splits` for a program to read, with one value in each.
    pub(crate) fn fields(splits: &[Self]) -> impl Iterator<Item = &'static SplitColumn> {
        let fields = dimensions(splits).flat_map(|it| it.fields);
        once_each(fields.chain(has_cause_function(splits).then_some(&CAUSE_FUNCTION)), |column| {
            column.name
        })
    }

    /// The columns of `splits` in Python, each named by its path in JSON.
    pub(crate) fn paths(splits: &[Self]) -> impl Iterator<Item = &'static str> {
        let mut paths = Vec::new();
        for dimension in dimensions(splits) {
            if dimension.makes_parts {
                paths.push("is_part");
            }
            paths.extend(dimension.paths);
        }
        if has_cause_function(splits) {
            paths.push("cause.function");
        }
        once_each(paths.into_iter(), |path| path)
    }

    /// The columns of `splits` for a person to read.
    pub(crate) fn labels(splits: &[Self]) -> impl Iterator<Item = &'static SplitColumn> {
        once_each(dimensions(splits).flat_map(|it| it.labels), |column| column.name)
    }

    fn dimension(self) -> &'static Dimension {
        &DIMENSIONS[self as usize]
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Split {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::all().find(|split| split.as_str() == name).ok_or_else(|| {
            let known = Self::all().map(Self::as_str).collect::<Vec<_>>().join(", ");
            Error::usage(format!("rows can't be split by {name:?}; choose from {known}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_enum_and_has_its_names() {
        for (index, split) in Split::all().enumerate() {
            assert_eq!(split as usize, index);
            assert_eq!(serde_json::to_value(split).unwrap(), split.as_str());
            assert_eq!(split.as_str().parse::<Split>().unwrap(), split);
        }
    }
}
