//! The parts of a gap or of a late wake-up, as text.

use std::io::{self, Write};

use crate::Share;

use super::{escape, number};

pub fn write(out: &mut impl Write, shares: &[Share]) -> io::Result<()> {
    let total_ns = shares.iter().map(|share| share.ns).sum::<u64>().max(1);
    for share in shares {
        let (time, percent) = (number::time(share.ns), share.ns as f64 * 100.0 / total_ns as f64);
        let priority =
            share.source.priority.map(|it| format!(", priority {it}")).unwrap_or_default();
        writeln!(
            out,
            "   {time:>8} {percent:>3.0}%  {}{priority}",
            escape::terminal(&share.source.to_string())
        )?;
        for function in &share.stack {
            writeln!(out, "{:20}{}", "", escape::terminal(function))?;
        }
    }
    Ok(())
}
