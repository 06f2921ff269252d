//! The files of stored runs.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub const DEFAULT_PATH: &str = "perf.data";

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
