use serde::{Deserialize, Serialize};

/// A context that has fewer calls than /proc counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Shortfall {
    /// The vector, the softirq, or a line's handlers. It comes from outside: escape it.
    pub name: String,
    /// The line, for handlers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub irq: Option<u32>,
    /// How many calls are missing, whichever of the [`Dropped`](crate::Dropped) counters has them.
    pub missing: u64,
    /// How many there were by /proc. A sum of intervals has it only if each lacked some.
    pub of: Option<u64>,
}

impl Shortfall {
    /// What a total has gained over an earlier one of the same session.
    pub(super) fn since(now: &[Self], earlier: &[Self]) -> Vec<Self> {
        let gain = |entry: &Self| {
            let before = earlier.iter().find(|it| (it.irq, &it.name) == (entry.irq, &entry.name));
            let missing = entry.missing.saturating_sub(before.map_or(0, |it| it.missing));
            let of = entry.of.zip(before.and_then(|it| it.of));
            let of = of.map(|(now, before)| now.saturating_sub(before).max(missing));
            Self { missing, of, ..entry.clone() }
        };
        now.iter().map(gain).filter(|gain| gain.missing > 0).collect()
    }

    /// Those of two spans of time together.
    pub(super) fn join(earlier: &[Self], later: &[Self]) -> Vec<Self> {
        let alone = |entry: &Self| Self { of: None, ..entry.clone() };
        let mut all: Vec<_> = earlier.iter().map(alone).collect();
        for more in later {
            match earlier.iter().position(|it| (it.irq, &it.name) == (more.irq, &more.name)) {
                Some(at) => {
                    all[at].missing = all[at].missing.saturating_add(more.missing);
                    all[at].of = super::row::sum(earlier[at].of, more.of);
                }
                None => all.push(alone(more)),
            }
        }
        all
    }
}
