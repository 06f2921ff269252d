//! Which series a row is added to, and their labels.

use perf_irq::internal::Part;
use perf_irq::{ContextId, Device, Owner, Row};

use super::exposition::label;

pub const OTHER: &str = "(other)";

/// Each has metrics of its own, so that a sum over one counts nothing twice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Contexts,
    Cgroups,
    Parts,
}

#[derive(Clone)]
pub struct Place {
    pub family: Family,
    pub id: ContextId,
    pub part: Part,
    /// The cgroup that was interrupted.
    pub cgroup: Option<String>,
}

impl Place {
    /// The places that a row counts in, each with the row.
    pub fn all_of(row: &Row) -> impl Iterator<Item = (Self, &Row)> {
        let place = |family, part, cgroup| Self { family, id: row.id(), part, cgroup };
        let cgroup =
            row.victim.as_ref().map(|it| it.cgroup.clone().unwrap_or_else(|| OTHER.into()));
        let places = [
            Some(place(Family::Contexts, Part::default(), None)),
            cgroup.is_some().then(|| place(Family::Cgroups, Part::default(), cgroup.clone())),
            row.part().map(|part| place(Family::Parts, part, cgroup)),
        ];
        places.into_iter().flatten().map(move |place| (place, row))
    }

    /// The place of the context `id` that takes this one's rows beyond the limit.
    pub fn folded(&self, id: ContextId) -> Self {
        let mut part = Part::default();
        if self.part.device.is_some() {
            let mut device = Device::default();
            device.name = OTHER.into();
            part.device = Some(device);
        } else if self.part.owner.is_some() {
            let mut owner = Owner::default();
            owner.comm = Some(OTHER.into());
            part.owner = Some(owner);
        } else if self.family == Family::Parts {
            part.function = Some(OTHER.into());
        }
        Self { family: self.family, id, part, cgroup: self.cgroup.as_ref().map(|_| OTHER.into()) }
    }

    /// Only those that apply. Prometheus takes a missing label for an empty one.
    ///
    /// An owner has no id, which would give each process series of its own.
    pub fn labels(&self) -> String {
        let Part { callback, function, module, device, owner, .. } = &self.part;
        let (device, owner) = (device.as_ref(), owner.as_ref());
        let unknown = owner.filter(|it| **it == Owner::default()).map(ToString::to_string);
        let labels = [
            ("callback", callback.map(|kind| kind.to_string())),
            ("function", function.clone()),
            ("module", module.clone()),
            ("device", device.map(|device| device.name.clone())),
            ("queue", device.and_then(|device| Some(device.queue?.to_string()))),
            ("netns", device.and_then(|device| Some(device.netns?.to_string()))),
            ("netns_name", device.and_then(|device| device.netns_name.clone())),
            ("owner", owner.and_then(|owner| owner.comm.clone()).or(unknown)),
            ("owner_cgroup", owner.and_then(|owner| owner.cgroup.clone())),
            ("fate", owner.and_then(|owner| Some(owner.fate?.to_string()))),
            ("cgroup", self.cgroup.clone()),
        ];
        let labels = labels.into_iter().filter_map(|(name, value)| Some(label(name, &value?)));
        [context_labels(&self.id)].into_iter().chain(labels).collect::<Vec<_>>().join(",")
    }
}

pub fn context_labels(id: &ContextId) -> String {
    let number = |value: Option<u32>| value.map(|value| value.to_string()).unwrap_or_default();
    let name = label("name", &id.name);
    let (irq, action) = (number(id.irq), number(id.action));
    format!(r#"context="{}",irq="{irq}",action="{action}",{name}"#, id.context)
}
