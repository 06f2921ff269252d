//! Watches the kernel's log, so that a test during which the kernel complains fails.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::OnceLock;

use perf_irq_tests::{Context, Result, ensure};

const COMPLAINTS: [&str; 5] = ["BUG:", "kernel BUG", "WARNING:", "Oops", "[ cut here ]"];

static LOG: OnceLock<File> = OnceLock::new();

/// Starts at the log's end: what the kernel said while it booted is no test's doing.
pub fn watch() -> Result {
    let mut log = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg")?;
    log.seek(SeekFrom::End(0))?;
    LOG.get_or_init(|| log);
    Ok(())
}

/// Fails if the kernel has complained since the last check.
pub fn check() -> Result {
    let messages = new_messages()?;
    let is_complaint = |message: &String| COMPLAINTS.iter().any(|word| message.contains(word));
    let shown: Vec<_> = messages.into_iter().skip_while(|it| !is_complaint(it)).take(100).collect();
    ensure!(shown.is_empty(), "the kernel complained:\n{}", shown.join("\n"));
    Ok(())
}

fn new_messages() -> Result<Vec<String>> {
    let mut log = LOG.get().context("the log is not being watched")?;
    let (mut messages, mut record) = (Vec::new(), [0; 8192]);
    loop {
        // Each read gives one record: a header, a semicolon, and the message.
        match log.read(&mut record) {
            Ok(length) => {
                let record = String::from_utf8_lossy(&record[..length]);
                messages.extend(record.split_once(';').map(|(_, text)| text.trim_end().into()));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(messages),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                messages.push("WARNING: the log overflowed, and may have hidden a fault".into());
            }
            Err(error) => return Err(error.into()),
        }
    }
}
