//! Timers, work items, polls and packets, each from one that our own thread sets off.

use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use rustix::thread::{clock_nanosleep_absolute, set_current_timer_slack};
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};

use super::members::Members;
use super::memory::{Block, Memory};
use crate::backend::ebpf::load::sys;

/// Enough of each struct for the members that we read.
const START: u64 = 96;
const SECOND: i64 = 1_000_000_000;
const SLACK_NS: i64 = 12_345;
/// The kernel's own functions are no further apart than this.
const IMAGE_SIZE: u64 = 64 << 20;

pub(super) fn find(memory: &mut Memory, members: &mut Members) -> Option<()> {
    let hrtimer = memory.watch("hrtimer_start", find_hrtimer)?;
    hrtimer.offsets.iter().for_each(|(path, at)| members.set("hrtimer", path, *at));
    if let Some(at) = hrtimer.clock_offset {
        members.set("hrtimer_clock_base", "offset", at);
    }
    let is_function = |word: u64| word.abs_diff(hrtimer.function) < IMAGE_SIZE;
    let mut set = |name, path, at: Option<usize>| at.map(|at| members.set(name, path, at));
    let function = memory.watch("timer_start", |it| find_timer_function(it, is_function));
    set("timer_list", "function", function);
    let function = memory.watch("workqueue_activate_work", |it| find_work_func(it, is_function));
    set("work_struct", "func", function);

    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
    socket.connect(socket.local_addr().ok()?).and_then(|()| socket.set_nonblocking(true)).ok()?;
    let send = |memory: &Memory| {
        let caught = memory.catch(START, || socket.send(&[]));
        let _ = socket.recv(&mut []);
        caught
    };
    let poll = memory.watch("napi_poll", |it| find_poll(it, &send(it)?, is_function));
    set("napi_struct", "poll", poll);
    let (device, name) = memory.watch("net_dev_queue", |it| find_device(it, &send(it)?))?;
    set("sk_buff", "dev", Some(device));
    set("net_device", "name", Some(name))
}

struct Hrtimer {
    offsets: [(&'static str, usize); 5],
    /// `None` on a machine whose wall clock has never been set, and so has no offset to look for.
    clock_offset: Option<usize>,
    /// The address of one of the kernel's functions.
    function: u64,
}

fn now_ns(clock: ClockId) -> i64 {
    let now = clock_gettime(clock);
    now.tv_sec * SECOND + now.tv_nsec as i64
}

fn timespec(ns: i64) -> Timespec {
    Timespec { tv_sec: ns / SECOND, tv_nsec: (ns % SECOND) as _ }
}

/// A time of 0 stops it.
fn arm(timer: &OwnedFd, at_ns: i64) -> rustix::io::Result<Itimerspec> {
    let times = Itimerspec { it_interval: timespec(0), it_value: timespec(at_ns) };
    timerfd_settime(timer, TimerfdTimerFlags::ABSTIME, &times)
}

fn place_of(timer: &Block, ns: i64) -> Option<usize> {
    timer.slots().find(|at| timer.u64(*at) == ns as u64)
}

/// Two timerfds share their function and not their clock. A sleep shares one's clock, and has slack.
fn find_hrtimer(memory: &Memory) -> Option<Hrtimer> {
    let armed = |clock, now_ns: i64| {
        let (timer, at_ns) =
            (timerfd_create(clock, TimerfdFlags::CLOEXEC).ok()?, now_ns + 999 * SECOND);
        let copy = memory.catch(START, || arm(&timer, at_ns))?;
        place_of(&copy, at_ns).map(|_| (timer, copy))
    };
    let (timer, monotonic) = armed(TimerfdClockId::Monotonic, now_ns(ClockId::Monotonic))?;
    let (_, wall) = armed(TimerfdClockId::Realtime, now_ns(ClockId::Realtime))?;
    set_current_timer_slack((SLACK_NS as u64).try_into().ok()).ok()?;
    let due_ns = now_ns(ClockId::Monotonic) + SECOND / 1000;
    let sleep = || clock_nanosleep_absolute(ClockId::Monotonic, &timespec(due_ns));
    let sleep = memory.catch(START, sleep)?;
    let (due, expiry) = (place_of(&sleep, due_ns)?, place_of(&sleep, due_ns + SLACK_NS)?);

    let is_time = |at: usize| [due, expiry].iter().any(|time| (*time..time + 8).contains(&at));
    let shared = |with: &Block, not: &Block| {
        let mut slots = monotonic.slots().filter(|at| *at > expiry && !is_time(*at));
        slots.find(|at| {
            let word = monotonic.pointer(*at);
            // A Thumb function's address is odd.
            memory.is_pointer(word & !3) && word == with.pointer(*at) && word != not.pointer(*at)
        })
    };
    let (function, base) = (shared(&wall, &sleep)?, shared(&sleep, &wall)?);

    // Three flags follow `base`: whether the timer is queued, relative, and soft.
    let state = base + memory.pointer_size();
    let read = || memory.read(monotonic.address, START as usize);
    let (queued, stopped) = (read(), arm(&timer, 0).map(|_| read()).ok()?);
    let flags =
        [queued.u8(state), stopped.u8(state), queued.u8(state + 1), queued.u8(state + 2) & !1];
    (flags == [1, 0, 0, 0]).then_some(())?;

    let [before, wall_ns, after] =
        [ClockId::Monotonic, ClockId::Realtime, ClockId::Monotonic].map(now_ns);
    let offsets = wall_ns - after..=wall_ns - before;
    let clock = memory.read(wall.pointer(base), 128);
    let clock_offset = match offsets.contains(&0) {
        true => None,
        false => Some(clock.slots().find(|at| offsets.contains(&(clock.u64(*at) as i64)))?),
    };
    let offsets = [
        ("_softexpires", due),
        ("node.expires", expiry),
        ("function", function),
        ("base", base),
        ("is_soft", state + 2),
    ];
    Some(Hrtimer { offsets, clock_offset, function: monotonic.pointer(function) })
}

/// Two timeouts, one after the other, have nothing before it in common.
fn find_timer_function(memory: &Memory, is_function: impl Fn(u64) -> bool) -> Option<usize> {
    let (socket, _peer) = UnixDatagram::pair().ok()?;
    socket.set_read_timeout(Some(Duration::from_micros(1))).ok()?;
    let time_out = || memory.catch(5 * memory.pointer_size() as u64, || socket.recv(&mut [0]));
    let (first, second) = (time_out()?, time_out()?);
    let is_it =
        |at: &usize| is_function(first.pointer(*at)) && first.pointer(*at) == second.pointer(*at);
    // The links of its list come first.
    first.slots().skip(2).find(is_it)
}

/// A worker frees a map once it is closed. The item is on no list yet, and its function follows that.
fn find_work_func(memory: &Memory, is_function: impl Fn(u64) -> bool) -> Option<usize> {
    let (map, word) = (sys::create_event_array(1).ok()?, memory.pointer_size());
    let item = memory.catch(4 * word as u64, || drop(map))?;
    let at = item.slots().find(|at| item.has_empty_list(*at))? + 2 * word;
    is_function(item.pointer(at)).then_some(at)
}

/// Only numbers lie between the list of polls, which it has just left, and its function.
fn find_poll(memory: &Memory, napi: &Block, is_function: impl Fn(u64) -> bool) -> Option<usize> {
    let after = napi.slots().find(|at| napi.has_empty_list(*at))? + 2 * memory.pointer_size();
    let at = napi.slots().find(|at| *at >= after && memory.is_pointer(napi.pointer(*at) & !3))?;
    is_function(napi.pointer(at)).then_some(at)
}

/// The offsets of a packet's device, which is its first pointer while it is on no list, and of that device's name.
fn find_device(memory: &Memory, packet: &Block) -> Option<(usize, usize)> {
    let at = packet.slots().find(|at| packet.pointer(*at) != 0)?;
    let device = Some(packet.pointer(at)).filter(|it| memory.is_pointer(*it))?;
    let (device, name) = (memory.read(device, 1024), format!("{:\0<16}", "lo"));
    Some((at, device.slots().find(|at| device.has_text(*at, &name))?))
}
