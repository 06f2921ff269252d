//! What every command needs to print: safe text, numbers, tables, and somewhere to put them.

pub mod bars;
pub mod caveat;
pub mod escape;
pub mod names;
pub mod number;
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
