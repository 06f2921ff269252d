//! Finds the handlers' names in the free text that ends a line of /proc/interrupts.

use std::collections::HashSet;

use super::InterruptRow;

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
    let (chip, mut rest) = text.split_at(chip_length(text, aligned));
    if FLOWS.iter().any(|flow| chip.ends_with(flow)) {
        return (chip, names(rest));
    }
    let mut has_hwirq = chip.split(' ').skip(1).any(is_hwirq);
    let mut has_trigger = false;
    loop {
        let (word, after) = first_word(rest);
        // Where the columns are intact, a number that runs into a word starts a name.
        let starts_name = text.contains("  ")
            && !after.starts_with("  ")
            && !matches!(first_word(after).0, "" | "oob")
            && !is_trigger_or_flow(first_word(after).0);
        let flow = word.trim_start_matches(|c: char| c.is_ascii_digit());
        if is_flow(flow.strip_prefix("oob").unwrap_or(flow)) && (flow == word || !has_hwirq) {
            rest = after;
            break;
        } else if is_hwirq(word) && !has_hwirq && !starts_name {
            has_hwirq = true;
        } else if matches!(word, "Level" | "Edge") && !has_trigger {
            (has_hwirq, has_trigger) = (true, true);
        } else if word != "oob" || after.is_empty() {
            // Xenomai marks a line that is handled out of band. Alone at the end, it is a name.
            break;
        }
        rest = after;
    }
    (&text[..text.len() - rest.len()], names(rest))
}

fn names(text: &str) -> Vec<String> {
    text.trim_start().split(", ").filter(|name| !name.is_empty()).map(String::from).collect()
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()))
}

/// A chip's name may have several words, as `SiFive PLIC` and `Hyper-V PCIe MSI` do.
fn chip_length(text: &str, aligned: bool) -> usize {
    const MOST_WORDS: usize = 4;
    let (first, mut rest) = first_word(text);
    if first.ends_with(',') {
        return 0;
    }
    if FLOWS.iter().any(|flow| first.ends_with(flow)) {
        return first.len();
    }
    let field = text.find("  ").filter(|_| aligned);
    let mut is_capitalised = true;
    for _ in 0..MOST_WORDS {
        let (word, after) = first_word(rest);
        let is_number = word.parse::<u64>().is_ok();
        let surely_ends = is_flow(word)
            || (is_hwirq(word) && (!is_number || is_trigger_or_flow(first_word(after).0)));
        if surely_ends || (field.is_none() && is_number && is_capitalised && !after.is_empty()) {
            return text.len() - rest.len();
        }
        if word.ends_with(',') || is_trigger_or_flow(word) {
            break;
        }
        is_capitalised &= word.starts_with(char::is_uppercase);
        rest = after;
    }
    let second = first_word(&text[first.len()..]);
    match field {
        Some(end) => end,
        None if matches!(second.0, "PCI" | "MSI" | "GIC" | "PLIC" | "INTC") => {
            text.len() - second.1.len()
        }
        None if aligned && !is_known_chip(first) => text.len(),
        None => first.len(),
    }
}

/// How old x86 kernels end a chip's name.
const FLOWS: [&str; 3] = ["-edge", "-level", "-fasteoi"];

pub(super) fn is_known_chip(word: &str) -> bool {
    const MARKS: [&str; 11] =
        ["PIC", "GIC", "MSI", "INTC", "XICS", "XIVE", "ARMCTRL", "PLIC", "MIPS", "AIC", "xen-"];
    matches!(word, "-" | "None" | "dummy") || MARKS.iter().chain(&FLOWS).any(|it| word.contains(it))
}

/// Some boards' kernels print no chip, so what was taken for one in the `unsplit` rows may be the
/// handlers. It is, if it is like no chip and the line fires, or if no row has a chip.
pub(super) fn name_chipless(rows: &mut [InterruptRow], unsplit: &[usize]) {
    let with_names =
        rows.iter().filter(|row| !row.actions.is_empty() && !row.description.is_empty());
    let chips: HashSet<String> =
        with_names.map(|row| first_word(&row.description).0.into()).collect();
    let is_chip = |row: &InterruptRow| {
        let (first, rest) = first_word(&row.description);
        let mut columns = rest.split_whitespace();
        is_known_chip(first)
            || chips.contains(first)
            || columns.any(|it| is_hwirq(it) || is_trigger_or_flow(it))
    };
    let has_chips = !chips.is_empty() || unsplit.iter().any(|at| is_chip(&rows[*at]));
    for row in unsplit {
        let row = &mut rows[*row];
        if !is_chip(row) && (row.total() > 0 || !has_chips) {
            row.actions = names(&std::mem::take(&mut row.description));
        }
    }
}

/// `27` or `2-edge`, but not an I2C device such as `1-0048`.
fn is_hwirq(word: &str) -> bool {
    let flow = word.trim_start_matches(|c: char| c.is_ascii_digit());
    flow.len() < word.len() && (flow.is_empty() || is_flow(flow))
}

pub(super) fn is_trigger_or_flow(word: &str) -> bool {
    matches!(word, "Level" | "Edge")
        || is_flow(word)
        || word.strip_prefix("oob").is_some_and(is_flow)
}

fn is_flow(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
}
