use std::collections::HashSet;
use std::io::{self, Write};

use super::escape::{self, width};

const GAP: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
    /// Left-aligned, and cut where the table would otherwise be too wide.
    Elastic,
}

/// Columns as wide as their contents. Every cell is escaped, so outside text can go straight in.
pub struct Table {
    pub aligns: Vec<Align>,
    /// The heading, then the rows. An empty one is a rule.
    pub lines: Vec<Vec<String>>,
}

impl Table {
    pub fn new<S: AsRef<str>>(columns: impl IntoIterator<Item = (S, Align)>) -> Self {
        let (headings, aligns): (Vec<S>, _) = columns.into_iter().unzip();
        let mut table = Self { aligns, lines: Vec::new() };
        table.row(headings);
        table
    }

    pub fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) {
        let cells = cells.into_iter().take(self.aligns.len());
        self.lines.push(cells.map(|cell| escape::terminal(cell.as_ref()).into_owned()).collect());
    }

    pub fn rule(&mut self) {
        self.lines.push(Vec::new());
    }

    /// Writes the table indented by one space, within `columns` if the elastic cells allow it.
    pub fn write(&self, out: &mut (impl Write + ?Sized), columns: usize) -> io::Result<()> {
        let widths = self.widths(columns);
        for cells in &self.lines {
            let mut line = String::new();
            if cells.is_empty() {
                line = "-".repeat(span(&widths) - 1);
            }
            for ((cell, &room), &align) in cells.iter().zip(&widths).zip(&self.aligns) {
                let cell = escape::fit(cell, room);
                let padding = " ".repeat(room.saturating_sub(width(&cell)));
                line.extend(if align == Align::Right { [padding, cell] } else { [cell, padding] });
                line.push_str(&" ".repeat(GAP));
            }
            writeln!(out, " {}", line.trim_end())?;
        }
        Ok(())
    }

    fn widths(&self, columns: usize) -> Vec<usize> {
        let mut widths = vec![0; self.aligns.len()];
        for cells in &self.lines {
            for (widest, cell) in widths.iter_mut().zip(cells) {
                *widest = width(cell).max(*widest);
            }
        }
        if span(&widths) <= columns {
            return widths;
        }
        let narrowest: Vec<usize> =
            (0..widths.len()).map(|at| self.narrowest(at, widths[at])).collect();
        for _ in columns..span(&widths) {
            let can_shrink =
                widths.iter_mut().zip(&narrowest).filter(|(width, least)| **width > **least);
            let Some(widest) = can_shrink.map(|(width, _)| width).max() else { break };
            *widest -= 1;
        }
        widths
    }

    /// The least width at which no two names of a column look alike, even if the line gets too long.
    fn narrowest(&self, column: usize, whole: usize) -> usize {
        /// Less than this of a name does not say what it is.
        const READABLE: usize = 18;
        if self.aligns[column] != Align::Elastic {
            return whole;
        }
        let names: HashSet<&String> =
            self.lines.iter().filter_map(|cells| cells.get(column)).collect();
        let tells_apart = |room: &usize| {
            let mut shown = HashSet::new();
            names.iter().all(|name| shown.insert(escape::fit(name, *room)))
        };
        (READABLE..whole).find(tells_apart).unwrap_or(whole)
    }
}

fn span(widths: &[usize]) -> usize {
    1 + widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_never_look_alike() {
        let names = (8..13).map(|queue| format!("mlx5_comp{queue}@pci:0000:3b:00.0"));
        let mut table = Table::new([("name", Align::Elastic)]);
        names.for_each(|name| table.row([name]));
        let mut text = Vec::new();
        table.write(&mut text, 10).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert!(text.contains('…'), "{text}");
        assert!((8..13).all(|queue| text.contains(&format!("comp{queue}"))), "{text}");
    }
}
