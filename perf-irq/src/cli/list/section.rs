use std::io::{self, Write};

use crate::output::escape;

/// Names with a remark beside each. One long name does not push all the remarks out.
pub(super) fn write_section(
    out: &mut impl Write,
    heading: &str,
    rows: Vec<(String, String)>,
) -> io::Result<()> {
    const WIDEST: usize = 44;
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0).min(WIDEST);
    writeln!(out, "\n{heading}")?;
    for (name, remark) in &rows {
        let line = format!("  {:width$}  {}", escape::terminal(name), escape::terminal(remark));
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
