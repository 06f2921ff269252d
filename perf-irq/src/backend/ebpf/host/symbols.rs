//! The names of kernel functions, from /proc/kallsyms.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};

use perf_core::internal::Arch;
use perf_core::internal::symbols::KallsymsLine;

use crate::{Error, ErrorKind, Warning, WarningKind};

const KALLSYMS: &str = "/proc/kallsyms";
const MODULES: &str = "/proc/modules";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Symbol {
    pub name: String,
    pub module: Option<String>,
}

impl Symbol {
    pub fn unknown() -> Self {
        Self { name: "[unknown]".into(), module: None }
    }
}

/// A cache of the function names at the addresses that rows refer to.
#[derive(Default)]
pub(crate) struct Symbols {
    known: HashMap<u64, Symbol>,
    /// The last reading of /proc/kallsyms, which is slow, and the modules that were loaded then.
    table: Option<(SymbolTable, Vec<String>)>,
    kallsyms: Option<File>,
    modules: Option<File>,
}

impl Symbols {
    pub fn get(&self, address: u64) -> Option<&Symbol> {
        self.known.get(&address)
    }

    /// The kernel shows addresses by the rights of whoever opened the file. So these descriptors
    /// still show them after the rights are given up, even for modules that are loaded later.
    /// <https://elixir.bootlin.com/linux/v6.12/A/ident/kallsyms_open>
    pub fn keep_readable(&mut self) {
        for (kept, path) in [(&mut self.kallsyms, KALLSYMS), (&mut self.modules, MODULES)] {
            *kept = kept.take().or_else(|| File::open(path).ok());
        }
    }

    pub fn learn(&mut self, mut addresses: HashSet<u64>) {
        // An address in a module may belong to another module by now.
        let is_settled = |it: &Symbol| it.module.is_none() && *it != Symbol::unknown();
        addresses.retain(|address| !self.known.get(address).is_some_and(is_settled));
        if addresses.is_empty() {
            return;
        }
        let modules = lines(MODULES, self.modules.as_ref()).map(|line| placement(&line)).collect();
        self.table.take_if(|(_, before)| *before != modules);
        let read = || (SymbolTable::read(self.kallsyms.as_ref()), modules);
        let (table, _) = self.table.get_or_insert_with(read);
        self.known.extend(addresses.into_iter().map(|address| (address, table.get(address))));
    }

    /// A warning, if names were looked up and /proc/kallsyms gave no addresses.
    pub fn warning(&self) -> Option<Warning> {
        let (table, _) = self.table.as_ref()?;
        table.starts.last().is_none_or(|(address, _)| *address == 0).then(|| {
            let message = "/proc/kallsyms hides addresses, so kernel functions have no names; \
                           run as root or with CAP_SYSLOG, and with kernel.kptr_restrict below 2";
            Warning::new(WarningKind::NoSymbols, message)
        })
    }
}

/// Every function, packed, since there are over 100,000.
struct SymbolTable {
    /// Each address, in order, with where its line is in `names`.
    starts: Vec<(u64, u32)>,
    names: String,
}

impl SymbolTable {
    fn read(kept: Option<&File>) -> Self {
        let (mut starts, mut names) = (Vec::new(), String::new());
        for (address, symbol) in functions(kept) {
            starts.push((without_thumb_bit(address), names.len() as u32));
            names.extend([&symbol.name, " ", symbol.module.as_deref().unwrap_or_default(), "\n"]);
        }
        starts.sort_unstable();
        Self { starts, names }
    }

    fn get(&self, address: u64) -> Symbol {
        let address = without_thumb_bit(address);
        let first = self.starts.get(self.starts.partition_point(|(start, _)| *start < address));
        let found = first.filter(|(start, _)| *start == address);
        let line =
            found.and_then(|(_, at)| self.names[*at as usize..].lines().next()?.split_once(' '));
        line.map_or_else(Symbol::unknown, |(name, module)| Symbol {
            name: name.into(),
            module: (!module.is_empty()).then(|| module.into()),
        })
    }
}

/// A pointer to a Thumb function is odd, and so is its address in kallsyms, but only in a module.
fn without_thumb_bit(address: u64) -> u64 {
    if Arch::of_kernel() == Arch::Arm { address & !1 } else { address }
}

/// Every function with its address, which is 0 if we may not know it.
pub(crate) fn functions(kept: Option<&File>) -> impl Iterator<Item = (u64, Symbol)> + use<> {
    lines(KALLSYMS, kept).filter_map(|line| function(&line))
}

/// A work item is known by its function's address alone, so a name could never match one.
pub(crate) fn require_addresses() -> Result<(), Error> {
    if functions(None).next().is_some_and(|(address, _)| address != 0) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Permission,
        "/proc/kallsyms hides addresses, so work items can't be selected by name; run as root or \
         with CAP_SYSLOG, and with kernel.kptr_restrict below 2",
    ))
}

fn lines(path: &str, kept: Option<&File>) -> impl Iterator<Item = String> + use<> {
    let rewound = |mut file: &File| file.rewind().and_then(|()| file.try_clone());
    let file = kept.map_or_else(|| File::open(path), rewound).into_iter();
    file.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok))
}

/// A module's name, size and address, without the count of its users, which changes often.
fn placement(line: &str) -> String {
    let words: Vec<_> = line.split(' ').collect();
    [0, 1, 5].map(|at| words.get(at).copied().unwrap_or_default()).join(" ")
}

pub(crate) fn function(line: &str) -> Option<(u64, Symbol)> {
    let line = KallsymsLine::parse(line).filter(KallsymsLine::is_function)?;
    Some((line.address, Symbol { name: line.name.into(), module: line.module.map(Into::into) }))
}

/// The kernel's functions, as `name` or `name [module]`. There are none if the addresses are hidden.
pub(crate) fn kernel_functions() -> impl Iterator<Item = (u64, String)> {
    let known = functions(None).filter(|(address, _)| *address != 0);
    known.map(|(address, symbol)| match symbol.module {
        Some(module) => (address, format!("{} [{module}]", symbol.name)),
        None => (address, symbol.name),
    })
}
