//! The names of kernel functions, from /proc/kallsyms.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Symbol {
    pub name: String,
    pub module: Option<String>,
}

impl Symbol {
    pub fn unknown() -> Self {
        Self { name: "[unknown]".into(), module: None }
    }
}

/// The names of the addresses that rows have had.
#[derive(Default)]
pub(super) struct Symbols(HashMap<u64, Symbol>);

impl Symbols {
    pub fn get(&self, address: u64) -> Option<&Symbol> {
        self.0.get(&address)
    }

    /// Reads /proc/kallsyms, which is slow, only if some of the addresses are new.
    pub fn learn(&mut self, mut addresses: HashSet<u64>) {
        addresses.retain(|address| !self.0.contains_key(address));
        if addresses.is_empty() {
            return;
        }
        for (address, symbol) in lines().filter_map(|line| function(&line)) {
            if addresses.remove(&address) {
                self.0.insert(address, symbol);
            }
            if addresses.is_empty() {
                return;
            }
        }
        self.0.extend(addresses.into_iter().map(|address| (address, Symbol::unknown())));
    }
}

/// Every function with its address, which is 0 if we may not know it.
pub(super) fn functions() -> Vec<(u64, Symbol)> {
    lines().filter_map(|line| function(&line)).collect()
}

fn lines() -> impl Iterator<Item = String> {
    let file = File::open("/proc/kallsyms").into_iter();
    file.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok))
}

/// `None` for data, and for the labels that compilers put before, inside and beside functions.
pub(super) fn function(line: &str) -> Option<(u64, Symbol)> {
    let mut fields = line.split_ascii_whitespace();
    let (address, kind, name) = (fields.next()?, fields.next()?, fields.next()?);
    let is_label = name.starts_with(['$', '.'])
        || name.starts_with("__pfx_")
        || name.starts_with("__cfi_")
        || name.contains(".cold");
    if is_label || !matches!(kind, "t" | "T" | "w" | "W") {
        return None;
    }
    let module = fields.next().map(|module| module.trim_matches(['[', ']']).into());
    Some((u64::from_str_radix(address, 16).ok()?, Symbol { name: name.into(), module }))
}
