//! Turning sampled addresses into functions, as the processes and the kernel were at the time.

mod binary;
mod build_id;
mod elf;
mod kallsyms;
mod kernel;
mod machine;
mod maps;
mod plt;
mod source;
mod table;
mod tasks;

use std::path::PathBuf;

pub use build_id::{hex, kernel_build_id, module_build_id};
pub use elf::{Elf, file_build_id};
pub use kallsyms::{
    KERNEL_SYMBOLS_NOTE, KallsymsLine, LoadedModule, address_in_kallsyms, loaded_modules,
    parse_kallsyms,
};
pub use machine::{Dso, DsoId, Function, FunctionId, Location, Machine, carry_user_symbols};
pub use maps::{AddressSpace, Map};
pub use source::SourceFiles;
pub use table::{Binding, Symbol, SymbolTable, demangle};
pub use tasks::Tasks;

/// The name of the kernel's own image among the binaries.
pub const KERNEL: &str = "[kernel.kallsyms]";

/// Where to look for symbols, besides the usual places.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SearchPaths {
    /// The recorded kernel's image.
    pub vmlinux: Option<PathBuf>,
    /// A copy of the recorded machine's /proc/kallsyms.
    pub kallsyms: Option<PathBuf>,
    /// A copy of the recorded machine's root directory.
    pub symfs: Option<PathBuf>,
}
