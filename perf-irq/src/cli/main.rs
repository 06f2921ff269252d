//! The `perf-irq` command.

fn main() {}
