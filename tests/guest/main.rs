//! End-to-end tests: guest.

fn main() {}
