//! A sorted table of functions.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binding {
    Weak,
    #[default]
    Local,
    Global,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub start: u64,
    /// Exclusive.
    pub end: u64,
    /// Still mangled.
    pub name: &'a str,
    pub binding: Binding,
    /// A kernel module's name, or empty.
    pub module: &'a str,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    start: u64,
    end: u64,
    /// Where the name starts in `text`. The module's name follows it.
    text: u32,
    name_len: u16,
    module_len: u8,
    binding: Binding,
}

#[derive(Clone, Debug, Default)]
pub struct SymbolTable {
    entries: Vec<Entry>,
    text: String,
}

impl SymbolTable {
    /// Adds a symbol; [`sort`](Self::sort) before looking any up.
    pub(super) fn push(&mut self, symbol: Symbol<'_>) {
        let name = &symbol.name[..symbol.name.floor_char_boundary(u16::MAX.into())];
        let module = &symbol.module[..symbol.module.floor_char_boundary(u8::MAX.into())];
        // Real tables are far smaller; only a damaged one, whose names overlap, gets here.
        if self.text.len() > 1 << 30 {
            return;
        }
        self.entries.push(Entry {
            start: symbol.start,
            end: symbol.end,
            text: self.text.len() as u32,
            name_len: name.len() as u16,
            module_len: module.len() as u8,
            binding: symbol.binding,
        });
        self.text.extend([name, module]);
    }

    /// Sorts by address. Of several names for one address, the last of the highest rank stays.
    pub(super) fn sort<R: Ord>(&mut self, rank: impl Fn(Symbol<'_>) -> R) {
        self.keep_one_alias(|table, aliases| {
            aliases.iter().max_by_key(|alias| rank(table.symbol(alias))).copied()
        });
    }

    /// Sorts an ELF file's symbols, and of several names for one address keeps the one that perf
    /// shows, so that the two tools' profiles can be compared.
    pub(super) fn sort_as_perf(&mut self) {
        self.keep_one_alias(|table, aliases| {
            let rank = |&(position, alias): &(usize, &Entry)| {
                // perf has stretched the last alias to the next address before it compares them.
                let has_size = alias.end > alias.start || position + 1 == aliases.len();
                let name = demangle(table.symbol(alias).name);
                let underscores = name.len() - name.trim_start_matches('_').len();
                (has_size, alias.binding, Reverse(underscores), name.len(), Reverse(position))
            };
            let (_, &best) = aliases.iter().enumerate().max_by_key(rank)?;
            let longest = aliases.iter().map(|alias| alias.end).max()?;
            Some(if best.end > best.start { best } else { Entry { end: longest, ..best } })
        });
    }

    /// `choose` gets the names of one address in the order in which they were added.
    fn keep_one_alias(&mut self, choose: impl Fn(&Self, &[Entry]) -> Option<Entry>) {
        self.entries.sort_by_key(|entry| entry.start);
        let addresses = self.entries.chunk_by(|a, b| a.start == b.start);
        let kept = addresses.filter_map(|aliases| match aliases {
            [only] => Some(*only),
            _ => choose(self, aliases),
        });
        self.entries = kept.collect();
    }

    /// Ends each symbol that has no size at the next one, or at its limit if that is sooner.
    pub(super) fn extend_unsized(&mut self, limit: impl Fn(u64, u64) -> u64) {
        let mut next = u64::MAX;
        for entry in self.entries.iter_mut().rev() {
            if entry.end <= entry.start {
                entry.end = limit(entry.start, next).min(next);
            }
            next = entry.start;
        }
    }

    /// Drops the nameless entries, which only mark where a function ends.
    pub(super) fn drop_markers(&mut self) {
        self.entries.retain(|entry| entry.name_len > 0);
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        let (name, rest) = self.text[entry.text as usize..].split_at(entry.name_len.into());
        let module = &rest[..entry.module_len.into()];
        Symbol { start: entry.start, end: entry.end, name, binding: entry.binding, module }
    }

    pub fn find(&self, address: u64) -> Option<Symbol<'_>> {
        /// How many symbols inside a function are looked past.
        const NESTED: usize = 8;
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        before.iter().rev().take(NESTED).find(|entry| address < entry.end).map(|e| self.symbol(e))
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.iter().map(|entry| self.symbol(entry))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

/// A Rust or C++ name as it is written, without hash or parameters; any other name as it is.
pub fn demangle(name: &str) -> String {
    if let Some(target) = name.strip_suffix("@plt").filter(|target| !target.ends_with("@plt")) {
        return demangle(target) + "@plt";
    }
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let cpp = cpp.and_then(|symbol| symbol.demangle_with_options(&options).ok());
    cpp.unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_are_demangled() {
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangle("_ZN5queue4pushEi"), "queue::push");
        assert_eq!(demangle("i"), "i");
    }
}
