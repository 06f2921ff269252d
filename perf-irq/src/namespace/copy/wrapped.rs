//! Joins the lines that a terminal or a mailer has wrapped.

use super::line::{self, Line};

/// Joins the lines of `copy` if they are wrapped at one width, and the breaks are clear. Whatever
/// stays wrapped is refused later.
pub(super) fn join(copy: Vec<(usize, String)>) -> Vec<(usize, String)> {
    let lines: Vec<String> = copy.iter().map(|(_, raw)| line::plain(raw)).collect();
    let kinds: Vec<Line> = lines.iter().map(|text| line::classify(text, false)).collect();
    let is_table = |kind: &Line| matches!(kind, Line::Row { .. } | Line::Header { .. });
    let (Some(first), Some(last)) =
        (kinds.iter().position(is_table), kinds.iter().rposition(is_table))
    else {
        return copy;
    };
    let length = |at: usize| lines[at].chars().count();
    let Some(width) = (first..=last).map(length).max().filter(|width| *width >= NARROWEST) else {
        return copy;
    };
    // A terminal fills each line that it breaks, so a full line goes on unless a row starts there.
    let goes_on = |at: usize| match kinds.get(at + 1) {
        None | Some(Line::Row { .. }) => false,
        Some(_) => length(at) == width && !lines[at + 1].is_empty(),
    };
    let mut end = last;
    while goes_on(end) && !matches!(kinds[end + 1], Line::Decoration) {
        end += 1;
    }
    let is_tail = |at: usize| match kinds[at] {
        Line::Text => true,
        Line::Header { .. } => matches!(kinds[at - 1], Line::Header { .. }),
        _ => false,
    };
    let tails: Vec<usize> = (first + 1..=end).filter(|at| is_tail(*at)).collect();
    // Equal rows that a mailer wrapped may all be as long. But it breaks at spaces, and drops them.
    let has_space_at_break =
        |at: &usize| lines[at - 1].ends_with(' ') || lines[*at].starts_with(' ');
    let is_terminals =
        tails.iter().all(|at| goes_on(at - 1)) && tails.iter().any(has_space_at_break);
    if !is_terminals {
        return copy;
    }
    let mut joined: Vec<(usize, String)> = Vec::new();
    for (at, (number, _)) in copy.iter().enumerate() {
        match joined.last_mut().filter(|_| (first + 1..=end).contains(&at) && goes_on(at - 1)) {
            Some((_, above)) => above.push_str(&lines[at]),
            None => joined.push((*number, lines[at].clone())),
        }
    }
    joined
}

/// No screen or mailer breaks or cuts lines shorter than this.
pub(super) const NARROWEST: usize = 50;
