//! Says where a test run's time went.

use std::fs;
use std::process::Child;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

/// The unit of the times in /proc, on every architecture that the tests run on.
const TICK: Duration = Duration::from_millis(10);
const SLOWEST_SHOWN: usize = 20;

static TESTS: Mutex<Vec<(Duration, String)>> = Mutex::new(Vec::new());

/// Times the tests of a program that runs them one by one, from when its lines arrive.
pub struct Stopwatch<'a> {
    place: &'a str,
    last_result: Instant,
}

impl<'a> Stopwatch<'a> {
    pub fn new(place: &'a str) -> Self {
        Self { place, last_result: Instant::now() }
    }

    pub fn read(&mut self, line: &str) {
        if let Some((name, _)) = line.strip_prefix("test ").and_then(|it| it.split_once(" ... ")) {
            let test = format!("[{}] {}", self.place, name.trim_end());
            TESTS.lock().expect("no holder panics").push((self.last_result.elapsed(), test));
            self.last_result = Instant::now();
        } else if line.starts_with("running ") {
            self.last_result = Instant::now();
        }
    }
}

pub fn print_slowest_tests() {
    let mut tests = TESTS.lock().expect("no holder panics");
    tests.sort();
    println!("\n== the slowest tests");
    for (time, test) in tests.iter().rev().take(SLOWEST_SHOWN) {
        println!("{:6.1} s  {test}", time.as_secs_f64());
    }
}

/// Waits for `child` to end, and returns the CPU time of it and of the children that it waited for.
/// The caller still has to reap it.
pub fn cpu_time(child: &Child) -> Result<Duration> {
    waitid(WaitId::Pid(Pid::from_child(child)), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
    let stat = fs::read_to_string(format!("/proc/{}/stat", child.id()))?;
    let (_, fields) = stat.rsplit_once(") ").context("/proc gives no name for a process")?;
    // utime, stime, cutime and cstime: see proc_pid_stat(5).
    let ticks = fields.split(' ').skip(11).take(4).map(str::parse::<u32>);
    Ok(TICK * ticks.sum::<Result<u32, _>>()?)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_grandchilds_cpu_time_counts() {
        let spin = "sh -c 'while [ $((i += 1)) -lt 200000 ]; do :; done'; exit 3";
        let mut child = Command::new("sh").args(["-c", spin]).spawn().unwrap();
        assert!(cpu_time(&child).unwrap() >= 2 * TICK);
        assert_eq!(child.wait().unwrap().code(), Some(3));
    }
}
