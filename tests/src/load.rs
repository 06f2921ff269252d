//! Bounded loads that raise a known number of interrupts.

use std::fs::File;
use std::io::Write;
use std::net::UdpSocket;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Cmd, Interrupts, Line, Result, ensure, scratch_dir, skip};

const BLOCK: usize = 4096;

/// Sends `count` datagrams to our own loopback socket. Each raises one NET_RX softirq.
pub fn loopback(count: u64) -> Result {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    socket.set_read_timeout(Some(Duration::from_secs(30)))?;
    for _ in 0..count {
        socket.send(&[0])?;
        socket.recv(&mut [0])?;
    }
    Ok(())
}

/// Sends `count` datagrams to a loopback socket of ours that is never read, and so drops most.
pub fn overflow(count: u64) -> Result<UdpSocket> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    (0..count).try_for_each(|_| socket.send(&[0; 1000]).map(drop))?;
    Ok(socket)
}

/// A scratch file, and the interrupt line of the disk that holds it.
pub struct Disk {
    dir: TempDir,
    line: Line,
}

impl Disk {
    /// The most reads that one pass over the file gives.
    pub const MAX_READS: u64 = 5000;

    /// Writes the file and sees which line its reads raise. Skips the test if no one line does.
    pub fn find() -> Result<Self> {
        const READS: u64 = 500;
        let dir = scratch_dir()?;
        let mut file = File::create(dir.path().join("blocks"))?;
        file.write_all(&vec![0x5a; BLOCK * Self::MAX_READS as usize])?;
        file.sync_all()?;

        let before = Interrupts::read()?;
        let read = command(&dd(&dir, READS)).run()?;
        let after = Interrupts::read()?;
        if read.code != Some(0) {
            return skip(format!("no O_DIRECT reads here: {}", read.stderr.trim()));
        }
        let moved = |line: &Line| after.since(&before, &line.label).unwrap_or(0);
        let numbered = after.lines.iter().filter(|line| line.label.parse::<u32>().is_ok());
        // Under other traffic a network line can move further, so prefer what is named like a disk.
        let is_disk = |line: &Line| {
            ["-req", "nvme", "ahci", "ata_"].iter().any(|part| line.handler().contains(part))
        };
        let candidates = numbered.filter(|line| moved(line) >= READS / 2);
        match candidates.max_by_key(|line| (is_disk(line), moved(line))) {
            Some(line) => Ok(Self { dir, line: line.clone() }),
            None => skip("reads of a scratch file raise no single interrupt line"),
        }
    }

    /// The line's number, as /proc/interrupts labels it.
    pub fn irq(&self) -> &str {
        &self.line.label
    }

    /// The name of the line's handler.
    pub fn handler(&self) -> &str {
        self.line.handler()
    }

    /// A silent `dd` command line that makes `reads` direct reads, to pass as a workload.
    pub fn workload(&self, reads: u64) -> Vec<String> {
        assert!(reads <= Self::MAX_READS, "the file has only {} blocks", Self::MAX_READS);
        dd(&self.dir, reads)
    }

    /// Makes `reads` direct reads now.
    pub fn read(&self, reads: u64) -> Result {
        let run = command(&self.workload(reads)).run()?;
        ensure!(run.code == Some(0), "the disk load failed: {run}");
        Ok(())
    }
}

fn dd(dir: &TempDir, reads: u64) -> Vec<String> {
    let input = format!("if={}", dir.path().join("blocks").display());
    let rest = format!("of=/dev/null bs={BLOCK} count={reads} iflag=direct status=none");
    ["dd".into(), input].into_iter().chain(rest.split(' ').map(String::from)).collect()
}

fn command(words: &[String]) -> Cmd {
    Cmd::new(&words[0]).args(&words[1..])
}
