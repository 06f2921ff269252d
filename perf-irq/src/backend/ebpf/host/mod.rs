//! What this kernel and machine have: BTF, helpers, symbols, vectors, cgroups, kinds of core.

pub(super) mod btf;
pub(super) mod cgroups;
pub(super) mod clock_source;
pub(super) mod cores;
pub(super) mod detached_btf;
pub(super) mod facts;
pub(super) mod features;
pub(super) mod kernel;
pub(super) mod netns;
pub(super) mod offsets;
pub(super) mod symbols;
pub(super) mod tasks;
pub(super) mod types;
pub(super) mod vectors;
