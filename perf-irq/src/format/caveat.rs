//! A snapshot's caveats, in text that has other things in it too.

use std::io::{self, Write};

use crate::Warning;

use super::escape;

/// `Warning: ...` or `Note: ...`. It still needs escaping.
pub fn line(caveat: &Warning) -> String {
    format!("{}: {caveat}", if caveat.kind.is_note() { "Note" } else { "Warning" })
}

/// A note under a table, indented and wrapped. It is escaped here.
pub fn write_wrapped(out: &mut impl Write, text: &str, columns: usize) -> io::Result<()> {
    let mut line = String::new();
    for word in escape::terminal(text).split(' ') {
        if !line.is_empty() && escape::width(&line) + 1 + escape::width(word) > columns {
            writeln!(out, "{line}")?;
            line = "  ".into();
        }
        line.extend([" ", word]);
    }
    writeln!(out, "{line}")
}
