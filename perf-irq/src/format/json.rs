//! The parts that several JSON documents share.

use std::time::SystemTime;

use serde::{Serialize, Serializer};

use crate::Provenance;
use crate::model::SCHEMA;

/// The keys that a report or a summary starts with. Flatten it into the document.
#[derive(Serialize)]
pub struct Header<'a> {
    schema: u32,
    #[serde(with = "humantime_serde")]
    started_at: Option<SystemTime>,
    origin: &'a Provenance,
}

impl<'a> Header<'a> {
    pub fn new(started_at: Option<SystemTime>, origin: &'a Provenance) -> Self {
        Self { schema: SCHEMA, started_at, origin }
    }
}

/// An object whose keys keep their order.
pub(super) struct Object<'a, T>(pub Vec<(&'a str, T)>);

impl<T: Serialize> Serialize for Object<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
