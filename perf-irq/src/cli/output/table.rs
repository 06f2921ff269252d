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
    pub(super) aligns: Vec<Align>,
    /// The heading, then the rows. An empty one is a rule.
    pub(super) lines: Vec<Vec<String>>,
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
        /// Names are not cut below this, even if the line gets too long: they could not be told apart.
        const NARROWEST: usize = 18;
        let mut widths = vec![0; self.aligns.len()];
        for cells in &self.lines {
            for (widest, cell) in widths.iter_mut().zip(cells) {
                *widest = width(cell).max(*widest);
            }
        }
        for _ in columns..span(&widths) {
            let elastic =
                widths.iter_mut().zip(&self.aligns).filter(|(_, a)| **a == Align::Elastic);
            match elastic.map(|(width, _)| width).max() {
                Some(widest) if *widest > NARROWEST => *widest -= 1,
                _ => break,
            }
        }
        widths
    }
}

fn span(widths: &[usize]) -> usize {
    1 + widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1)
}
