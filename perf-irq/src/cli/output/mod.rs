//! Where output goes, and the formats that only the command writes: pages and flame graphs.

mod args;
#[cfg(feature = "flamegraph")]
pub mod flamegraph;
pub mod folded;
pub mod html;
pub mod origin;
mod sink;
pub mod stream;

pub use args::OutputArgs;
pub use perf_irq::internal::format::{Align, Records, Style, Table, bars, escape, number, width};
pub use sink::Output;

/// The formats that most commands offer.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

/// The same, for the commands whose results make a page.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum PageFormat {
    Text,
    Json,
    Csv,
    Html,
}

/// The same, for results that no single table could hold.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum NestedFormat {
    Text,
    Json,
    Html,
}
