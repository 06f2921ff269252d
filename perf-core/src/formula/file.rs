//! The parser of formula files and inline metrics.

use std::collections::HashSet;
use std::sync::Arc;

use super::error::quoted;
use super::expression::{self, Expression, MAX_NAME_PARTS};
use super::source::{Cursor, Name, Source};
use super::{Error, event_text, program};

/// One `name { … }` of a formula file.
#[derive(Debug)]
pub(super) struct Set {
    pub source: Arc<Source>,
    pub name: Name,
    /// Each event's short name, and its event string.
    pub events: Vec<(Name, Name)>,
    pub values: Vec<(Name, Expression)>,
    pub printed: Vec<Name>,
}

pub(super) fn parse_sets(source: Source) -> Result<Vec<Set>, Error> {
    let source = Arc::new(source);
    let mut cursor = source.cursor(0);
    let mut sets = Vec::new();
    while sets.is_empty() || !cursor.peek()?.is_empty() {
        sets.push(parse_set(&source, &mut cursor)?);
    }
    Ok(sets)
}

fn parse_set(source: &Arc<Source>, cursor: &mut Cursor) -> Result<Set, Error> {
    let name = cursor.name("the name of a set, as in `cpi { ... }`")?;
    cursor.expect("{")?;
    let (mut events, mut starts, mut printed) = (Vec::new(), Vec::new(), Vec::new());
    let mut defined = HashSet::new();
    while !closes(cursor)? {
        if cursor.eat_keyword("events")? {
            cursor.expect("{")?;
            while !closes(cursor)? {
                let name = define(cursor, &mut defined, "a name for an event, or `}`")?;
                events.push((name, event(cursor)?));
            }
        } else if cursor.eat_keyword("print")? {
            printed.push(cursor.name("the name of a value")?);
            while cursor.eat(",")? {
                printed.push(cursor.name("the name of a value")?);
            }
        } else {
            let name = define(cursor, &mut defined, "a name, `events`, `print` or `}`")?;
            starts.push((name, cursor.offset));
            // What `a-b` means is known only at the set's end. This pass finds where each value ends.
            expression::parse(cursor, &|_| false)?;
        }
    }
    if printed.is_empty() {
        let message = format_args!("set {} shows nothing; add `print NAME`", quoted(&name.text));
        return Err(source.error(name.offset, message));
    }
    let is_defined = |name: &str| defined.contains(name);
    let values = starts
        .into_iter()
        .map(|(name, start)| Ok((name, expression::parse(&mut source.cursor(start), &is_defined)?)))
        .collect::<Result<_, Error>>()?;
    Ok(Set { source: Arc::clone(source), name, events, values, printed })
}

fn closes(cursor: &mut Cursor) -> Result<bool, Error> {
    while cursor.eat(";")? {}
    cursor.eat("}")
}

/// Reads `name =`, for a name that is not yet taken.
pub(super) fn define(
    cursor: &mut Cursor,
    defined: &mut HashSet<String>,
    what: &str,
) -> Result<Name, Error> {
    let name = cursor.name(what)?;
    cursor.expect("=")?;
    let text = name.text.as_str();
    let problem = if program::variable(text).is_some() || ["if", "else", "print"].contains(&text) {
        "is built in; choose another name".to_owned()
    } else if text.split('-').count() > MAX_NAME_PARTS {
        format!("has more than {MAX_NAME_PARTS} parts; use fewer hyphens")
    } else if !defined.insert(name.text.clone()) {
        "is defined twice".to_owned()
    } else {
        return Ok(name);
    };
    Err(cursor.source.error(name.offset, format_args!("{} {problem}", quoted(text))))
}

/// Reads one event string. It ends at white space, except after a comma among a PMU's terms.
fn event(cursor: &mut Cursor) -> Result<Name, Error> {
    let rest = cursor.peek()?;
    let offset = cursor.offset;
    let (mut text, mut in_terms) = (String::new(), false);
    for (index, c) in rest.char_indices() {
        let continues = c.is_whitespace() && in_terms && text.ends_with(',');
        let ends = c.is_whitespace() || matches!(c, '{' | '}' | ';');
        if !continues && (ends || (!in_terms && rest[index..].starts_with("/*"))) {
            break;
        }
        in_terms ^= c == '/';
        cursor.offset += c.len_utf8();
        if !continues {
            text.push(c);
        }
    }
    text.truncate(text.trim_end_matches(',').len());
    if text.is_empty() || event_text::split(&text).len() > 1 {
        return Err(cursor.source.cursor(offset).expected("one event, such as `cycles:k`"));
    }
    Ok(Name { text, offset })
}
