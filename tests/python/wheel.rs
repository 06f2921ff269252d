//! Builds the wheel once, and installs it in a virtual environment outside the checkout.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use perf_irq_tests::{Cmd, Context, Result, checkout, need};
use tempfile::TempDir;

static INSTALLED: Mutex<Option<TempDir>> = Mutex::new(None);

/// The environment's interpreter.
pub fn python() -> Result<Cmd> {
    let mut installed = INSTALLED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let directory = match installed.take() {
        Some(directory) => directory,
        None => install()?,
    };
    Ok(Cmd::new(interpreter(installed.insert(directory).path())))
}

pub fn remove() {
    if let Ok(mut installed) = INSTALLED.lock() {
        installed.take();
    }
}

fn interpreter(directory: &Path) -> PathBuf {
    directory.join("venv/bin/python")
}

fn install() -> Result<TempDir> {
    need::python_module("maturin")?;
    let (python, directory) = (need::tool("python3")?, tempfile::tempdir()?);
    let wheels = directory.path().join("wheels");
    // A debug build in the checkout's own target directory reuses what is compiled already.
    let build = Cmd::new(&python).words("-m maturin build --strip --auditwheel skip --out");
    let build = build.arg(&wheels).dir(checkout().join("perf-py"));
    build.timeout(Duration::from_secs(800)).run()?.ok()?;
    let wheel = wheels.read_dir()?.next().context("maturin made no wheel")??.path();
    assert!(wheel.to_string_lossy().contains("-abi3-"), "{wheel:?}");

    let create = Cmd::new(&python).words("-m venv --without-pip");
    create.arg(directory.path().join("venv")).run()?.ok()?;
    let pip = Cmd::new(&python).words("-m pip --python").arg(interpreter(directory.path()));
    pip.words("install --no-index").arg(wheel).run()?.ok()?;
    Ok(directory)
}
