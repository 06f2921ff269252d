//! End-to-end tests: report.

fn main() {}
