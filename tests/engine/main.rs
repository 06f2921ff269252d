//! End-to-end tests: engine.

fn main() {}
