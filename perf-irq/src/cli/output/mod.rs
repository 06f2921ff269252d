//! What every command needs to print: safe text, numbers, tables, and somewhere to put them.

pub mod bars;
pub mod caveat;
pub mod escape;
#[cfg(feature = "flamegraph")]
pub mod flamegraph;
pub mod folded;
pub mod html;
pub mod names;
pub mod number;
pub mod origin;
pub mod shares;
mod sink;
pub mod stream;
mod table;

pub use escape::width;
pub use sink::Output;
pub use table::{Align, Table};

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
