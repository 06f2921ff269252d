use std::fmt;

use crate::{Message, message};

/// A mistake in a formula, or a formula file that can't be read.
///
/// It displays as `file:line:column: message`, followed by the line with a caret under the place.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    text: Message,
    /// The line and the column.
    place: Option<(usize, usize)>,
}

/// How many characters of the line are shown on each side of the caret.
const EXCERPT: usize = 60;

impl Error {
    /// The line of the mistake, from 1.
    pub fn line(&self) -> Option<usize> {
        self.place.map(|(line, _)| line)
    }

    /// The column of the mistake, in characters from 1.
    pub fn column(&self) -> Option<usize> {
        self.place.map(|(_, column)| column)
    }

    pub(super) fn new(message: impl fmt::Display) -> Self {
        let text = Message::new(message).map_text(|text| {
            text.split('\n').map(|line| printable(line.chars())).collect::<Vec<_>>().join("\n")
        });
        Self { text, place: None }
    }

    pub(super) fn at(
        origin: &Message,
        text: &str,
        offset: usize,
        message: impl fmt::Display,
    ) -> Self {
        let (head, tail) = text.split_at(offset);
        let before = head.rsplit('\n').next().unwrap_or_default();
        let length = before.chars().count();
        let (line, column) = (head.matches('\n').count() + 1, length + 1);
        let before = printable(before.chars().skip(length.saturating_sub(EXCERPT)));
        let after = printable(tail.chars().take_while(|&c| c != '\n').take(EXCERPT));
        let indent = " ".repeat(before.chars().count());
        let origin = origin.clone().map_text(|text| printable(text.chars()));
        let message = Self::new(message);
        let text = message!("{origin}:{line}:{column}: {message}\n  {before}{after}\n  {indent}^");
        Self { text, place: Some((line, column)) }
    }
}

impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        Self::usage(&error).with_source(error)
    }
}

/// One column for each character, and nothing that a terminal would act on.
fn printable(text: impl Iterator<Item = char>) -> String {
    text.map(|c| match c {
        '\t' => ' ',
        c if c.is_control() => '\u{fffd}',
        c => c,
    })
    .collect()
}

/// `name` in backticks, cut short if it would flood the screen.
pub(super) fn quoted(name: &str) -> String {
    match name.char_indices().nth(2 * EXCERPT) {
        Some((end, _)) => format!("`{}...`", &name[..end]),
        None => format!("`{name}`"),
    }
}

/// A clause that offers the known name nearest to `name`, or nothing.
pub(super) fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = crate::suggest::near_matches(name, known).into_iter().next();
    nearest.map_or_else(String::new, |other| format!("; did you mean `{other}`?"))
}
