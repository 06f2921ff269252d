//! Takes off what stands at the end of every line of a table: a pane's border and all beyond it,
//! a JSON string's quote, or the `$` of `cat -A`.

use super::line::{self, Line, pattern};

pattern!(HEADER = r#"CPU\d+(?:\s+CPU\d+)*\s*(["'$|\\*\x{2500}-\x{259f}])?"#);

/// The mark that ends the lines is the one after the header's last CPU, if most rows have it too.
pub(super) fn strip(mut copy: Vec<(usize, String)>) -> Vec<(usize, String)> {
    let header = copy.iter().find_map(|(_, raw)| header_mark(&line::plain(raw)));
    let marks = match header {
        Some(Some(mark)) => vec![mark],
        Some(None) => return copy,
        None => vec!['│', '"', '$'],
    };
    let lines: Vec<String> = copy.iter().map(|(_, raw)| line::plain(raw)).collect();
    for mark in marks {
        let ends = Vec::from_iter(lines.iter().map(|text| end_at(mark, text)));
        let marked = ends.iter().flatten().count();
        let table =
            lines.iter().zip(&ends).filter(|(text, end)| end.is_some() || is_table(text)).count();
        // An editor puts `$` on only the lines that it cuts.
        let fewest = if header.is_none() && mark == '$' { table } else { table / 2 + 1 };
        if marked < fewest {
            continue;
        }
        for (((_, raw), text), end) in copy.iter_mut().zip(&lines).zip(ends) {
            if let Some(end) = end {
                *raw = text[..end].trim_end().into();
            }
        }
        break;
    }
    copy
}

/// If this is a header, the mark after its last CPU, if there is one.
fn header_mark(text: &str) -> Option<Option<char>> {
    let start = text.find("CPU").filter(|start| line::is_from_a_tool(&text[..*start]))?;
    let found = HEADER.captures(&text[start..])?;
    let mark = found.get(1).and_then(|mark| mark.as_str().chars().next());
    let is_whole = mark.is_some() || start + found[0].len() == text.len();
    is_whole.then_some(mark)
}

/// The first `mark` that has a row or a header before it.
fn end_at(mark: char, text: &str) -> Option<usize> {
    /// Panes to the left have borders too, but a line that is all marks must not take long.
    const MOST_MARKS: usize = 8;
    text.match_indices(mark).take(MOST_MARKS).map(|(at, _)| at).find(|at| is_table(&text[..*at]))
}

fn is_table(text: &str) -> bool {
    matches!(line::classify(text, false), Line::Row { .. } | Line::Header { .. })
}
