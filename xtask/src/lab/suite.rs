//! Runs tests/guest in each guest.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::boot::{Boot, quote};
use super::guest::{Arch, Guest};
use super::initramfs::Initramfs;
use super::{Unavailable, need_host, programs};
use crate::tally::Tally;

const TIMEOUT: Duration = Duration::from_secs(900);

pub struct Suite<'a> {
    pub guests: &'a [Guest],
    /// Arguments for the test program.
    pub arguments: &'a [String],
    /// Count a guest that can't be had as failed.
    pub no_skip: bool,
}

impl Suite<'_> {
    pub fn run(&self) -> Tally {
        let mut tally = Tally::default();
        let mut ready = Vec::new();
        for arch in [Arch::X86, Arch::Arm64] {
            let guests: Vec<_> = self.guests.iter().filter(|guest| guest.arch == arch).collect();
            if guests.is_empty() {
                continue;
            }
            match need_host(arch).and_then(|()| programs::user_space(arch)) {
                Ok(files) => ready.extend(guests.into_iter().map(|guest| (guest, files.clone()))),
                Err(error) => guests.iter().for_each(|guest| tally += self.trouble(guest, &error)),
            }
        }

        let workers = thread::available_parallelism().map_or(1, usize::from);
        let (queue, tally) = (Mutex::new(ready.into_iter()), Mutex::new(tally));
        let next = || queue.lock().expect("no worker panics").next();
        let work = || {
            while let Some((guest, files)) = next() {
                let result = self.boot(guest, files).unwrap_or_else(|e| self.trouble(guest, &e));
                *tally.lock().expect("no worker panics") += result;
            }
        };
        thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));
        tally.into_inner().expect("no worker panics")
    }

    fn boot(&self, guest: &Guest, user_space: Initramfs) -> Result<Tally> {
        let script =
            format!("PERF_IRQ_BIN=/usr/local/bin/perf-irq guest-tests {}", quote(self.arguments));
        let (mut tally, start) = (Tally::default(), Instant::now());
        let boot = Boot { guest, user_space, script, share: None, timeout: TIMEOUT };
        let status = boot.run(|line| {
            tally.read(line);
            if !line.is_empty() {
                println!("[{}] {line}", guest.name);
            }
        })?;
        tally.ended(status == 0);
        if self.no_skip {
            tally.failed += std::mem::take(&mut tally.skipped);
        }
        println!("[{}] took {} s", guest.name, start.elapsed().as_secs());
        Ok(tally)
    }

    fn trouble(&self, guest: &Guest, error: &anyhow::Error) -> Tally {
        if error.is::<Unavailable>() && !self.no_skip {
            println!("[{}] skipped: {error:#}", guest.name);
            Tally { skipped: 1, ..Tally::default() }
        } else {
            println!("[{}] FAILED: {error:#}", guest.name);
            Tally { failed: 1, ..Tally::default() }
        }
    }
}
