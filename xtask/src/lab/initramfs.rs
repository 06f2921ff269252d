//! Writes an initramfs: a cpio archive in the "newc" format.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const DIRECTORY: u32 = 0o040_755;
const EXECUTABLE: u32 = 0o100_755;

#[derive(Clone)]
pub struct Initramfs {
    archive: Vec<u8>,
    names: BTreeSet<String>,
}

impl Initramfs {
    pub fn new() -> Self {
        Self { archive: Vec::new(), names: BTreeSet::new() }
    }

    /// Adds a file and the directories above it. `name` has no leading slash.
    pub fn add(&mut self, name: &str, content: impl AsRef<[u8]>) {
        for (end, _) in name.match_indices('/') {
            self.entry(&name[..end], DIRECTORY, &[]);
        }
        self.entry(name, EXECUTABLE, content.as_ref());
    }

    pub fn copy(&mut self, name: &str, from: &Path) -> Result<()> {
        self.add(name, fs::read(from).with_context(|| format!("can't read {}", from.display()))?);
        Ok(())
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.entry("TRAILER!!!", 0, &[]);
        self.archive
    }

    fn entry(&mut self, name: &str, mode: u32, content: &[u8]) {
        if !self.names.insert(name.into()) {
            return;
        }
        let (inode, links) = (self.names.len(), 1);
        let fields =
            [inode, mode as usize, 0, 0, links, 0, content.len(), 0, 0, 0, 0, name.len() + 1, 0];
        let header = fields.map(|field| format!("{field:08x}")).concat();
        for part in [format!("070701{header}{name}\0").as_bytes(), content] {
            self.archive.extend(part);
            self.archive.resize(self.archive.len().next_multiple_of(4), 0);
        }
    }
}
