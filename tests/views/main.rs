//! End-to-end tests: views.

fn main() {}
