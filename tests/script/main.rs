//! End-to-end tests: script.

fn main() {}
