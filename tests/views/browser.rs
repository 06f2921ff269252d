//! One Chromium for all tests of pages. use_page.py drives it, and ends when this process does.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::bail;
use perf_irq_tests::{Context, Result, checkout, need, scratch_dir};

static DRIVER: Mutex<Option<Child>> = Mutex::new(None);

/// Opens the page anew for each check: a function of use_page.py, and its arguments.
pub fn check(page: &str, checks: &[&[&str]]) -> Result {
    let mut driver = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    if driver.is_none() {
        need::python_module("playwright")?;
        let mut python = Command::new("python3");
        python.arg(checkout().join("tests/views/use_page.py")).arg(need::tool("chromium")?);
        *driver = Some(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    }
    let Some(Child { stdin: Some(requests), stdout: Some(answers), .. }) = &mut *driver else {
        bail!("the browser's driver has no pipes")
    };
    let (dir, mut answers) = (scratch_dir()?, BufReader::new(answers).lines());
    let path = dir.path().join("page.html");
    std::fs::write(&path, page)?;
    let path = path.to_string_lossy();
    for &check in checks {
        writeln!(requests, "{}", serde_json::to_string(&[&[&*path], check].concat())?)?;
        let answer = answers.next().context("the browser's driver ended")??;
        if let Some(fault) = serde_json::from_str::<Option<String>>(&answer)? {
            bail!("{fault}");
        }
    }
    Ok(())
}
