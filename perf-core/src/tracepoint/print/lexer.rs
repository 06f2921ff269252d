//! The tokens of the C that a `print fmt:` line holds.

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Number(i128),
    Text(String),
    Name(&'a str),
    Mark(&'static str),
}

/// Longer marks come first, so that `<<` is not read as two.
const MARKS: [&str; 31] = [
    "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "(", ")", "[", "]", "{", "}", ",", "?",
    ":", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", ";",
];

pub fn tokens(mut rest: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        let Some(first) = rest.chars().next() else { return Some(tokens) };
        if first == '"' {
            let text = quoted(&mut rest, first)?;
            match tokens.last_mut() {
                Some(Token::Text(before)) => before.push_str(&text),
                _ => tokens.push(Token::Text(text)),
            }
        } else if first == '\'' {
            let character = quoted(&mut rest, first)?.chars().next()?;
            tokens.push(Token::Number(u32::from(character).into()));
        } else if is_word(first) {
            let word;
            (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
            tokens.push(if first.is_ascii_digit() {
                Token::Number(number(word)?.into())
            } else {
                Token::Name(word)
            });
        } else {
            let mark = MARKS.into_iter().find(|mark| rest.starts_with(mark))?;
            rest = &rest[mark.len()..];
            tokens.push(Token::Mark(mark));
        }
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn number(word: &str) -> Option<u64> {
    let word = word.trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', b'b' | b'B', ..] => (&word[2..], 2),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}

fn quoted(rest: &mut &str, quote: char) -> Option<String> {
    let mut characters = rest[1..].chars();
    let mut text = String::new();
    loop {
        text.push(match characters.next()? {
            '\\' => match characters.next()? {
                'n' => '\n',
                't' => '\t',
                '0' => '\0',
                other => other,
            },
            end if end == quote => break,
            other => other,
        });
    }
    *rest = characters.as_str();
    Some(text)
}
