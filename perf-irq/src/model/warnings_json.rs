//! Warnings in JSON, for `#[serde(flatten, with = …)]`. The key `warnings` has their sentences and
//! `warning_details` has the same with codes. The oldest stored files have only the sentences.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Warning, WarningKind};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Keys {
    warnings: Vec<String>,
    warning_details: Vec<Warning>,
}

/// Writes both keys.
pub fn serialize<S: Serializer>(all: &[Warning], serializer: S) -> Result<S::Ok, S::Error> {
    let warnings = all.iter().map(ToString::to_string).collect();
    Keys { warnings, warning_details: all.to_vec() }.serialize(serializer)
}

/// A sentence that has no code becomes [`WarningKind::Other`].
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Warning>, D::Error> {
    let Keys { warnings, warning_details } = Keys::deserialize(deserializer)?;
    let with_code = |message: String| {
        let known = warning_details.iter().find(|known| known.message == message);
        known.cloned().unwrap_or_else(|| Warning::new(WarningKind::Other, message))
    };
    Ok(warnings.into_iter().map(with_code).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Snapshot;

    #[test]
    fn warnings_keep_their_codes_through_json() {
        let warning = Warning::new(WarningKind::BlindSpot, "line 9 fired").about(9);
        let mut snapshot = Snapshot::default();
        snapshot.warn(warning.clone());
        let stored = Snapshot::serialize(&snapshot, serde_json::value::Serializer).unwrap();
        assert_eq!(stored["warnings"], json!(["line 9 fired"]));
        assert_eq!(
            stored["warning_details"],
            json!([{"code": "blind_spot", "subject": "9", "message": "line 9 fired"}])
        );
        let loaded: Snapshot = serde_json::from_value(stored).unwrap();
        assert_eq!(loaded.warnings, [warning]);
    }

    #[test]
    fn warnings_of_other_releases_load_as_other() {
        let stored = json!({
            "warnings": ["older", "newer"],
            "warning_details": [{"code": "not_yet_invented", "message": "newer"}],
        });
        let loaded = serde_json::from_value::<Snapshot>(stored).unwrap().warnings;
        assert_eq!(loaded, ["older", "newer"].map(|text| Warning::new(WarningKind::Other, text)));
        assert_ne!(loaded[0].key(), loaded[1].key());
    }
}
