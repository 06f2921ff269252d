//! Downloads and builds that all checkouts share, in `${XDG_CACHE_HOME:-~/.cache}/perf-irq`.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The cache directory, which exists once this returns.
pub fn dir() -> Result<PathBuf> {
    let xdg = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = xdg.or_else(|| Some(env::home_dir()?.join(".cache")));
    let dir = base.context("there is nowhere to cache: set HOME or XDG_CACHE_HOME")?;
    let dir = dir.join("perf-irq");
    fs::create_dir_all(&dir).with_context(|| format!("can't create {}", dir.display()))?;
    Ok(dir)
}

/// Waits for sole use of `name`, which lasts until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let locks = dir()?.join("locks");
    fs::create_dir_all(&locks)?;
    let file = File::create(locks.join(name))?;
    if file.try_lock().is_err() {
        eprintln!("waiting for another process to finish with {name}");
        file.lock()?;
    }
    Ok(file)
}

/// The cached directory `name`. If there is none, `fill` makes it at a path that doesn't exist
/// yet and is renamed afterwards, so an entry is never seen half made.
///
/// An entry never changes: put all that it depends on in its name.
pub fn entry(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = dir()?.join(name);
    if !entry.exists() {
        let _lock = lock(name)?;
        if !entry.exists() {
            let partial = dir()?.join(format!("{name}.partial"));
            if partial.exists() {
                fs::remove_dir_all(&partial)?;
            }
            fill(&partial)?;
            fs::rename(&partial, &entry)?;
        }
    }
    Ok(entry)
}

/// A short name for some content, to tell cache entries apart (FNV-1a).
pub fn digest(content: impl AsRef<[u8]>) -> String {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", content.as_ref().iter().fold(0xcbf2_9ce4_8422_2325, mix))
}
