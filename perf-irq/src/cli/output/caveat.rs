//! A snapshot's caveats, in text that has other things in it too.

use perf_irq::Warning;

/// `Warning: ...` or `Note: ...`. It still needs escaping.
pub fn line(caveat: &Warning) -> String {
    format!("{}: {caveat}", if caveat.kind.is_note() { "Note" } else { "Warning" })
}
