//! A formula's text, and a cursor that reads it.

use std::fmt;
use std::path::Path;

use super::{Error, MAX_BYTES};
use crate::text::read_text;
use crate::{Message, message};

/// Text with the name that errors give it.
#[derive(Debug)]
pub(super) struct Source {
    pub origin: Message,
    pub text: String,
}

impl Source {
    pub fn new(origin: impl fmt::Display, text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::new(message!("{origin} is over the limit of 1 MiB; split it up")));
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { origin: Message::new(origin), text })
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        let origin = path.display().to_string();
        let text = read_text(path, MAX_BYTES as u64 + 1)
            .map_err(|error| Error::new(format!("can't read formula file {origin}: {error}")))?;
        Self::new(&origin, &text)
    }

    pub fn error(&self, offset: usize, message: impl fmt::Display) -> Error {
        Error::at(&self.origin, &self.text, offset, message)
    }

    pub fn cursor(&self, offset: usize) -> Cursor<'_> {
        Cursor { source: self, offset }
    }
}

pub(super) fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.')
}

/// A name and where it was written.
#[derive(Clone, Debug)]
pub(super) struct Name {
    pub text: String,
    pub offset: usize,
}

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    pub source: &'a Source,
    pub offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn rest(&self) -> &'a str {
        &self.source.text[self.offset..]
    }

    /// Moves past white space and comments, and returns what follows them.
    pub fn peek(&mut self) -> Result<&'a str, Error> {
        loop {
            let rest =
                self.rest().trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            self.offset = self.source.text.len() - rest.len();
            let Some(comment) = rest.strip_prefix("/*") else { return Ok(rest) };
            let end = comment.find("*/").ok_or_else(|| self.error("this comment has no `*/`"))?;
            self.offset += end + "/**/".len();
        }
    }

    pub fn eat(&mut self, token: &str) -> Result<bool, Error> {
        let found = self.peek()?.starts_with(token);
        self.offset += if found { token.len() } else { 0 };
        Ok(found)
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> Result<bool, Error> {
        // A value may be called `if-rate`, but `else-1` is a keyword and a number.
        let after = self.peek()?.strip_prefix(keyword);
        let continues = |after: &str| {
            after.starts_with(is_word_char) || (keyword != "else" && after.starts_with('-'))
        };
        Ok(after.is_some_and(|after| !continues(after)) && self.eat(keyword)?)
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Error> {
        if self.eat(token)? {
            return Ok(());
        }
        Err(self.expected(format_args!("`{token}`")))
    }

    /// Reads the name of a set or a value, which may hold hyphens.
    pub fn name(&mut self, what: &str) -> Result<Name, Error> {
        let rest = self.peek()?;
        let length = rest.find(|c| !is_word_char(c) && c != '-').unwrap_or(rest.len());
        let text = rest[..length].trim_end_matches('-');
        let is_number = text.split('-').next().is_some_and(|first| {
            first.starts_with(|c: char| c.is_ascii_digit()) && first.parse::<f64>().is_ok()
        });
        if text.is_empty() || text.starts_with(['-', '.']) || text.contains("--") || is_number {
            return Err(self.expected(what));
        }
        let name = Name { text: text.to_owned(), offset: self.offset };
        self.offset += text.len();
        Ok(name)
    }

    pub fn error(&self, message: impl fmt::Display) -> Error {
        self.source.error(self.offset, message)
    }

    pub fn expected(&self, what: impl fmt::Display) -> Error {
        let rest = self.rest();
        let word = &rest[..rest.find(|c| !is_word_char(c)).unwrap_or(rest.len())];
        let found = match rest.chars().next() {
            None => "the end of the text".to_owned(),
            Some(_) if !word.is_empty() => super::error::quoted(word),
            Some(c) if c == '#' || rest.starts_with("//") => {
                format!("`{c}` (comments are written /* like this */)")
            }
            Some(c) if c.is_ascii_graphic() => format!("`{c}`"),
            Some(c) => format!("the character U+{:04X}", u32::from(c)),
        };
        self.error(format_args!("expected {what}, found {found}"))
    }
}
