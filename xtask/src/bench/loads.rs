//! Loads that have the kernel run one kind of thing many times, on the caller's CPU.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};

/// How many there are in a batch.
pub const UNITS: u32 = 500;

/// Runs a batch, and returns how long it took.
type Batch = Box<dyn FnMut() -> Result<Duration>>;

/// Sets a load up.
pub type Load = fn() -> Result<Batch>;

/// Each datagram to our own socket runs one NET_RX softirq, with one poll of the backlog.
pub fn datagrams() -> Result<Batch> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    Ok(Box::new(move || {
        let started = Instant::now();
        for _ in 0..UNITS {
            socket.send(&[0])?;
            socket.recv(&mut [0])?;
        }
        Ok(started.elapsed())
    }))
}

/// Two threads on one CPU pass a byte back and forth, so each wakes the other in turn.
pub fn wakeups() -> Result<Batch> {
    let ((mut there, mut ask), (mut back, mut answer)) = (io::pipe()?, io::pipe()?);
    std::thread::spawn(move || {
        while there.read_exact(&mut [0]).is_ok() && answer.write_all(&[0]).is_ok() {}
    });
    Ok(Box::new(move || {
        let started = Instant::now();
        for _ in 0..UNITS / 2 {
            ask.write_all(&[0])?;
            back.read_exact(&mut [0])?;
        }
        Ok(started.elapsed())
    }))
}

/// Timers that are all due at once, so that one interrupt runs every callback.
pub fn hrtimers() -> Result<Batch> {
    timers(false)
}

/// The same, with the time that arming them takes.
pub fn armed_hrtimers() -> Result<Batch> {
    timers(true)
}

fn timers(with_arming: bool) -> Result<Batch> {
    const TIME_TO_SET: Duration = Duration::from_millis(2);
    let create = |_| timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK);
    let timers = (0..UNITS).map(create).collect::<Result<Vec<_>, _>>()?;
    let now = || Duration::try_from(clock_gettime(ClockId::Monotonic));
    Ok(Box::new(move || {
        let due = now()? + TIME_TO_SET;
        let once = Itimerspec { it_interval: Timespec::default(), it_value: due.try_into()? };
        for timer in &timers {
            timerfd_settime(timer, TimerfdTimerFlags::ABSTIME, &once)?;
        }
        let set = now()?;
        let arming = if with_arming { set + TIME_TO_SET - due } else { Duration::ZERO };
        // They expire in the order in which they were set.
        let last = timers.last().context("no timer")?;
        while rustix::io::read(last, &mut [0; 8]) == Err(rustix::io::Errno::AGAIN) {}
        Ok(if set < due { now()? - due + arming } else { Duration::MAX })
    }))
}

/// Each asynchronous fsync is one work item, and on a file in memory it has nothing to do.
pub fn work_items() -> Result<Batch> {
    const IOCB_CMD_FSYNC: u64 = 2;
    let (file, context) = (memfd_create("bench", MemfdFlags::CLOEXEC)?, AioContext::new()?);
    Ok(Box::new(move || {
        // A `struct iocb` on a little-endian machine, and room for each `struct io_event`.
        let request = [0, 0, IOCB_CMD_FSYNC | (file.as_raw_fd() as u64) << 32, 0, 0, 0, 0, 0];
        let mut requests = [request; UNITS as usize];
        let pointers = requests.each_mut().map(|request| request.as_mut_ptr());
        let mut events = [[0u64; 4]; UNITS as usize];
        let (id, count, started) = (context.id(), libc::c_long::from(UNITS), Instant::now());
        // SAFETY: both arrays have `count` entries of the kernel's size, and outlive the calls.
        let done = unsafe {
            let submitted = libc::syscall(libc::SYS_io_submit, id, count, pointers.as_ptr());
            libc::syscall(libc::SYS_io_getevents, id, submitted, count, events.as_mut_ptr(), 0usize)
        };
        ensure!(done == count, "asynchronous fsync failed: {}", io::Error::last_os_error());
        Ok(started.elapsed())
    }))
}

struct AioContext(libc::c_ulong);

impl AioContext {
    fn new() -> Result<Self> {
        let mut id: libc::c_ulong = 0;
        // SAFETY: the kernel writes one `aio_context_t`.
        let result = unsafe { libc::syscall(libc::SYS_io_setup, UNITS, &raw mut id) };
        ensure!(result == 0, "no asynchronous I/O: {}", io::Error::last_os_error());
        Ok(Self(id))
    }

    fn id(&self) -> libc::c_ulong {
        self.0
    }
}

impl Drop for AioContext {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_io_destroy, self.0) };
    }
}
