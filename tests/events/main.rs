//! End-to-end tests: events.

fn main() {}
