//! Finds the handlers' names in the free text that ends a line of /proc/interrupts.

/// Splits `text` into the controller's description and the actions. `sysfs` is the line's
/// `actions` file, which has the names alone.
pub(super) fn split(text: &str, sysfs: Option<&str>, aligned: bool) -> (String, Vec<String>) {
    /// sysfs cuts its list at a page.
    const CUT_AT: usize = 4094;
    let (description, actions) = match sysfs.filter(|names| names.len() < CUT_AT) {
        Some("") => (guess(text, aligned).0, Vec::new()),
        Some(names) => align(text, names).unwrap_or_else(|| {
            (guess(text, aligned).0, names.split(',').map(String::from).collect())
        }),
        None => guess(text, aligned),
    };
    (description.split_whitespace().collect::<Vec<_>>().join(" "), actions)
}

/// Neither file escapes a comma in a name, but /proc joins names with `, ` and sysfs with `,`.
/// Reading both from the end tells the two kinds of comma apart.
fn align<'a>(mut text: &'a str, sysfs: &str) -> Option<(&'a str, Vec<String>)> {
    let mut names = Vec::new();
    let mut name_end = sysfs.len();
    for (at, character) in sysfs.char_indices().rev() {
        text = match text.strip_suffix(", ").filter(|_| character == ',') {
            Some(before) => {
                names.push(sysfs[at + 1..name_end].to_owned());
                name_end = at;
                before
            }
            None => text.strip_suffix(character)?,
        };
    }
    names.push(sysfs[..name_end].to_owned());
    names.reverse();
    Some((text, names))
}

/// Without sysfs: the chip comes first, then perhaps the hardware number, the trigger and the
/// flow handler. The kernel puts at least two spaces before the actions; a capture that is not
/// `aligned` has lost them.
fn guess(text: &str, aligned: bool) -> (&str, Vec<String>) {
    let text = text.trim();
    let field_length = |rest: &str| {
        let end = if aligned { rest.find("  ") } else { rest.find(char::is_whitespace) };
        end.unwrap_or(rest.len())
    };
    let chip = &text[..field_length(text)];
    let mut has_hwirq = chip.split(' ').skip(1).any(is_hwirq);
    let mut rest = text[chip.len()..].trim_start();
    while !rest.is_empty() {
        let field = &rest[..field_length(rest)];
        let mut words = field.split(' ').peekable();
        let hwirq = words.next_if(|word| !has_hwirq && is_hwirq(word));
        // Xenomai marks a line that is handled out of band. Alone at the end, it is a name.
        let is_column = |word| is_trigger_or_flow(word) || (word == "oob" && field != rest);
        if !words.all(is_column) {
            break;
        }
        has_hwirq |= hwirq.is_some();
        rest = rest[field.len()..].trim_start();
    }
    let actions = rest.split(", ").filter(|name| !name.is_empty()).map(String::from).collect();
    (&text[..text.len() - rest.len()], actions)
}

/// `27` or `2-edge`, but not an I2C device such as `1-0048`.
fn is_hwirq(word: &str) -> bool {
    let flow = word.trim_start_matches(|c: char| c.is_ascii_digit());
    flow.len() < word.len() && (flow.is_empty() || is_flow(flow))
}

fn is_trigger_or_flow(word: &str) -> bool {
    matches!(word, "Level" | "Edge")
        || is_flow(word)
        || word.strip_prefix("oob").is_some_and(is_flow)
}

fn is_flow(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
}
