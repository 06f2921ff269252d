//! For whom a context worked.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The process and cgroup for whom a [part](super::Row::is_part) of a context was done: who armed
/// the timer, queued the work item, sent the remote call, submitted the request or has the socket.
///
/// With no field set, it stands for the callbacks, packets and requests whose owner is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Owner {
    /// The process id. `None` outside our pid namespace, or when unknown.
    pub pid: Option<u32>,
    /// The process's name. It comes from outside: escape it for display.
    pub comm: Option<String>,
    /// The path of its cgroup (version 2), or of the socket's.
    pub cgroup: Option<String>,
    /// What became of packets that no socket took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fate: Option<Fate>,
}

/// What became of a received packet that no socket took.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fate {
    /// It was routed or bridged to a device.
    Forwarded,
    /// It was dropped. If a socket did that, as a full one does, the row has the socket's owner.
    Dropped,
}

/// Its name in JSON.
impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Owner {
    /// `redis/80`, `(forwarded)`, `redis/80 (dropped)` or `(unknown)`. `None` if it has only a cgroup.
    pub(crate) fn without_cgroup(&self) -> Option<String> {
        let process = self.comm.as_ref().map(|comm| match self.pid {
            Some(pid) => format!("{comm}/{pid}"),
            None => comm.clone(),
        });
        match (process, self.fate) {
            (Some(process), Some(fate)) => Some(format!("{process} ({fate})")),
            (None, Some(fate)) => Some(format!("({fate})")),
            (None, None) if self.cgroup.is_none() => Some("(unknown)".into()),
            (process, None) => process,
        }
    }
}

/// `redis/80 in /web`, `/web`, `(forwarded)` or `(unknown)`.
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let both = [self.without_cgroup(), self.cgroup.clone()];
        f.write_str(&both.into_iter().flatten().collect::<Vec<_>>().join(" in "))
    }
}
