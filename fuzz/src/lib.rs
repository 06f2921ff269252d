//! What the fuzz targets share.

use std::path::PathBuf;
use std::{env, fs, process};

/// A directory of this process's own, under `$TMPDIR`, for the parsers that read files.
pub fn root() -> PathBuf {
    env::temp_dir().join(format!("perf-irq-fuzz-{}", process::id()))
}

/// Writes the file `name` under [`root`].
pub fn file(name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = root().join(name);
    if fs::write(&path, &bytes).is_err() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
    }
    path
}

/// Makes two inputs of one, at the first form feed. Without one, each is the whole.
pub fn halves(data: &[u8]) -> (&[u8], &[u8]) {
    match data.iter().position(|&byte| byte == b'\x0c') {
        Some(at) => (&data[..at], &data[at + 1..]),
        None => (data, data),
    }
}
