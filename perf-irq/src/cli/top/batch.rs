//! `top` as plain text, for logs and pipes.

use std::io::{self, Write};

use super::cells;
use super::columns::Column;
use super::lines::Sheet;
use crate::output::{Align, Table, escape, number};

pub fn write(out: &mut impl Write, sheet: &Sheet, width: usize) -> io::Result<()> {
    let [first, second] = sheet.summary();
    writeln!(out, "{}: {first}\n{second}", number::time(sheet.board.total_ns))?;
    for notice in sheet.board.notices() {
        writeln!(out, "{}", escape::terminal(&notice.replace('\n', " ")))?;
    }
    let columns = Column::all(sheet.board);
    let mut table = Table::new(columns.iter().map(|&column| {
        let align = match column {
            Column::Name => Align::Elastic,
            _ if column.is_text() => Align::Left,
            _ => Align::Right,
        };
        (column.heading(sheet.board), align)
    }));
    for line in sheet.lines.iter().filter(|line| line.usage.row.is_some()) {
        table.row(columns.iter().map(|column| cells::text(*column, line, sheet)));
    }
    table.write(out, width)?;
    writeln!(out)?;
    out.flush()
}
