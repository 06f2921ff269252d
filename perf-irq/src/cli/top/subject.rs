//! What one line of `top` is about.

use std::ops::Deref;

use perf_irq::{ContextId, Owner, Row};

/// A context, or with `--by` what it did for one owner or took from one cgroup.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub id: ContextId,
    pub owner: Option<Owner>,
    pub cgroup: Option<String>,
}

impl Subject {
    pub fn of(row: &Row) -> Self {
        let cgroup = row.victim.as_ref().and_then(|victim| victim.cgroup.clone());
        Self { id: row.id(), owner: row.owner.clone(), cgroup }
    }

    pub fn is_split(&self) -> bool {
        self.owner.is_some() || self.cgroup.is_some()
    }

    /// For where there are no columns: `NET_RX for redis/80 in /web, paid by /batch`.
    pub fn label(&self) -> String {
        let owner = self.owner.as_ref().map(|owner| format!(" for {owner}"));
        let cgroup = self.cgroup.as_ref().map(|cgroup| format!(", paid by {cgroup}"));
        [Some(self.name.clone()), owner, cgroup].into_iter().flatten().collect()
    }

    pub fn owner_label(&self) -> String {
        self.owner.as_ref().map_or_else(|| "(rest)".into(), ToString::to_string)
    }
}

impl From<ContextId> for Subject {
    fn from(id: ContextId) -> Self {
        Self { id, owner: None, cgroup: None }
    }
}

impl Deref for Subject {
    type Target = ContextId;

    fn deref(&self) -> &ContextId {
        &self.id
    }
}
