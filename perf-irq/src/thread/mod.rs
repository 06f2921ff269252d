//! What belongs to each of our own threads: the CPUs that it runs on, its rights and its signals.

pub(crate) mod affinity;
pub(crate) mod mounts;
pub(crate) mod priority;
pub(crate) mod privileges;
pub(crate) mod signal;
