//! The BPF objects of our own processes. Others on the machine come and go, so these are followed
//! by id, which the kernel does not soon use again.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::{fs, io};

use perf_irq_tests::{Context, Result, wait_until};

use crate::processes;

/// Each is the bpf(2) command that lists its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Program = 11,
    Map = 12,
    Link = 31,
}

#[derive(Debug, Default)]
pub struct Objects(BTreeSet<(Kind, u32)>);

impl Objects {
    /// What the members of a process group hold now.
    pub fn of_group(group: u32) -> Self {
        let mut objects = Self::default();
        processes::in_group(group).into_iter().for_each(|pid| objects.add_those_of(pid));
        objects
    }

    pub fn add_those_of(&mut self, pid: u32) {
        for file in fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten() {
            let text = fs::read_to_string(file.path()).unwrap_or_default();
            self.0.extend(text.lines().filter_map(|line| {
                let (kind, id) = line.split_once("_id:")?;
                let kinds = [("prog", Kind::Program), ("map", Kind::Map), ("link", Kind::Link)];
                Some((kinds.iter().find(|(name, _)| *name == kind)?.1, id.trim().parse().ok()?))
            }));
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// How many programs are attached.
    pub fn links(&self) -> usize {
        self.0.iter().filter(|(kind, _)| *kind == Kind::Link).count()
    }

    /// How many of them the kernel still has.
    pub fn left(&self) -> Result<usize> {
        self.0.iter().map(|&(kind, id)| exists(kind, id).map(usize::from)).sum()
    }

    /// The kernel frees them a grace period or two after their last descriptor is closed.
    pub fn wait_until_gone(&self) -> Result {
        wait_until("the kernel to be clean", || Ok(self.left()? == 0))
            .with_context(|| format!("some of {:?} stayed in the kernel", self.0))
    }
}

/// Asks for the next id, since opening the object would keep it alive.
fn exists(kind: Kind, id: u32) -> Result<bool> {
    let mut start_next_flags = [id - 1, 0, 0];
    let size = size_of_val(&start_next_flags);
    // SAFETY: these commands read and write only the three words, whose size they are told.
    let result = unsafe { libc::syscall(libc::SYS_bpf, kind as i32, &mut start_next_flags, size) };
    match io::Error::last_os_error() {
        _ if result == 0 => Ok(start_next_flags[1] == id),
        error if error.kind() == io::ErrorKind::NotFound => Ok(false),
        error => Err(error.into()),
    }
}
