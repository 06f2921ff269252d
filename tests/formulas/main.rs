//! End-to-end tests: formulas.

fn main() {}
