//! The kernel's lists of symbols and of modules.

use super::{Binding, Symbol, SymbolTable};

/// The tag of notes that hold the kernel symbols that a recording needs, one a line.
pub const KERNEL_SYMBOLS_NOTE: u32 = 100;

/// One line of /proc/kallsyms.
#[derive(Clone, Copy, Debug)]
pub struct KallsymsLine<'a> {
    /// It is 0 if the reader may not see addresses.
    pub address: u64,
    pub name: &'a str,
    pub module: Option<&'a str>,
    /// `None` for a symbol that is not code.
    binding: Option<Binding>,
}

impl<'a> KallsymsLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let address = u64::from_str_radix(words.next()?, 16).ok()?;
        let binding = match words.next()? {
            "T" => Some(Binding::Global),
            "t" => Some(Binding::Local),
            "W" | "w" => Some(Binding::Weak),
            _ => None,
        };
        let name = words.next()?;
        let module = words.next().map(|module| module.trim_matches(['[', ']']));
        Some(Self { address, name, module, binding })
    }

    /// Whether this is a function's entry, and not data, a label, padding or a cold block.
    pub fn is_function(&self) -> bool {
        let is_label = ["$", ".", "__pfx_", "__cfi_"].iter().any(|it| self.name.starts_with(it));
        self.binding.is_some() && !is_label && !self.name.contains(".cold")
    }
}

/// Parses /proc/kallsyms. The table is empty if the addresses are hidden.
pub fn parse_kallsyms(text: &str) -> SymbolTable {
    /// A gap this wide is the end of a section and not one function.
    const LONGEST_FUNCTION: u64 = 1 << 20;
    let mut table = SymbolTable::default();
    for line in text.lines().filter_map(KallsymsLine::parse) {
        // Arm's mapping symbols and local labels lie inside functions.
        if line.address == 0 || line.name.starts_with('$') || line.name.starts_with(".L") {
            continue;
        }
        // Data gets no name: it only marks the end of the function before it.
        let (name, binding) = line.binding.map_or(("", Binding::Local), |it| (line.name, it));
        let (start, module) = (line.address, line.module.unwrap_or_default());
        table.push(Symbol { start, end: start, name, binding, module });
    }
    table.sort(|symbol| !symbol.name.is_empty());
    table.extend_unsized(|start, next| match next - start {
        ..LONGEST_FUNCTION => next,
        _ => start.saturating_add(4096),
    });
    table.drop_markers();
    table
}

/// The address of `name`, which need not be a function or the first name of its address.
pub fn address_in_kallsyms(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().filter_map(KallsymsLine::parse);
    Some(lines.find(|line| line.name == name && line.module.is_none())?.address)
}

impl<'a> Symbol<'a> {
    /// Its line in a note with the tag [`KERNEL_SYMBOLS_NOTE`].
    pub fn note_line(&self) -> String {
        let Self { start, end, name, binding, module } = self;
        format!("{start:x} {:x} {} {name} {module}\n", end - start, *binding as u8)
    }

    pub(super) fn from_note_line(line: &'a str) -> Option<Self> {
        let mut words = line.split(' ');
        let mut number = || u64::from_str_radix(words.next()?, 16).ok();
        let (start, len, binding) = (number()?, number()?, number()?);
        let binding = *[Binding::Weak, Binding::Local, Binding::Global].get(binding as usize)?;
        let (name, module) = (words.next()?, words.next()?);
        Some(Self { start, end: start.checked_add(len)?, name, binding, module })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedModule {
    pub name: String,
    pub start: u64,
    pub len: u64,
}

/// The running kernel's modules in order of address, as far as we may see their addresses.
pub fn loaded_modules() -> Vec<LoadedModule> {
    let parse = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let start = u64::from_str_radix(words.get(5)?.strip_prefix("0x")?, 16).ok()?;
        Some(LoadedModule { name: words[0].to_owned(), start, len: words[1].parse().ok()? })
    };
    let text = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    let mut modules: Vec<_> = text.lines().filter_map(parse).filter(|m| m.start != 0).collect();
    modules.sort_by_key(|module| module.start);
    modules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_ends_at_the_next_symbol_of_any_kind() {
        let table = parse_kallsyms(
            "c0001000 T _text\nc0001000 T first\nc0001100 D data\n\
             f0000000 t probe\t[e1000]\nf0000010 t $x\t[e1000]\n",
        );
        let at = |address| table.find(address).map(|symbol| (symbol.name, symbol.module));
        assert_eq!(at(0xc000_10ff), Some(("first", "")));
        assert_eq!(at(0xc000_1100), None);
        assert_eq!(at(0xf000_0020), Some(("probe", "e1000")));
        assert_eq!(at(0xf100_0000), None);
        for symbol in table.iter() {
            let line = symbol.note_line();
            assert_eq!(Symbol::from_note_line(line.trim_end_matches('\n')), Some(symbol));
        }
    }

    #[test]
    fn hidden_addresses_give_no_symbols() {
        assert!(parse_kallsyms("0000000000000000 T _text\n0000000000000000 t a\n").is_empty());
    }
}
