//! End-to-end tests: python.

fn main() {}
