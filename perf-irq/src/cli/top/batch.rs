//! `top` as plain text, for logs and pipes.

use std::io::{self, Write};

use super::cells;
use super::columns::Column;
use super::lines::View;
use crate::output::{Align, Table, escape, number};

pub fn write(out: &mut impl Write, view: &View, width: usize) -> io::Result<()> {
    let [first, second] = view.summary();
    writeln!(out, "{}: {first}\n{second}", number::time(view.stats.total_ns))?;
    for notice in view.stats.notices() {
        writeln!(out, "{}", escape::terminal(&notice.replace('\n', " ")))?;
    }
    let columns = Column::all(view.stats);
    let mut table = Table::new(columns.iter().map(|&column| {
        let align = match column {
            Column::Name | Column::Owner | Column::Cgroup => Align::Elastic,
            _ if column.is_text() => Align::Left,
            _ => Align::Right,
        };
        (column.heading(view.stats), align)
    }));
    for line in view.lines.iter().filter(|line| line.usage.row.is_some()) {
        table.row(columns.iter().map(|column| cells::text(*column, line, view)));
    }
    table.write(out, width)?;
    writeln!(out)?;
    out.flush()
}
