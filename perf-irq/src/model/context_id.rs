//! The identity of a context: how it is written, read and taken from a result.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Cause, Context, Invocation, Row};
use crate::Error;

/// One context: a handler, a threaded handler, a system vector or a softirq.
///
/// It is written as `softirq:NET_RX`, `hardirq:8:rtc0` or `outside`. A line's second action is
/// `hardirq:11.1:eth0`.
///
/// ```
/// use perf_irq::{Context, ContextId};
///
/// let id: ContextId = "hardirq:11.1:eth0".parse()?;
/// assert_eq!(id, ContextId::new(Context::Hardirq, "eth0").on_line(Some(11), Some(1)));
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextId {
    /// The kind of context. Files call it `kind`.
    #[serde(rename = "kind")]
    pub context: Context,
    /// The line of a handler or thread.
    pub irq: Option<u32>,
    /// The action's index on its line, from 0.
    pub action: Option<u32>,
    /// The action, the vector's label or the softirq; empty if there is none. It comes from
    /// outside: escape it for display.
    #[serde(default, with = "null_if_empty")]
    pub name: String,
}

impl ContextId {
    /// A context that has no line.
    pub fn new(context: Context, name: impl Into<String>) -> Self {
        Self { context, irq: None, action: None, name: name.into() }
    }

    /// The same, as an action of a line.
    pub fn on_line(self, irq: Option<u32>, action: Option<u32>) -> Self {
        Self { irq, action, ..self }
    }

    /// The name, if there is one.
    pub fn name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !name.is_empty())
    }
}

impl fmt::Display for ContextId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.context.as_str())?;
        match (self.irq, self.action) {
            (Some(irq), Some(action @ 1..)) => write!(f, ":{irq}.{action}")?,
            (Some(irq), _) => write!(f, ":{irq}")?,
            (None, _) => {}
        }
        self.name().map_or(Ok(()), |name| write!(f, ":{name}"))
    }
}

/// A line without an action's index means its first action.
impl FromStr for ContextId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        let context: Context = kind.parse()?;
        let (line, name) = rest.split_once(':').unwrap_or((rest, ""));
        let (irq, action) = line.split_once('.').unwrap_or((line, "0"));
        Ok(match (irq.parse(), action.parse()) {
            (Ok(irq), Ok(action)) if matches!(context, Context::Hardirq | Context::Thread) => {
                Self::new(context, name).on_line(Some(irq), Some(action))
            }
            _ => Self::new(context, rest),
        })
    }
}

/// These results spell the identity out in four fields of their own.
macro_rules! identified {
    ($($result:ident),*) => {$(
        impl $result {
            /// The context's identity.
            pub fn id(&self) -> ContextId {
                let name = self.name.clone().unwrap_or_default();
                ContextId::new(self.context, name).on_line(self.irq, self.action)
            }
        }

        /// All but the identity is left empty.
        impl From<ContextId> for $result {
            fn from(ContextId { context, irq, action, name }: ContextId) -> Self {
                let name = (irq.is_some() || !name.is_empty()).then_some(name);
                Self { context, irq, action, name, ..Self::default() }
            }
        }
    )*};
}

identified!(Row, Invocation, Cause);

mod null_if_empty {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(name: &str, serializer: S) -> Result<S::Ok, S::Error> {
        Some(name).filter(|name| !name.is_empty()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Ok(Option::deserialize(deserializer)?.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_printed_is_read_back() {
        for text in [
            "outside",
            "softirq:NET_RX",
            "vector:LOC",
            "idle",
            "napi:eth0",
            "work:vmstat_update",
            "hardirq:8",
            "hardirq:30:ehci_hcd:usb1",
            "thread:11.1:0000:00:05.0",
        ] {
            let id: ContextId = text.parse().unwrap();
            assert_eq!(id.to_string(), text);
            assert_eq!(Row::from(id.clone()).id(), id);
        }
        assert!("irq:8".parse::<ContextId>().unwrap_err().to_string().contains("hardirq"));
    }

    #[test]
    fn files_keep_their_field_names() {
        let json = r#"{"kind":"outside","irq":null,"action":null,"name":null}"#;
        let id: ContextId = serde_json::from_str(json).unwrap();
        assert_eq!(id, ContextId::new(Context::Outside, ""));
        assert_eq!(serde_json::to_string(&id).unwrap(), json);
    }
}
