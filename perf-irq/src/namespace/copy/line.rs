//! Tells what one line of a copy is: a header, a row, or something that came along with them.

/// A pattern that is compiled on first use.
macro_rules! pattern {
    ($name:ident = $text:literal) => {
        static $name: std::sync::LazyLock<regex_lite::Regex> = std::sync::LazyLock::new(|| {
            regex_lite::Regex::new($text).expect("the pattern is valid")
        });
    };
}
pub(super) use pattern;

pattern!(
    MARKUP = r"(?i)</?(pre|code|br|p|b|tt) ?/?>|\[/?(code|b)\]|\{(code|noformat)\}|`|\*\*|\^M\$?$"
);
pattern!(ESCAPE = r"\\([-_*\[\]().#])");
pattern!(BARE_UNDERSCORE = r"(^|[^\\])_");
pattern!(REMARK = r"\s(<+[-=]|<<|←|#\s|//\s).*|\s\s\([^()]*\)\s*$|\s[!?*]+\s*$");
pattern!(TIME = r"(^|[^\d:])\d?\d:\d\d:\d\d($|[^.]|\.\d\d)|^\d{10}(\.\d+)?$");
pattern!(ELISION = r"(?i)^\W*(\.\.+|…|⋮|snip(ped)?|cut|truncated)\W*$|^\W*(\.\.\.|…)");
pattern!(OMISSION = r"(?i)^[. ]+$|^\W.*\b(snip|omit|skip|elid|trim|truncat|remov|delet|more\s)");
pattern!(PAGER = r"^(-+More-+|\(END\)|lines \d+-\d+|\^\^)");
pattern!(PROMPT = r"/proc/|^[$#%❯➜] |@.*[$#%>]( |$)|[$#%]$|^Every \d");

pub(super) enum Line<'a> {
    /// The CPUs of the columns.
    Header { prefix: &'a str, cpus: Vec<u32> },
    /// `rest` follows the label's colon.
    Row { prefix: &'a str, label: &'a str, rest: &'a str },
    /// A mark such as `...` for rows that were left out.
    Elision,
    /// A blank line, a rule, a prompt or a time.
    Decoration,
    /// Prose, or the end of a wrapped row.
    Text,
}

/// Takes out what terminals, browsers and forums add.
pub(super) fn plain(raw: &str) -> String {
    if raw.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"&<[{`*|#/^\\".contains(&byte)) {
        return raw.into();
    }
    let text = anstream::adapter::strip_str(raw).to_string();
    let text = text.replace("&nbsp;", " ").replace("&gt;", ">").replace("&lt;", "<");
    let mut text = MARKUP.replace_all(&text, "").into_owned();
    // Markdown escapes every underscore, and an ACPI path such as `\_SB_` does not.
    if text.contains('\\') && !BARE_UNDERSCORE.is_match(&text) {
        text = ESCAPE.replace_all(&text, "$1").into_owned();
    }
    text = text.replace(['\u{2010}', '\u{2011}', '\u{2013}', '\u{2014}', '\u{2212}'], "-");
    if text.trim_end().ends_with('|') {
        text = text.replace('|', " ");
    }
    let is_visible = |c: &char| !matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}');
    text.chars().filter(is_visible).map(|c| if c.is_whitespace() { ' ' } else { c }).collect()
}

/// `is_numbered` says that the copy's lines start with a line number or a time.
pub(super) fn classify(text: &str, is_numbered: bool) -> Line<'_> {
    if let Some(line) = row(text).or_else(|| header(text)) {
        return line;
    }
    let is_prefix = |c: char| " >:".contains(c) || (is_numbered && c.is_ascii_digit());
    let body = text.trim_start_matches(is_prefix).trim_end();
    if PAGER.is_match(body) {
        Line::Decoration
    } else if ELISION.is_match(body) || (OMISSION.is_match(body) && !PROMPT.is_match(body)) {
        Line::Elision
    } else if !body.contains(char::is_alphanumeric) || PROMPT.is_match(body) || TIME.is_match(text)
    {
        Line::Decoration
    } else {
        Line::Text
    }
}

fn header(text: &str) -> Option<Line<'_>> {
    let (prefix, columns) = text.split_at(text.find("CPU")?);
    let columns = REMARK.replace(columns, "");
    let cpus = columns.split_whitespace().map(cpu).collect::<Option<Vec<u32>>>()?;
    (is_from_a_tool(prefix) && cpus.is_sorted()).then_some(Line::Header { prefix, cpus })
}

pub(super) fn cpu(word: &str) -> Option<u32> {
    word.strip_prefix("CPU")?.parse().ok()
}

/// A row starts at the first label that a count follows. That passes over the colons of a file's
/// name, a line number or a time.
fn row(text: &str) -> Option<Line<'_>> {
    /// Only a count that fills its column touches the label.
    const FULL_COLUMN: usize = 10;
    text.match_indices(':').find_map(|(colon, _)| {
        let (head, rest) = (&text[..colon], &text[colon + 1..]);
        let prefix = head.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_/".contains(c));
        let label = &head[prefix.len()..];
        let first = rest.split_whitespace().next()?;
        // A register's value has zeros in front, and a count has none.
        let is_padded = first.len() > 1 && first.starts_with("00");
        let has_count =
            is_count(first) && !is_padded && (rest.starts_with(' ') || first.len() >= FULL_COLUMN);
        let is_row = is_label(label) && (has_count || label == "FIQ");
        is_row.then(|| {
            let has_remark = rest.contains(['<', '←', '#', '/', '(', '!', '?', '*']);
            let remark = has_remark.then(|| REMARK.find(rest)).flatten();
            // The kernel prints a missing name so.
            let remark = remark.filter(|remark| remark.as_str().trim() != "(null)");
            let rest = &rest[..remark.map_or(rest.len(), |it| it.start())];
            // A handler's name may end in anything, so there the mark needs one that opens it.
            let may_close = prefix.contains(['"', '*']) || label.parse::<u32>().is_err();
            let rest = if may_close { without_closing_mark(rest) } else { rest };
            Line::Row { prefix, label, rest }
        })
    })
}

/// A quote or a star that has no partner in the row closes one from before the label.
fn without_closing_mark(rest: &str) -> &str {
    let end = rest.trim_end().trim_end_matches(',');
    let open = |mark: char| end.strip_suffix(mark).filter(|inner| !inner.contains(mark));
    open('"').or_else(|| open('*')).unwrap_or(rest)
}

/// Whether a second row follows on the line of a first.
pub(super) fn holds_a_row(text: &str) -> bool {
    matches!(row(text), Some(Line::Row { prefix, .. }) if prefix.ends_with(' '))
}

/// Whether a word is a count. It may have thousands separators, which the caller refuses.
pub(super) fn is_count(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
        && word.chars().all(|c| c.is_ascii_digit() || ",.'".contains(c))
}

fn is_label(word: &str) -> bool {
    const PROSE: [&str; 9] = ["EDIT", "NOTE", "TODO", "FYI", "BTW", "CPU", "RAM", "NIC", "IRQ"];
    let is_name = word.len() >= 2
        && word.starts_with(|c: char| c.is_ascii_uppercase())
        && !word.contains(|c: char| c.is_ascii_lowercase());
    word.parse::<u32>().is_ok() || word == "Err" || (is_name && !PROSE.contains(&word))
}

/// Whether a mailer, `grep`, `cat -n` or a log may have put this before each line. Prose may not.
pub(super) fn is_from_a_tool(prefix: &str) -> bool {
    let prefix = prefix.trim();
    !prefix.contains(char::is_alphabetic)
        || TIME.is_match(prefix)
        || prefix.ends_with(['|', '│'])
        || (!prefix.contains(' ') && prefix.ends_with([':', '-', '>', '|', ']']))
        || prefix.trim_end_matches(|c: char| !c.is_alphabetic()).ends_with("interrupts")
        || prefix.trim_end_matches(|c: char| !c.is_alphabetic()).ends_with("softirqs")
}
