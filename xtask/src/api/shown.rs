//! Finds the Rust names that the manual and the examples show to users.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;

use crate::shell::{checkout, files_under};

/// Pages for people who work on perf-irq. They promise nothing.
const INTERNAL_PAGES: [&str; 2] = ["architecture.md", "testing.md"];

#[derive(Default)]
pub struct Shown {
    words: BTreeSet<String>,
    /// Each `owner::name`, also out of `owner::{name, other}`.
    pairs: BTreeSet<String>,
}

impl Shown {
    pub fn read() -> Result<Self> {
        let mut shown = Self::default();
        for library in super::LIBRARIES {
            for example in files_under(&checkout().join(library).join("examples"))? {
                shown.add_code(&fs::read_to_string(example)?);
            }
        }
        for page in files_under(&checkout().join("docs"))? {
            let name = page.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".md") && !INTERNAL_PAGES.contains(&&*name) {
                shown.add_page(&fs::read_to_string(&page)?, name == "library.md");
            }
        }
        Ok(shown)
    }

    /// Outside the library's own page, inline code is Rust only on a line that has a path.
    fn add_page(&mut self, page: &str, is_about_rust: bool) {
        for (index, part) in page.split("```").enumerate() {
            if index % 2 == 1 {
                self.add_code(part.strip_prefix("rust").unwrap_or_default());
                continue;
            }
            for line in part.lines().filter(|line| is_about_rust || line.contains("::")) {
                for code in line.split('`').skip(1).step_by(2) {
                    if !code.starts_with('-') {
                        self.add_code(code);
                    }
                }
            }
        }
    }

    fn add_code(&mut self, code: &str) {
        self.words.extend(words(code).map(String::from));
        for (at, _) in code.match_indices("::") {
            let (owner, rest) = (words(&code[..at]).last().unwrap_or_default(), &code[at + 2..]);
            let names: Vec<_> = match rest.strip_prefix('{') {
                Some(group) => words(group.split('}').next().unwrap_or_default()).collect(),
                None => words(rest).take(1).collect(),
            };
            self.pairs.extend(names.iter().map(|name| format!("{owner}::{name}")));
        }
    }

    /// Those of the public paths that are shown.
    pub fn among<'a>(&self, public: &'a BTreeSet<String>) -> BTreeSet<&'a str> {
        public.iter().map(String::as_str).filter(|path| self.shows(path, public)).collect()
    }

    fn shows(&self, path: &str, public: &BTreeSet<String>) -> bool {
        let Some((owner, name)) = path.rsplit_once("::") else { return true };
        let owner_name = owner.rsplit("::").next().unwrap_or(owner);
        if owner_name.starts_with(char::is_uppercase) {
            let is_of_a_trait = ["default", "drop", "source"].contains(&name);
            return !is_of_a_trait && self.words.contains(name) && self.shows(owner, public);
        }
        // Of several items with one name, a bare word means the one at the top of perf-irq.
        let namesakes = public.iter().filter(|other| other.ends_with(&format!("::{name}")));
        let is_plain = owner == "perf_irq" || namesakes.count() == 1;
        self.pairs.contains(&format!("{owner_name}::{name}"))
            || is_plain && self.words.contains(name)
    }
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The path of the item on one line of a library's list. An `impl` has none.
pub fn path_of(line: &str) -> Option<String> {
    let item = line.trim_start_matches("#[non_exhaustive] ").strip_prefix("pub ")?;
    let mut path = String::new();
    let mut generics = 0;
    for c in item[item.find("perf_")?..].chars() {
        match c {
            '<' => generics += 1,
            '>' if generics > 0 => generics -= 1,
            _ if generics > 0 => {}
            _ if c.is_alphanumeric() || c == '_' || c == ':' => path.push(c),
            _ => break,
        }
    }
    Some(path.trim_end_matches(':').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_shown_by_its_path_or_beside_its_type() {
        let list = "pub mod perf_irq::noise\n#[non_exhaustive] pub struct perf_irq::Row\n\
            pub perf_irq::Row::calls: u64\npub perf_irq::Row::irq: u32\nimpl perf_irq::Row\n\
            pub struct perf_irq::noise::SourceRow\npub struct perf_irq::noise::Noise<T>\n\
            pub fn perf_irq::noise::Noise<T>::start<A: Into<u8>>(self, A) -> perf_irq::Row";
        let public = list.lines().filter_map(path_of).collect();
        let mut shown = Shown::default();
        shown.add_page("`Row`, `--irq`\n```rust\nuse noise::{Noise}; start().calls\n```", true);
        shown.add_page("The JSON key `irq`", false);
        let paths = ["Row", "Row::calls", "noise", "noise::Noise", "noise::Noise::start"];
        assert_eq!(Vec::from_iter(shown.among(&public)), paths.map(|it| format!("perf_irq::{it}")));
    }
}
