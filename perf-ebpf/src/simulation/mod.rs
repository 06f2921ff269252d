//! A simulated CPU that runs the real accounting, and can interrupt it before any memory access.
//!
//! The simulation knows who owns each instant, so it knows what every row must hold.

mod chain_tests;
mod cold_tests;
mod machine;
mod owner_tests;
mod part_tests;
mod reuse_tests;
mod ring_tests;
mod script;
mod tests;
mod wakeup_tests;
mod world;

pub use world::step;
