//! Runs tests/guest in each guest.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::boot::{Boot, quote};
use super::guest::Guest;
use super::initramfs::Initramfs;
use super::kernel::Kernel;
use super::progress::Progress;
use super::{Unavailable, need_host, programs};
use crate::arch::Arch;
use crate::tally::Tally;
use crate::timing::Stopwatch;

const TIMEOUT: Duration = Duration::from_secs(2400);

/// How often in a row the emulator may kill a guest before a test has passed.
const RETRIES: u32 = 5;

pub struct Suite<'a> {
    pub guests: &'a [Guest],
    /// Arguments for the test program.
    pub arguments: &'a [String],
    /// Count a guest that can't be had as failed.
    pub no_skip: bool,
}

impl Suite<'_> {
    pub fn run(&self) -> Tally {
        self.run_beside(&Mutex::new(()))
    }

    /// Leaves one core alone for as long as `core` is locked.
    pub fn run_beside(&self, core: &Mutex<()>) -> Tally {
        let mut tally = Tally::default();
        let mut ready = Vec::new();
        for arch in Arch::ALL {
            let guests: Vec<_> = self.guests.iter().filter(|guest| guest.user == arch).collect();
            if guests.is_empty() {
                continue;
            }
            match need_host(arch).and_then(|()| programs::user_space(arch)) {
                Ok(files) => ready.extend(guests.into_iter().map(|guest| (guest, files.clone()))),
                Err(error) => guests.iter().for_each(|guest| tally += self.trouble(guest, &error)),
            }
        }

        ready.sort_by_key(|(guest, _)| self.guests.iter().position(|it| it == *guest));

        let workers = thread::available_parallelism().map_or(1, usize::from);
        let (queue, tally) = (Mutex::new(ready.into_iter()), Mutex::new(tally));
        let next = || queue.lock().expect("no worker panics").next();
        let work = || {
            while let Some((guest, files)) = next() {
                let result = self.boot(guest, files).unwrap_or_else(|e| self.trouble(guest, &e));
                *tally.lock().expect("no worker panics") += result;
            }
        };
        thread::scope(|scope| {
            for _ in 1..workers {
                scope.spawn(work);
            }
            drop(core.lock());
            work();
        });
        tally.into_inner().expect("no worker panics")
    }

    fn boot(&self, guest: &Guest, user_space: Initramfs) -> Result<Tally> {
        need_host(guest.arch)?;
        let kernel = &Kernel::get(guest)?;
        let module = kernel.test_module()?;
        let (mut passed, mut retries, start) = (Vec::new(), 0, Instant::now());
        let mut tally = loop {
            let script = format!(
                "PERF_IRQ_BIN=/usr/local/bin/perf-irq PERF_IRQ_COVERED_BY={} PERF_IRQ_PASSED={} guest-tests {}",
                guest.covered_by.unwrap_or_default(),
                quote([passed.join(" ")]),
                quote(self.arguments)
            );
            let (module, user_space, timeout) = (module.as_deref(), user_space.clone(), TIMEOUT);
            let boot = Boot { guest, kernel, module, user_space, script, share: None, timeout };
            let mut tally = Tally { passed: passed.len() as u32, ..Tally::default() };
            let mut progress = Progress::default();
            let mut stopwatch = Stopwatch::new(guest.name);
            let status = boot.run(|line| {
                tally.read(line);
                progress.read(line);
                stopwatch.read(line);
                if !line.is_empty() {
                    println!("[{}] {line}", guest.name);
                }
            });
            retries = if progress.passed.is_empty() { retries + 1 } else { 0 };
            match status {
                Ok(status) => {
                    tally.ended(status == 0);
                    break tally;
                }
                Err(_) if guest.parallel && progress.only_int3() && retries <= RETRIES => {
                    println!("[{}] QEMU ran a stale breakpoint; booting again", guest.name);
                    passed.extend(progress.passed);
                }
                Err(error) => return Err(error.context(progress.whereabouts())),
            }
        };
        if self.no_skip && module.is_some() {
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
