//! The kernel's structs, as its BTF describes them or as far as a survey has found them.

use super::btf::{Btf, PATH};
use crate::Setting::Btf as BtfFile;
use crate::backend::ebpf::survey::Members;
use crate::{Error, message};

pub(crate) enum Types<'a> {
    Btf(Btf<'a>),
    Surveyed(Members),
}

pub(crate) fn damaged(what: &str) -> Error {
    Error::machine(format!(
        "the kernel's BTF lacks {what}; boot a kernel with whole BTF, or update perf-irq"
    ))
}

fn not_found(what: &str) -> Error {
    Error::machine(message!(
        "the kernel has no BTF at {PATH}, and {what} could not be found without it; name a file that has it with {BtfFile}, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, and in a container mount /sys"
    ))
}

impl Types<'_> {
    pub fn btf(&self) -> Result<&Btf<'_>, Error> {
        match self {
            Self::Btf(btf) => Ok(btf),
            Self::Surveyed(_) => Err(not_found("a type")),
        }
    }

    pub fn pointer_size(&self) -> u64 {
        match self {
            Self::Btf(btf) => btf.size("list_head").map_or(8, |size| size / 2),
            Self::Surveyed(members) => members.pointer_size,
        }
    }

    /// Each member is looked up under the first of its names that this kernel has.
    pub fn members_of(&self, name: &str) -> impl Fn(&[&str]) -> Result<u64, Error> {
        let id = self.btf().ok().and_then(|btf| btf.find(name));
        move |paths| {
            let what = || format!("{name}.{}", paths[0]);
            let mut paths = paths.iter();
            match self {
                Self::Btf(btf) => {
                    paths.find_map(|path| btf.offset(id?, path)).ok_or_else(|| damaged(&what()))
                }
                Self::Surveyed(members) => {
                    paths.find_map(|path| members.get(name, path)).ok_or_else(|| not_found(&what()))
                }
            }
        }
    }

    /// A member that every kernel has, and that the programs do without, as 0, if the survey has not found it.
    pub fn optional(&self, name: &str, path: &str) -> Result<u64, Error> {
        match self {
            Self::Btf(_) => self.members_of(name)(&[path]),
            Self::Surveyed(members) => Ok(members.get(name, path).unwrap_or(0)),
        }
    }
}
