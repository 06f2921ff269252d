//! What the machine has, and what it can spare: CPUs, cgroups, threads, counters and memory.

mod cpu_set;
mod create;
mod limits;
mod memory;
mod mounts;
mod root;
mod target;

pub use cpu_set::CpuSet;
pub use create::{append_file, create_data_file, create_file};
pub use limits::reserve_descriptors;
pub(crate) use limits::{original_descriptor_limit, raise_descriptor_limit};
pub use memory::check_memory;
pub use mounts::{cgroup_dir, tracefs};
pub use root::{Root, process_of, threads_of};
pub(crate) use root::{file_names, read_trimmed};
pub use target::{NamedTargets, Target};

pub use crate::counter::{check_group, hardware_counters, spin_check, watchdog_note};
pub use crate::workload::{reaped_children_times, remember_signals};
