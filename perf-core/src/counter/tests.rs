use std::collections::HashMap;
use std::fs::File;
use std::os::fd::RawFd;
use std::sync::Mutex;

use super::syscalls::{Syscalls, with_syscalls};
use super::*;
use crate::event::tests::{HYBRID, Machine, SERVER};
use crate::{EventParser, Region};

/// A kernel whose PMUs have two counters each, no `bus-cycles`, and no more skid control than `:pp`.
#[derive(Default)]
struct TwoCounters {
    open: Mutex<HashMap<RawFd, (Attr, RawFd)>>,
    refuses_the_kernel: bool,
}

fn pmu_of(attr: &Attr) -> Option<u64> {
    (attr.type_ != Attr::TYPE_SOFTWARE).then_some(attr.config >> 32)
}

impl Syscalls for TwoCounters {
    fn open(&self, attr: &[u8], _: i32, _: i32, leader: RawFd, _: u64) -> io::Result<OwnedFd> {
        let attr = Attr::from_bytes(attr);
        let mut open = self.open.lock().unwrap();
        let group =
            open.iter().filter(|(fd, (_, led))| leader >= 0 && [**fd, *led].contains(&leader));
        let pmus: Vec<u64> = group.filter_map(|(_, (attr, _))| pmu_of(attr)).collect();
        let errno = match pmu_of(&attr) {
            _ if self.refuses_the_kernel && !attr.exclude_kernel => libc::EACCES,
            Some(_) if attr.config as u32 == 6 => libc::ENOENT,
            Some(_) if attr.precise_ip > 2 => libc::EOPNOTSUPP,
            Some(pmu) if pmus.len() == 2 || pmus.iter().any(|other| *other != pmu) => libc::EINVAL,
            _ => {
                let fd = OwnedFd::from(File::open("/dev/null")?);
                open.retain(|_, (_, led)| *led != fd.as_raw_fd());
                open.insert(fd.as_raw_fd(), (attr, leader));
                return Ok(fd);
            }
        };
        Err(io::Error::from_raw_os_error(errno))
    }

    fn ioctl(&self, _: RawFd, _: u32, _: IoctlArg<'_>) -> io::Result<()> {
        Ok(())
    }

    /// Pinned events find no place. Each other one counts 10 in half of its 100 ns.
    fn read(&self, fd: RawFd, buffer: &mut [u8]) -> io::Result<usize> {
        buffer[..24].copy_from_slice([10u64, 100, 50].map(u64::to_ne_bytes).as_flattened());
        Ok(if self.open.lock().unwrap()[&fd].0.pinned { 0 } else { 24 })
    }
}

fn open(sysfs: &str, text: &str) -> Result<CounterSet, OpenError> {
    let list = EventParser::new(Machine::new(sysfs).root()).parse(text).unwrap();
    with_syscalls(Arc::new(TwoCounters::default()), || {
        CounterSet::open(list.groups(), OpenOptions::this_thread(), |_, _| true)
    })
}

fn values(set: &CounterSet) -> Vec<(usize, Option<u64>)> {
    let readings = set.read().unwrap().into_iter();
    readings.map(|(event, reading)| (event, reading.and_then(|r| r.scaled()))).collect()
}

#[test]
fn a_group_that_cannot_be_scheduled_says_why() {
    for (text, why) in [
        ("{cycles,instructions,branches}", "branches: its group needs more counters"),
        ("{cycles,imc/clockticks/}", "mixes the PMUs uncore_imc_2 and cpu"),
    ] {
        let error = open(SERVER, text).unwrap_err();
        assert_eq!(error.kind(), OpenErrorKind::Group);
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[test]
fn a_weak_group_falls_apart_and_says_so() {
    let set = open(SERVER, "{cycles,instructions,branches}:W").unwrap();
    assert_eq!(values(&set), [(0, Some(20)), (1, Some(20)), (2, Some(20))]);
    assert!(set.notes()[0].contains("count singly"));
}

#[test]
fn an_unsupported_leader_hands_over_and_a_pinned_group_is_evicted_whole() {
    let set = open(SERVER, "{bus-cycles,cycles,faults}:D,cs").unwrap();
    assert_eq!(values(&set), [(1, None), (2, None), (3, Some(20))]);
}

#[test]
fn a_count_is_not_passed_off_as_a_latency() {
    assert_eq!(values(&open(SERVER, "mem-loads:R,cs").unwrap()), [(1, Some(20))]);
}

#[test]
fn the_highest_precision_is_found() {
    let set = open(SERVER, "cycles:P").unwrap();
    assert_eq!(set.counters().next().unwrap().1.attr().precise_ip, 2);
}

#[test]
fn a_task_on_two_kinds_of_core_is_not_scaled_twice() {
    let set = open(HYBRID, "{cycles,instructions,cs}").unwrap();
    assert_eq!(set.counters().count(), 5);
    assert_eq!(values(&set)[..2], [(0, Some(20)), (1, Some(20))]);
}

#[test]
fn a_region_falls_back_to_user_mode() {
    let kernel = Arc::new(TwoCounters { refuses_the_kernel: true, ..TwoCounters::default() });
    let open = |text| with_syscalls(kernel.clone(), || Region::new(text));
    let counts = open("cs,faults:u").unwrap().read().unwrap();
    assert_eq!(counts.iter().collect::<Vec<_>>(), [("cs:u", Some(0)), ("faults:u", Some(0))]);
    assert_eq!(counts.get("cs"), Some(0));
    assert_eq!(open("cs:k").unwrap_err().kind(), crate::ErrorKind::Permission);
}

#[test]
fn counters_are_counted() {
    assert_eq!(with_syscalls(Arc::new(TwoCounters::default()), hardware_counters).unwrap(), 2);
}

#[test]
fn a_pmu_that_claims_to_run_and_barely_counts_is_caught() {
    /// Every read gives this value, time enabled and time running.
    struct Reads([u64; 3]);
    impl Syscalls for Reads {
        fn open(&self, _: &[u8], _: i32, _: i32, _: RawFd, _: u64) -> io::Result<OwnedFd> {
            Ok(File::open("/dev/null")?.into())
        }
        fn ioctl(&self, _: RawFd, _: u32, _: IoctlArg<'_>) -> io::Result<()> {
            Ok(())
        }
        fn read(&self, _: RawFd, buffer: &mut [u8]) -> io::Result<usize> {
            buffer[..24].copy_from_slice(self.0.map(u64::to_ne_bytes).as_flattened());
            Ok(24)
        }
    }
    let verdict = |reading| with_syscalls(Arc::new(Reads(reading)), spin_check);
    assert!(verdict([3, 900, 900]).unwrap().contains("counted 3 instructions"));
    assert_eq!(verdict([300_000, 900, 900]), None);
    assert_eq!(verdict([0, 900, 0]), None, "a busy PMU is not a lying one");
}
