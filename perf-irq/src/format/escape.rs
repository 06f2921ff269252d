//! Keeps text from outside (handlers, processes, symbols) from acting on whatever displays it.

use std::borrow::Cow;
use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Control characters, line separators, and the marks that reorder text.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace(text: &str, unsafe_character: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&unsafe_character) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !unsafe_character(c) => safe.push(c),
            '\n' | '\r' | '\t' => safe.extend(c.escape_default()),
            _ if c.is_ascii() => safe.push_str(&format!("\\x{:02x}", c as u8)),
            _ => safe.extend(c.escape_unicode()),
        }
    }
    safe.into()
}

/// One word for a shell, whatever a driver or a user has put in it.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,=@".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", terminal(text).replace('\'', r"'\''")).into()
}

/// One line for a terminal: an escape code becomes `\x1b`, a newline `\n`.
pub fn terminal(text: &str) -> Cow<'_, str> {
    replace(text, is_active)
}

/// As [`terminal`], for a message of several lines.
pub fn lines(text: &str) -> Cow<'_, str> {
    replace(text, |c| is_active(c) && !matches!(c, '\n' | '\t'))
}

/// A text cell that a spreadsheet won't run as a formula. The CSV writer adds the quotes.
pub fn csv(text: &str) -> Cow<'_, str> {
    let text = terminal(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text
    }
}

/// As [`csv()`], for perf's `-x` output, which has no quoting: the separator itself is escaped.
pub fn field(text: &str, separator: &str) -> String {
    replace(&csv(text), |c| separator.starts_with(c) || c == '"').into_owned()
}

/// The columns that `text` takes on a terminal.
pub fn width(text: &str) -> usize {
    text.width()
}

/// As [`terminal`], in at most `columns`. The middle goes, since queues differ at the end.
/// A number stays or goes whole, since a part of it would read as another.
pub fn fit(text: &str, columns: usize) -> String {
    let text = terminal(text);
    if width(&text) <= columns {
        return text.into_owned();
    }
    let Some(room) = columns.checked_sub(1) else { return String::new() };
    let mut tail = take_columns(text.chars().rev(), room / 2);
    let mut head = take_columns(text.chars(), room - room / 2);
    drop_cut_number(&mut tail, text.chars().rev());
    drop_cut_number(&mut head, text.chars());
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

fn drop_cut_number(kept: &mut Vec<char>, mut whole: impl Iterator<Item = char>) {
    if whole.nth(kept.len()).is_some_and(|next| next.is_ascii_digit()) {
        while kept.pop_if(|last| last.is_ascii_digit()).is_some() {}
    }
}

fn take_columns(characters: impl Iterator<Item = char>, columns: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    characters.take_while(fits).collect()
}

/// Writes `value` as one line of JSON. Characters that JSON allows bare but a terminal would act
/// on are written as `\u` escapes, which any parser reads back unchanged.
pub fn json_line(out: &mut (impl Write + ?Sized), value: &impl serde::Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    let mut rest = json.as_str();
    while let Some((at, c)) = rest.char_indices().find(|&(_, c)| is_active(c)) {
        write!(out, "{}\\u{:04x}", &rest[..at], c as u32)?;
        rest = &rest[at + c.len_utf8()..];
    }
    writeln!(out, "{rest}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "=a\x1b[2J\n\u{9b}\u{202e}\",é";

    #[test]
    fn outside_text_stays_text() {
        assert_eq!(terminal(HOSTILE), r#"=a\x1b[2J\n\u{9b}\u{202e}",é"#);
        assert_eq!(csv(" =1+1"), "' =1+1");
        assert_eq!(field("a,\"b", ","), r"a\x2c\x22b");
    }

    #[test]
    fn json_is_inert_and_exact() {
        let mut line = Vec::new();
        json_line(&mut line, &HOSTILE).unwrap();
        assert!(!str::from_utf8(&line).unwrap().trim_end().contains(is_active));
        assert_eq!(serde_json::from_slice::<String>(&line).unwrap(), HOSTILE);
    }

    #[test]
    fn long_names_keep_both_ends() {
        assert_eq!(fit("mlx5_comp12@pci:0000:3b:00.1", 12), "mlx5_c…:00.1");
        assert_eq!(fit("割り込みハンドラ", 7), "割…ラ");
        assert_eq!(fit("eth0 netns:4026532235", 16), "eth0 net…");
        assert_eq!(fit("ab", 0), "");
    }
}
