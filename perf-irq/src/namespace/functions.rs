//! The kernel's functions, as /proc/kallsyms names them.

use std::path::Path;

use perf_core::internal::symbols::KallsymsLine;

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
        let line = KallsymsLine::parse(line).filter(KallsymsLine::is_function)?;
        Some(Self { module: line.module.map(Into::into), name: line.name.into() })
    }
}
