//! What the machine has: CPUs, cgroups and threads.

pub(crate) mod arch;
mod cpu_set;
pub(crate) mod create;
pub(crate) mod limits;
pub(crate) mod memory;
pub(crate) mod mounts;
pub(crate) mod root;
pub(crate) mod target;

pub use cpu_set::CpuSet;
pub(crate) use limits::{original_descriptor_limit, raise_descriptor_limit};
pub use mounts::{cgroup_dir, tracefs};
pub use root::{Root, threads_of};
pub(crate) use root::{file_names, read_trimmed};
