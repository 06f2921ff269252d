//! The kernel's functions, as /proc/kallsyms names them.

use std::path::Path;

use super::interrupts::read;

/// A function that [`Builder::inside`](crate::Builder::inside) or
/// [`Builder::workqueue`](crate::Builder::workqueue) can name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct KernelFunction {
    /// The module that holds it. It comes from outside: escape it for display.
    pub module: Option<String>,
    /// Its name, which comes from outside too.
    pub name: String,
}

impl KernelFunction {
    /// Lists those in `root`/proc/kallsyms, if it can be read. Their names are there even when
    /// their addresses are hidden. A function that was inlined everywhere is not.
    pub fn all(root: &Path) -> Option<Vec<Self>> {
        Some(read(&root.join("proc/kallsyms"))?.lines().filter_map(Self::parse).collect())
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace().skip(1);
        let (kind, name) = (words.next()?, words.next()?);
        // Padding, Arm's mapping symbols and a function's cold blocks are never called.
        let is_label =
            name.starts_with("__pfx_") || name.starts_with('$') || name.contains(".cold");
        let module = words.next().map(|module| module.trim_matches(['[', ']']).into());
        (matches!(kind, "t" | "T" | "w" | "W") && !is_label)
            .then(|| Self { module, name: name.into() })
    }
}
