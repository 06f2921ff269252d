//! Cuts an event string into its parts, without looking any name up. Every part is a slice of the
//! string, which is how a mistake finds its place.
//!
//! ```text
//! list  = item ("," item)*
//! item  = event | [word] "{" event ("," event)* "}" [":" modifiers]
//! event = head ["/" [term ("," term)*] "/" [modifiers]] [":" modifiers]
//! head  = word [":" word] | "mem:" address ["/" length] [":" access]
//! term  = word ["=" value]
//! ```

use super::mistake::{Mistake, quoted};
use super::modifiers::are_modifiers;

type Parsed<'a, T> = Result<T, Mistake<'a>>;

/// A group, or an event by itself.
#[derive(Debug)]
pub(super) struct Item<'a> {
    pub events: Vec<Written<'a>>,
    pub braced: bool,
    pub modifiers: &'a str,
}

/// An event as it was written.
#[derive(Debug)]
pub(super) struct Written<'a> {
    pub text: &'a str,
    pub head: Head<'a>,
    /// `None` without slashes.
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: &'a str,
}

#[derive(Debug)]
pub(super) enum Head<'a> {
    /// An event or a PMU.
    Name(&'a str),
    /// A tracepoint, or `type:config`.
    Pair(&'a str, &'a str),
    Breakpoint {
        address: &'a str,
        length: Option<&'a str>,
        access: Option<&'a str>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Term<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
}

pub(super) fn items(text: &str) -> Parsed<'_, Vec<Item<'_>>> {
    let mut cursor = Cursor { rest: text };
    let items = cursor.separated(Cursor::item)?;
    if cursor.rest.trim_start().is_empty() {
        return Ok(items);
    }
    Err(cursor.expected("a comma"))
}

/// The terms of an alias, as sysfs has them.
pub(super) fn terms(text: &str) -> Parsed<'_, Vec<Term<'_>>> {
    Cursor { rest: text }.separated(Cursor::term)
}

/// Decimal, or hexadecimal after `0x`. As in perf, a leading 0 does not mean octal.
pub(super) fn number(text: &str) -> Parsed<'_, u64> {
    let (digits, radix) = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, 10),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        let message = format!("{} is no number; write one like 168 or 0xa8", quoted(text));
        return Err(Mistake::at(text, message));
    }
    u64::from_str_radix(digits, radix).map_err(|_| Mistake::at(text, "this is more than 64 bits"))
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    fn separated<T>(&mut self, one: fn(&mut Self) -> Parsed<'a, T>) -> Parsed<'a, Vec<T>> {
        let mut all = vec![one(self)?];
        while self.eat(',') {
            all.push(one(self)?);
        }
        Ok(all)
    }

    fn item(&mut self) -> Parsed<'a, Item<'a>> {
        if !self.eat_group_opening() {
            return Ok(Item { events: vec![self.event()?], braced: false, modifiers: "" });
        }
        let events = self.separated(Self::event)?;
        if !self.eat('}') {
            return Err(self.expected("a comma or the group's closing }"));
        }
        let modifiers = if self.eat(':') { self.word() } else { "" };
        Ok(Item { events, braced: true, modifiers })
    }

    /// A group may have a name, which nothing uses.
    fn eat_group_opening(&mut self) -> bool {
        self.attempt(|cursor| {
            cursor.word();
            cursor.eat('{').then_some(())
        })
        .is_some()
    }

    fn event(&mut self) -> Parsed<'a, Written<'a>> {
        let start = self.rest.trim_start();
        if self.eat_group_opening() {
            let span = &start[..start.len() - self.rest.len()];
            return Err(Mistake::at(span, "groups do not nest; close the outer one first"));
        }
        let head = self.head()?;
        let terms = if self.eat('/') { Some(self.terms_to_slash()?) } else { None };
        let modifiers = match (&terms, &head) {
            (None, _) | (_, Head::Pair(..)) if self.eat(':') => self.word(),
            (Some(_), _) if self.rest.starts_with(':') => {
                let message = "modifiers follow the slash directly; drop the colon";
                return Err(Mistake::at(&self.rest[..1], message));
            }
            (Some(_), _) => self.word(),
            (None, _) => "",
        };
        let text = start[..start.len() - self.rest.len()].trim_end();
        Ok(Written { text, head, terms, modifiers })
    }

    fn head(&mut self) -> Parsed<'a, Head<'a>> {
        let first = self.required_word("an event")?;
        if first == "mem" && self.eat(':') {
            let address = self.required_word("an address, as in mem:0x1000/8:w")?;
            let is_length = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
            let length = self.word_after('/', is_length);
            let access = self.word_after(':', |word| !are_modifiers(word));
            return Ok(Head::Breakpoint { address, length, access });
        }
        Ok(match self.word_after(':', |word| !are_modifiers(word)) {
            Some(second) => Head::Pair(first, second),
            None => Head::Name(first),
        })
    }

    fn terms_to_slash(&mut self) -> Parsed<'a, Vec<Term<'a>>> {
        if self.eat('/') {
            return Ok(Vec::new());
        }
        let terms = self.separated(Self::term)?;
        if self.eat('/') {
            return Ok(terms);
        }
        Err(self.expected("a comma or the closing /"))
    }

    fn term(&mut self) -> Parsed<'a, Term<'a>> {
        let name = self.required_word("a term, such as event=0x3c")?;
        if !self.eat('=') {
            return Ok(Term { name, value: None });
        }
        let value = if self.eat('\'') {
            let value = self.take_while(|c| c != '\'' && !c.is_control());
            self.eat('\'').then_some(value).ok_or_else(|| self.expected("the closing '"))?
        } else {
            self.rest = self.rest.trim_start();
            self.take_while(|c| is_word(c) || ":$@+".contains(c))
        };
        if value.is_empty() {
            return Err(self.expected(&format!("a value for {}", quoted(name))));
        }
        Ok(Term { name, value: Some(value) })
    }

    /// Moves on only if `parse` succeeds.
    fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        parse(&mut ahead).inspect(|_| *self = ahead)
    }

    fn word_after(&mut self, mark: char, fits: impl Fn(&str) -> bool) -> Option<&'a str> {
        self.attempt(|cursor| cursor.eat(mark).then(|| cursor.word()).filter(|word| fits(word)))
    }

    fn required_word(&mut self, what: &str) -> Parsed<'a, &'a str> {
        Some(self.word()).filter(|word| !word.is_empty()).ok_or_else(|| self.expected(what))
    }

    fn word(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        self.take_while(is_word)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> Mistake<'a> {
        let rest = self.rest.trim_start();
        match rest.chars().next() {
            Some(found) => {
                let span = &rest[..found.len_utf8()];
                Mistake::at(span, format_args!("expected {what}, found {}", quoted(span)))
            }
            None => Mistake::at(&self.rest[self.rest.len()..], format_args!("expected {what}")),
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.*?[]!".contains(c)
}
