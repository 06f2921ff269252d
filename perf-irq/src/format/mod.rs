//! Results as text, JSON and CSV, and as the flat rows of the Python module.
//!
//! The command, the Python module, `Display` and `Serialize` all print through this module, so they
//! agree. docs/formats.md describes the keys and columns: add to them, and never change one.

// The command and the Python module reach these through `internal`. They are no public API.
#![allow(missing_docs)]

pub mod bars;
pub mod calls;
pub mod caveat;
pub mod diagnosis;
pub mod escape;
pub mod flat;
pub mod json;
pub mod late;

pub mod noise;
pub mod number;
pub mod profile_diff;
pub mod records;
pub mod run_diff;
pub mod shares;
pub mod sort_keys;
pub mod stat;
mod style;
mod table;
pub mod trial;
pub mod verdict;

use std::{fmt, io};

pub use escape::width;
pub use records::Records;
pub use style::Style;
pub use table::{Align, Table};

/// Implements `Display` with a function that writes text. The last newline is left to `println!`.
fn display(
    f: &mut fmt::Formatter<'_>,
    write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
) -> fmt::Result {
    let mut bytes = Vec::new();
    write(&mut bytes).map_err(|_| fmt::Error)?;
    let text = String::from_utf8_lossy(&bytes);
    f.write_str(text.strip_suffix('\n').unwrap_or(&text))
}
