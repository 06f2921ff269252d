//! Threads that measure their own lateness, and what holds them up. `late` is checked against them.

use std::fs;
use std::path::PathBuf;
use std::thread::{self, sleep};
use std::time::Duration;

use rustix::thread::{CpuSet, gettid, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use serde_json::Value;

use crate::{Context, Result, Rows, ensure, skip};

/// Of each period, a throttled thread may run for a twentieth.
const PERIOD: Duration = Duration::from_millis(200);

/// `CLOCK_MONOTONIC`, which `late` has too.
pub fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The calling thread's id.
pub fn tid() -> u32 {
    gettid().as_raw_pid() as u32
}

/// Binds the calling thread to a CPU.
pub fn pin(cpu: u32) -> Result {
    let mut cpus = CpuSet::new();
    cpus.set(cpu as usize);
    Ok(sched_setaffinity(None, &cpus)?)
}

/// The start of the kernel's `struct sched_attr`, as words.
#[allow(unsafe_code)]
fn set_policy(policy: i32, priority: u64, runtime: Duration, period: Duration) -> Result {
    let [runtime, period] = [runtime, period].map(|time| time.as_nanos() as u64);
    let attr = [48 | (policy as u64) << 32, 0, priority << 32, runtime, period, period];
    // SAFETY: the kernel only reads the 48 bytes that the first word announces.
    match unsafe { libc::syscall(libc::SYS_sched_setattr, 0, attr.as_ptr(), 0) } {
        0 => Ok(()),
        _ => skip(format!("needs real-time scheduling: {}", std::io::Error::last_os_error())),
    }
}

/// Puts the calling thread under `SCHED_FIFO`.
pub fn take_priority(priority: u64) -> Result {
    set_policy(libc::SCHED_FIFO, priority, Duration::ZERO, Duration::ZERO)
}

/// Runs `work` on a thread of that name.
pub fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> Result<T> + Send + 'scope,
) -> impl FnOnce() -> Result<T> {
    let thread = thread::Builder::new().name(name.into()).spawn_scoped(scope, work);
    || thread?.join().expect("the work does not panic")
}

/// Takes a CPU from all ordinary tasks and interrupt threads, for as long as `goes_on` says so
/// and under a second.
pub fn hog(cpu: u32, goes_on: impl Fn(Duration) -> bool) -> Result {
    pin(cpu)?;
    take_priority(90)?;
    // A task's name and priority are read when it gets the CPU.
    sleep(Duration::from_millis(1));
    let start_ns = now_ns();
    let elapsed = || Duration::from_nanos(now_ns() - start_ns);
    while goes_on(elapsed()) && elapsed() < Duration::from_millis(900) {}
    Ok(())
}

/// The longest time for which a thread did not run although it should have, by its own clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stall {
    /// The thread.
    pub tid: u32,
    /// When it began.
    pub start_ns: u64,
    /// How long it was.
    pub ns: u64,
    /// It may have begun this much later.
    pub unsure_ns: u64,
}

impl Stall {
    /// From then until now, in the calling thread.
    pub fn since(start_ns: u64) -> Self {
        Self { tid: tid(), start_ns, ns: now_ns().saturating_sub(start_ns), unsure_ns: 0 }
    }

    /// Reads the clock for as long as `goes_on` says so, and sleeps for `nap` between two readings.
    pub fn longest(nap: Duration, goes_on: impl Fn(Duration) -> bool) -> Self {
        let (mut longest, first_ns) = (Self { tid: tid(), ..Self::default() }, now_ns());
        let mut last_ns = first_ns;
        loop {
            let is_last = !goes_on(Duration::from_nanos(last_ns - first_ns));
            if !nap.is_zero() {
                sleep(nap);
            }
            let start_ns = last_ns + nap.as_nanos() as u64;
            last_ns = now_ns();
            if last_ns - start_ns > longest.ns {
                (longest.start_ns, longest.ns) = (start_ns, last_ns - start_ns);
            }
            if is_last {
                return longest;
            }
        }
    }

    /// The line of `late` that covers most of it. It fails unless that is within 10% of it, and
    /// its largest part has this `source`, and a name or a function with `name` in it.
    pub fn check<'a>(self, lines: &'a [Value], source: &str, name: &str) -> Result<&'a Value> {
        let overlap = |line: &&Value| {
            let (due_ns, late_ns) = (line["due_ns"].as_u64()?, line["late_ns"].as_u64()?);
            (due_ns + late_ns).min(self.start_ns + self.ns).checked_sub(due_ns.max(self.start_ns))
        };
        let its = lines.iter().filter(|line| line["task"]["tid"] == self.tid);
        let line = its.max_by_key(overlap).with_context(|| format!("no wait for {self:?}"))?;
        let late_ns = line.number(&["late_ns"])?;
        print!("({name}: {late_ns} ns; by itself {}) ", self.ns);
        let nearest_ns = late_ns.clamp(self.ns.saturating_sub(self.unsure_ns), self.ns);
        ensure!(late_ns.abs_diff(nearest_ns) <= self.ns / 10, "{self:?} is not {line}");
        let parts = line["parts"].as_array().context("no parts")?;
        let part = parts.iter().max_by_key(|part| part["ns"].as_u64()).context("no part")?;
        let names = format!("{} {}", part["name"], part["function"]);
        ensure!(part["source"] == source && names.contains(name), "not {source} {name}: {line}");
        Ok(line)
    }
}

/// A cgroup with a CPU quota, for threads of this process.
pub struct Quota {
    dir: PathBuf,
    /// The file that takes a thread.
    threads: &'static str,
}

impl Quota {
    /// The last part of its path.
    pub const NAME: &str = "perf-irq-test-quota";

    /// Makes it in the tree at `root`, whose top this process must be in if that is cgroup v2.
    pub fn new(root: &str) -> Result<Self> {
        let is_v1 = fs::exists(format!("{root}/cpu/cpu.cfs_quota_us"))?;
        let (tree, threads) = if is_v1 { ("cpu", "tasks") } else { ("", "cgroup.threads") };
        let name = format!("{}-{}", Self::NAME, std::process::id());
        let quota = Self { dir: [root, tree, &name].iter().collect(), threads };
        let (share, period) = (PERIOD.as_micros() / 20, PERIOD.as_micros());
        let write = |file: &str, value: String| fs::write(quota.dir.join(file), value);
        let made = fs::create_dir(&quota.dir).and_then(|()| match is_v1 {
            true => write("cpu.cfs_period_us", period.to_string())
                .and_then(|()| write("cpu.cfs_quota_us", share.to_string())),
            false => write("cgroup.type", "threaded".into())
                .and_then(|()| write("cpu.max", format!("{share} {period}"))),
        });
        match made {
            Ok(()) => Ok(quota),
            Err(error) => skip(format!("needs a cgroup with a CPU quota under {root}: {error}")),
        }
    }

    /// The stalls of a thread that uses the quota up, and of one beside it that sleeps on timers.
    pub fn stalls(&self, cpu: u32) -> Result<[Stall; 2]> {
        let measure = |nap| {
            pin(cpu)?;
            if let Err(error) = fs::write(self.dir.join(self.threads), tid().to_string()) {
                return skip(format!("needs to move a thread to {}: {error}", self.dir.display()));
            }
            Ok(Stall::longest(nap, |elapsed| elapsed < 2 * PERIOD))
        };
        thread::scope(|scope| {
            let sleeper = spawn(scope, "sleeper", || measure(PERIOD / 10));
            let spinner = spawn(scope, "spinner", || measure(Duration::ZERO));
            Ok([spinner()?, sleeper()?])
        })
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        // A thread that has been joined can take a while to leave, if it is throttled.
        let _ = crate::wait_until("the cgroup to empty", || {
            Ok(!self.dir.exists() || fs::remove_dir(&self.dir).is_ok())
        });
    }
}

/// The stall of a deadline task that asks for more than its budget.
pub fn deadline_stall() -> Result<Stall> {
    let measure = || {
        set_policy(libc::SCHED_DEADLINE, 0, PERIOD / 20, PERIOD)?;
        Ok(Stall::longest(Duration::ZERO, |elapsed| elapsed < PERIOD / 2))
    };
    thread::scope(|scope| spawn(scope, "deadline", measure)())
}
