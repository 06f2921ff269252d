use std::collections::BTreeMap;
use std::fmt;

/// The offsets that were found, by struct and member, as BTF would name them.
#[derive(Clone)]
pub(crate) struct Members {
    pub pointer_size: u64,
    offsets: BTreeMap<(&'static str, &'static str), u64>,
}

impl Members {
    pub(super) fn new(pointer_size: u64) -> Self {
        Self { pointer_size, offsets: BTreeMap::new() }
    }

    pub(super) fn set(&mut self, name: &'static str, path: &'static str, offset: usize) {
        self.offsets.insert((name, path), offset as u64);
    }

    pub fn get(&self, name: &str, path: &str) -> Option<u64> {
        self.iter().find(|(member, _)| *member == (name, path)).map(|(_, offset)| offset)
    }

    pub fn iter(&self) -> impl Iterator<Item = ((&'static str, &'static str), u64)> {
        self.offsets.iter().map(|(member, offset)| (*member, *offset))
    }
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-byte pointers", self.pointer_size)?;
        self.iter().try_for_each(|((name, path), offset)| write!(f, ", {name}.{path} {offset}"))
    }
}
