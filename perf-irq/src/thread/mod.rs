//! What belongs to each of our own threads: the CPUs that it runs on, and its rights.

pub(crate) mod affinity;
pub(crate) mod privileges;
