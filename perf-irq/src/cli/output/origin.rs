//! Where and when a result was measured, for the formats that have room to say so.

use std::io::{self, Write};
use std::time::SystemTime;

use perf_irq::internal::Provenance;

use super::{escape, number};

/// One line. It still needs escaping.
pub fn line(origin: &Provenance, started_at: Option<SystemTime>) -> String {
    let at = started_at.map(|at| format!("at {} ", number::wall_time(at)));
    format!("measured {}on {origin}", at.unwrap_or_default())
}

/// Each with its name. They still need escaping.
pub fn facts(origin: &Provenance, started_at: Option<SystemTime>) -> [(&'static str, String); 4] {
    let command = Some(origin.command.join(" ")).filter(|command| !command.is_empty());
    [
        ("Host", origin.host.clone()),
        ("Kernel", origin.kernel.clone()),
        ("Time", started_at.map(number::wall_time)),
        ("Command", command),
    ]
    .map(|(name, value)| (name, value.unwrap_or_else(|| "not recorded".into())))
}

/// `--header`: comment lines, as perf has them.
pub fn write_header(
    out: &mut impl Write,
    origin: &Provenance,
    started_at: Option<SystemTime>,
) -> io::Result<()> {
    for (name, value) in facts(origin, started_at) {
        writeln!(out, "# {name}: {}", escape::terminal(&value))?;
    }
    writeln!(out, "#")
}
