//! The report as a page. Its other formats are in the library.

pub mod html;
mod html_owners;
mod html_tables;
mod intervals;
#[cfg(test)]
mod tests;

pub use perf_irq::internal::format::stat::*;
