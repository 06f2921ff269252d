//! Machines that we don't have, made of a directory and a stand-in kernel.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use perf_core::EventParser;
use perf_core::testing::{IoctlArg, Syscalls, with_syscalls};

use super::*;
use crate::backend::Engine;
use crate::backend::Span;
use crate::{Count, CountState, Snapshot};

const HOUR_NS: u64 = 3_600_000_000_000;

/// Two packages. Each has a big core, a small core, and two memory controllers.
const SYSFS: &str = "cpu_core/type 4, cpu_core/cpus 0,2, cpu_atom/type 10, cpu_atom/cpus 1,3, \
    cpu_core/events/only-big config=7, \
    uncore_imc_0/type 20, uncore_imc_0/cpumask 0,2, uncore_imc_0/events/reads config=1, \
    uncore_imc_1/type 21, uncore_imc_1/cpumask 0,2, uncore_imc_1/events/reads config=1, \
    uncore_imc_0/events/reads.scale 0.5, uncore_imc_0/events/reads.unit MiB, \
    msr/type 9, msr/events/margin config=7, msr/events/margin.snapshot 1";

/// Gives each counter's value, time enabled and time running at its nth read, or refuses to open it.
type Behaviour = fn(attr: &Attr, cpu: i32, reads: u64) -> Option<[u64; 3]>;

struct Kernel {
    behaviour: Behaviour,
    counters: Mutex<HashMap<RawFd, (Attr, i32, u64)>>,
}

impl Syscalls for Kernel {
    fn open(&self, attr: &[u8], _: i32, cpu: i32, _: RawFd, _: u64) -> io::Result<OwnedFd> {
        let attr = Attr::from_bytes(attr);
        (self.behaviour)(&attr, cpu, 0).ok_or(io::Error::from_raw_os_error(libc::ENOENT))?;
        let fd = OwnedFd::from(File::open("/dev/null")?);
        self.counters.lock().unwrap().insert(fd.as_raw_fd(), (attr, cpu, 0));
        Ok(fd)
    }

    fn ioctl(&self, _: RawFd, _: u32, _: IoctlArg<'_>) -> io::Result<()> {
        Ok(())
    }

    fn read(&self, fd: RawFd, buffer: &mut [u8]) -> io::Result<usize> {
        let mut counters = self.counters.lock().unwrap();
        let (attr, cpu, reads) = counters.get_mut(&fd).unwrap();
        *reads += 1;
        let words = (self.behaviour)(attr, *cpu, *reads).unwrap();
        buffer[..24].copy_from_slice(words.map(u64::to_ne_bytes).as_flattened());
        Ok(24)
    }
}

/// The first two intervals.
fn count(events: &str, request: Request, behaviour: Behaviour) -> [Snapshot; 2] {
    let dir = tempfile::tempdir().unwrap();
    let root = Root::new(dir.path());
    let write = |path: String, text: &str| {
        fs::create_dir_all(root.path(&path).parent().unwrap()).unwrap();
        fs::write(root.path(path), text).unwrap();
    };
    for (path, text) in SYSFS.split(", ").filter_map(|file| file.split_once(' ')) {
        write(format!("sys/bus/event_source/devices/{path}"), text);
    }
    write("sys/devices/system/cpu/online".into(), "0-3");
    for (cpu, package) in ["0", "0", "1", "1"].into_iter().enumerate() {
        write(format!("sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"), package);
    }
    let request =
        Request { events: EventParser::new(root.clone()).parse(events).unwrap(), ..request };
    let kernel = Arc::new(Kernel { behaviour, counters: Mutex::default() });
    let mut counting = with_syscalls(kernel, || start_on(&request, &root)).unwrap();
    [(); 2].map(|()| counting.read(Span::Interval).unwrap())
}

fn values(snapshot: &Snapshot) -> Vec<Vec<Option<u64>>> {
    snapshot.rows.iter().map(|row| row.events.iter().map(|count| count.value).collect()).collect()
}

fn by_cpu() -> Request {
    Request { splits: vec![Split::Cpu], ..Request::default() }
}

/// Counts 100 for each unit of its PMU's type, on that PMU's own CPUs alone.
fn by_pmu(attr: &Attr, cpu: i32, reads: u64) -> Option<[u64; 3]> {
    let pmu = if attr.type_ == Attr::TYPE_HARDWARE { attr.config >> 32 } else { attr.type_.into() };
    ((pmu == 10) == (cpu % 2 == 1) || pmu == 9)
        .then_some([100 * pmu, HOUR_NS, HOUR_NS].map(|n| n * reads))
}

#[test]
fn each_kind_of_core_counts_on_its_own_pmu_and_what_it_lacks_is_marked() {
    let [first, _] = count("{only-big,cycles}", by_cpu(), by_pmu);
    let (big, small) = (vec![Some(400), Some(400)], vec![None, Some(1000)]);
    assert_eq!(values(&first), [big.clone(), small.clone(), big, small]);
    assert_eq!(first.rows[1].events[0].state, CountState::NotSupported);
    let [total, _] = count("only-big,cycles", Request::default(), by_pmu);
    assert_eq!(values(&total), [[Some(800), Some(2800)]]);
}

#[test]
fn a_package_is_counted_once_and_its_controllers_add_up() {
    let [first, second] = count("imc/reads/", Request::default(), by_pmu);
    assert_eq!([values(&first), values(&second)], [[[Some(8200)]]; 2]);
    assert_eq!((first.events[0].scale, first.events[0].unit.as_deref()), (Some(0.5), Some("MiB")));

    let one_cpu = Request { cpus: "3".parse().ok(), ..Request::default() };
    assert_eq!(values(&count("imc/reads/", one_cpu, by_pmu)[0]), [[Some(4100)]]);
    let workload = Request { workload: Some(1), ..Request::default() };
    assert_eq!(values(&count("imc/reads/", workload, by_pmu)[0]), [[Some(8200)]]);
}

#[test]
fn a_gauge_is_read_and_not_subtracted() {
    let intervals = count("msr/margin/", by_cpu(), by_pmu);
    assert_eq!(intervals.map(|interval| values(&interval)[0][0]), [Some(900), Some(1800)]);
}

#[test]
fn each_cpu_and_interval_is_scaled_by_its_own_running_time() {
    // CPU 0 counts 1000 in a quarter of the first hour. All others count 10 in all of it.
    let [first, second] = count("cs", Request::default(), |_, cpu, reads| {
        Some(if cpu == 0 {
            [1000, reads * HOUR_NS, HOUR_NS / 4]
        } else {
            [10, reads * HOUR_NS, HOUR_NS]
        })
    });
    let Count { state, value, raw, coverage, .. } = first.rows[0].events[0];
    assert_eq!((state, value, raw), (CountState::Scaled, Some(4030), Some(1030)));
    assert_eq!(coverage, Some(3.25 / 4.0));
    assert_eq!(second.rows[0].events[0].state, CountState::NotCounted);
    assert!(second.warnings[0].message.contains("never had a place"));
}

#[test]
fn a_tasks_time_on_other_cpus_is_not_taken_for_multiplexing() {
    let request = Request { workload: Some(1), ..by_cpu() };
    let [first, _] = count("cs", request, |_, _, _| Some([5, HOUR_NS, HOUR_NS / 4]));
    assert_eq!(values(&first), [[Some(5)]; 4]);
}

#[test]
fn a_pinned_event_that_an_exited_task_never_ran_is_not_zero() {
    let request = Request { workload: Some(1), ..Request::default() };
    let [first, _] = count("r1:D", request, |attr, _, _| {
        Some(if attr.pinned { [0; 3] } else { [0, HOUR_NS, HOUR_NS] })
    });
    assert_eq!(first.rows[0].events[0].state, CountState::NotCounted);
}

#[test]
fn a_cpu_whose_clock_has_stopped_is_reported() {
    let [_, second] = count("cs", Request::default(), |_, cpu, reads| {
        if (cpu, reads) == (0, 1) {
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
        Some(if cpu == 2 { [1; 3] } else { [1, HOUR_NS, HOUR_NS] })
    });
    assert_eq!(
        Vec::from_iter(second.warnings.iter().map(|it| &it.message)),
        ["CPU 2 went offline, and has not been counted since"]
    );
}

#[test]
fn one_kind_of_cores_event_is_divided_by_that_kinds_events() {
    for request in [Request::default(), by_cpu()] {
        let [first, second] = count("only-big,cycles,imc/reads/", request, by_pmu);
        let over_time = first.rows.iter().zip(&second.rows).filter_map(|(a, b)| Row::total([a, b]));
        let total = Row::total(&Vec::from_iter(over_time)).unwrap();
        let of = |events: &[usize]| {
            Vec::from_iter(total.where_counted(events).events.iter().map(|count| count.value))
        };
        assert_eq!(of(&[0, 1]), [Some(1600), Some(1600), Some(16400)]);
        assert_eq!(of(&[1, 2]), [Some(1600), Some(5600), Some(16400)]);
    }
}
