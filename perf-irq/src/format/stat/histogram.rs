//! `--hist`: a bar for each power of two.

use std::io::{self, Write};

use crate::runs::{HistogramOf, Line, Report};
use crate::{Histogram, Split};

use super::labels::Divided;
use crate::format::{bars, escape, number};

const MAX_DRAWN: usize = 32;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let Some(subject) = &report.setup().histogram else { return Ok(()) };
    let mut lines = report.interrupts();
    lines.retain(|line| line.row().calls > Some(0));
    let divided = Divided::of(lines.iter().map(|line| line.row()));
    for line in lines.iter().take(MAX_DRAWN) {
        let (row, title) = (line.row(), title(report, line, &divided));
        let mut draw = |what: &str, histogram: &Option<Histogram>, format| match histogram {
            Some(histogram) if histogram.count() > 0 => {
                writeln!(out, "\n {}", escape::terminal(&format!("{title}: {what}")))?;
                bars::draw(out, histogram, format)
            }
            _ => Ok(()),
        };
        match subject {
            HistogramOf::Event(event) => {
                draw(
                    &format!("{event} per call"),
                    &row.event_histogram,
                    number::count as fn(_) -> _,
                )?;
            }
            _ => draw("time per call", &row.time_histogram, number::time)?,
        }
        draw("wait before running", &row.latency, number::time)?;
    }
    if lines.len() > MAX_DRAWN {
        writeln!(
            out,
            "\n {} more rows are not drawn; JSON has them all.",
            lines.len() - MAX_DRAWN
        )?;
    }
    Ok(())
}

pub fn title(report: &Report, line: &Line, divided: &Divided) -> String {
    let row = line.row();
    let splits = report.setup().by.iter().filter(|by| !by.makes_parts()).filter_map(|&by| {
        if by == Split::Function && row.callback.is_some() {
            return None;
        }
        let label = Split::labels(&[by]).next()?.of(row)?;
        Some(if by == Split::Cause { format!("from {label}") } else { label })
    });
    let area = line.area().into_iter().map(str::to_owned);
    let part = row.part().map(|part| part.to_string()).or_else(|| divided.rest(row));
    let parts = [row.id().to_string()].into_iter().chain(area).chain(splits).chain(part);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}
