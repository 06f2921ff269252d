//! A fault in an event string, shown with a caret under it.

use std::fmt;

use crate::suggest::did_you_mean;
use crate::{Error, Message, message};

/// How many characters are shown before the fault, and of it and what follows.
const CONTEXT: usize = 48;
const LONGEST_QUOTE: usize = 60;

#[derive(Debug)]
pub(super) struct Mistake<'a> {
    /// The part of the event string that is at fault.
    span: &'a str,
    message: Message,
    cause: Option<Box<Error>>,
}

impl<'a> Mistake<'a> {
    pub fn at(span: &'a str, message: impl fmt::Display) -> Self {
        Self { span, message: Message::new(message), cause: None }
    }

    /// An error of the machine, not of the user, while looking up `span`.
    pub fn caused_by(span: &'a str, error: &Error) -> Self {
        Self { cause: Some(Box::new(error.clone())), ..Self::at(span, error) }
    }

    /// Adds the names near to the faulty text or, if none is, `otherwise`.
    pub fn suggesting<S: AsRef<str>>(
        mut self,
        known: impl IntoIterator<Item = S>,
        otherwise: impl fmt::Display,
    ) -> Self {
        let hint =
            did_you_mean(self.span, known).map_or_else(|| Message::new(otherwise), Message::from);
        self.message = message!("{}; {hint}", self.message);
        self
    }

    /// `text` is the whole event string, of which the span is a slice.
    pub fn shown_in(self, text: &str) -> Error {
        let error = |message: &Message| match self.cause {
            Some(cause) => Error::new(cause.kind(), message).with_source(*cause),
            None => Error::usage(message),
        };
        let start = self.span.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        let Some((before, rest)) = text.split_at_checked(start) else {
            return error(&self.message);
        };
        let before = match before.char_indices().rev().nth(CONTEXT) {
            Some((cut, _)) => format!("...{}", printable(&before[cut..])),
            None => printable(before),
        };
        let indent = " ".repeat(before.len());
        let carets = "^".repeat(printable(clipped(self.span, CONTEXT)).len().max(1));
        let shown = clipped(rest, CONTEXT);
        let (after, more) = (printable(shown), if shown.len() < rest.len() { "..." } else { "" });
        error(&message!("{}\n  {before}{after}{more}\n  {indent}{carets}", self.message))
    }
}

/// Text from outside, in quotes, safe and short enough for a message.
pub(super) fn quoted(text: &str) -> String {
    let shown = clipped(text, LONGEST_QUOTE);
    format!("'{}{}'", printable(shown), if shown.len() < text.len() { "..." } else { "" })
}

fn clipped(text: &str, characters: usize) -> &str {
    text.char_indices().nth(characters).map_or(text, |(end, _)| &text[..end])
}

/// ASCII only, so that a byte is a column and a look-alike dash shows for what it is.
fn printable(text: &str) -> String {
    let escape = |c: char| match c {
        ' '..='~' => c.to_string(),
        '\t' | '\n' | '\r' => " ".to_owned(),
        _ => c.escape_unicode().to_string(),
    };
    text.chars().map(escape).collect()
}
