//! Boots a guest, runs one script there, and kills a guest that hangs.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use super::drivers;
use super::guest::Guest;
use super::initramfs::Initramfs;
use super::kernel::Kernel;
use crate::arch::Arch;

/// What init prints before the script's exit status.
const EXIT_STATUS: &str = "lab: exit status ";
/// With this, a guest asks to be stopped from outside, as a busy hypervisor would do it.
const STOP_ME: &str = "lab: stop me";
const STOP: Duration = Duration::from_millis(50);

pub struct Boot<'a> {
    pub guest: &'a Guest,
    pub kernel: &'a Kernel,
    /// The test module.
    pub module: Option<&'a Path>,
    pub user_space: Initramfs,
    /// A shell script.
    pub script: String,
    /// A directory to mount as the script's working directory.
    pub share: Option<&'a Path>,
    pub timeout: Duration,
}

impl Boot<'_> {
    /// Passes each line of the console to `print`, and returns the script's exit status.
    pub fn run(self, print: impl FnMut(&str)) -> Result<i32> {
        let Self { guest, kernel, module, user_space: mut files, script, share, timeout } = self;
        let mut qemu = guest.qemu();
        files.add("lab/command", script);
        if let Some(module) = module {
            files.copy("lab/irq_lab.ko", module)?;
        }
        let mut add_drivers = |directory: &str, names| {
            kernel.drivers(names)?.iter().enumerate().try_for_each(|(order, driver)| {
                files.copy(&format!("lab/{directory}/{order:02}.ko"), driver)
            })
        };
        add_drivers("veth", drivers::VETH)?;
        if guest.user == Arch::Arm64 {
            add_drivers("nftables", drivers::NFTABLES)?;
        }
        if guest.disks {
            add_drivers("disks", drivers::DISKS)?;
        }
        if let Some(share) = share {
            add_drivers("share", drivers::SHARING)?;
            files.add("lab/share/wanted", "");
            let path = share.display().to_string().replace(',', ",,");
            let options = "security_model=none,multidevs=remap";
            qemu.arg("-fsdev").arg(format!("local,id=host,path={path},{options}"));
            qemu.args(["-device", "virtio-9p-pci,addr=4,fsdev=host,mount_tag=host"]);
        }
        let initramfs = tempfile::NamedTempFile::new()?;
        fs::write(&initramfs, files.finish())?;
        qemu.arg("-kernel").arg(kernel.image()).arg("-initrd").arg(initramfs.path());
        supervise(qemu, timeout, print)
    }
}

fn supervise(mut qemu: Command, timeout: Duration, mut print: impl FnMut(&str)) -> Result<i32> {
    let (console, writer) = io::pipe()?;
    qemu.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut child = qemu.spawn().context("can't start QEMU")?;
    // Our copies of the pipe's writing end must close, or the console never ends.
    drop(qemu);
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        BufReader::new(console).split(b'\n').map_while(Result::ok).try_for_each(|l| sender.send(l))
    });

    let deadline = Instant::now() + timeout;
    let mut before_stop = String::new();
    let outcome = loop {
        let line = match lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(line) if Instant::now() < deadline => line,
            Ok(_) => break Err(RecvTimeoutError::Timeout),
            Err(end) => break Err(end),
        };
        let line = std::mem::take(&mut before_stop) + &String::from_utf8_lossy(&line);
        let line = line.trim_end_matches('\r');
        if let Some(unfinished) = line.strip_suffix(STOP_ME) {
            before_stop = unfinished.into();
            kill_process(Pid::from_child(&child), Signal::STOP)?;
            thread::sleep(STOP);
            kill_process(Pid::from_child(&child), Signal::CONT)?;
            continue;
        }
        match line.rsplit_once(EXIT_STATUS) {
            Some((unfinished, status)) => {
                if !unfinished.is_empty() {
                    print(unfinished);
                }
                break Ok(status.parse());
            }
            None => print(line),
        }
    };
    child.kill()?;
    child.wait()?;
    if outcome.is_err() {
        // The last line is unfinished, and names the test that hung.
        lines.iter().for_each(|line| print(String::from_utf8_lossy(&line).trim_end_matches('\r')));
    }
    match outcome {
        Ok(status) => status.context("the guest garbled its exit status"),
        Err(RecvTimeoutError::Timeout) => bail!("killed the guest after {timeout:?}"),
        Err(RecvTimeoutError::Disconnected) => bail!("the guest crashed, or QEMU did not start"),
    }
}

/// Joins words into a line that a shell splits into the same words.
pub fn quote(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted =
        words.into_iter().map(|word| format!("'{}'", word.as_ref().replace('\'', r"'\''")));
    quoted.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, seconds: u64) -> (Result<i32>, Vec<String>) {
        let (mut sh, mut lines) = (Command::new("sh"), Vec::new());
        sh.args(["-c", script]);
        (supervise(sh, Duration::from_secs(seconds), |line| lines.push(line.to_owned())), lines)
    }

    #[test]
    fn output_and_status_come_through() {
        let (status, lines) = shell(r"printf 'one\r\ntwolab: exit status 3\r\n'", 60);
        assert_eq!((status.unwrap(), lines), (3, vec!["one".into(), "two".into()]));
    }

    #[test]
    fn a_guest_that_hangs_is_killed() {
        assert!(shell("exec sleep 600", 0).0.unwrap_err().to_string().contains("killed"));
    }

    #[test]
    fn a_guest_that_dies_is_no_success() {
        assert!(shell("echo Kernel panic", 60).0.unwrap_err().to_string().contains("crashed"));
    }

    #[test]
    fn quoted_words_survive_the_shell() {
        let words = ["it's", "$HOME *", ""];
        assert_eq!(shell(&format!(r"printf '%s\n' {}", quote(words)), 60).1, words);
    }
}
