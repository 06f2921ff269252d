//! perf.data files.
