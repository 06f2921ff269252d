//! End-to-end tests: record.

fn main() {}
