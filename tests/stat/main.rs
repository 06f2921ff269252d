//! End-to-end tests: stat.

fn main() {}
