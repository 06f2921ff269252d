use std::fmt;

/// A mistake in a formula, or a formula file that can't be read.
///
/// It displays as `file:line:column: message`, followed by the line with a caret under the place.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    place: Option<Box<Place>>,
}

#[derive(Clone, Debug)]
struct Place {
    origin: String,
    line: usize,
    column: usize,
    before: String,
    after: String,
}

/// How many characters of the line are shown on each side of the caret.
const EXCERPT: usize = 60;

impl Error {
    /// The line of the mistake, from 1.
    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.line)
    }

    /// The column of the mistake, in characters from 1.
    pub fn column(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.column)
    }

    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), place: None }
    }

    pub(super) fn at(origin: &str, text: &str, offset: usize, message: impl fmt::Display) -> Self {
        let (head, tail) = text.split_at(offset);
        let before = head.rsplit('\n').next().unwrap_or_default();
        let length = before.chars().count();
        let place = Place {
            origin: printable(origin.chars()),
            line: head.matches('\n').count() + 1,
            column: length + 1,
            before: printable(before.chars().skip(length.saturating_sub(EXCERPT))),
            after: printable(tail.chars().take_while(|&c| c != '\n').take(EXCERPT)),
        };
        Self { message: message.to_string(), place: Some(Box::new(place)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.message.lines().map(|line| printable(line.chars())).collect();
        let message = lines.join("\n");
        let Some(place) = &self.place else { return f.write_str(&message) };
        let Place { origin, line, column, before, after } = &**place;
        let indent = " ".repeat(before.chars().count());
        write!(f, "{origin}:{line}:{column}: {message}\n  {before}{after}\n  {indent}^")
    }
}

impl std::error::Error for Error {}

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
