//! Source file names, from DWARF.

use std::path::{Path, PathBuf};

use blazesym::helper::ElfResolver;
use blazesym::symbolize::{FindSymOpts, Symbolize};
use rustc_hash::FxHashMap;

/// Opens each binary's debug information when it is first asked about.
#[derive(Default)]
pub struct SourceFiles(FxHashMap<PathBuf, Option<ElfResolver>>);

impl SourceFiles {
    /// The file of the function that starts at this virtual address of `binary`.
    pub fn of(&mut self, binary: &Path, address: u64) -> Option<PathBuf> {
        let resolver =
            self.0.entry(binary.into()).or_insert_with(|| ElfResolver::open(binary).ok());
        // Only with inlined calls resolved is the place that of the outermost function.
        let found = resolver.as_ref()?.find_sym(address, &FindSymOpts::CodeInfoAndInlined);
        Some(found.ok()?.ok()?.code_info?.to_path().into_owned())
    }
}
