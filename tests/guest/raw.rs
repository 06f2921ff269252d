//! The little that the tests do below the product's level: a known loop, and BPF of their own.

use std::arch::asm;
use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::{fs, io};

use perf_core::{Attr, Counter, OpenOptions};
use perf_irq_tests::{Context, Result};

/// Runs `instructions` instructions, which must be even, and a constant few more.
#[inline(never)]
pub fn spin(instructions: u64) {
    let turns = (instructions / 2 + 1) as usize;
    // SAFETY: the loop touches only its own register and the flags.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        asm!("2: subs {0}, {0}, #1", "b.ne 2b", inout(reg) turns => _, options(nomem, nostack));
        #[cfg(target_arch = "arm")]
        asm!("2: subs {0}, {0}, #1", "bne 2b", inout(reg) turns => _, options(nomem, nostack));
        #[cfg(target_arch = "riscv64")]
        asm!("2: addi {0}, {0}, -1", "bnez {0}, 2b", inout(reg) turns => _, options(nomem, nostack));
        #[cfg(target_arch = "x86_64")]
        asm!("2: dec {0}", "jnz 2b", inout(reg) turns => _, options(nomem, nostack));
    }
}

/// Gives the calling thread a real-time priority above that of interrupt threads.
pub fn outrank_interrupt_threads() -> io::Result<()> {
    set_priority(0, 90)
}

/// Gives the kernel's softirq threads the priority of interrupt threads, so that neither preempts
/// the other. Since Linux 7.0 a program can be preempted, and the kernel then skips its next run.
/// perf-irq counts that as a loss, and a test of exact counts must not meet it.
pub fn level_softirq_threads() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc")?.flatten() {
        let comm = std::fs::read_to_string(entry.path().join("comm")).unwrap_or_default();
        if ["ktimers/", "ksoftirqd/", "rcuc/"].iter().any(|name| comm.starts_with(name))
            && let Ok(thread) = entry.file_name().to_string_lossy().parse()
        {
            set_priority(thread, 50)?;
        }
    }
    Ok(())
}

fn set_priority(thread: libc::pid_t, sched_priority: i32) -> io::Result<()> {
    let priority = libc::sched_param { sched_priority };
    // SAFETY: the parameter outlives the call.
    let result = unsafe { libc::sched_setscheduler(thread, libc::SCHED_FIFO, &priority) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Has the kernel cut what this socket sends into datagrams of `size` bytes.
pub fn segment_datagrams(socket: &impl AsRawFd, size: libc::c_int) -> io::Result<()> {
    let (value, length) = ((&raw const size).cast(), size_of_val(&size) as libc::socklen_t);
    // SAFETY: the value has that length, and outlives the call.
    let result = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_UDP, libc::UDP_SEGMENT, value, length)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Makes the `bpf` system call fail, here and in all that we start.
pub fn forbid_bpf() -> io::Result<()> {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_bpf as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program and its filter outlive the call.
    let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The errno of PERF_EVENT_IOC_SET_HARDIRQ, or 0. No words make a null pointer.
pub fn set_hardirq(counter: &Counter, words: &[i64]) -> i32 {
    let argument = if words.is_empty() { std::ptr::null() } else { words.as_ptr() };
    // SAFETY: the kernel only reads the argument, and fails where it can't.
    let result = unsafe { libc::ioctl(counter.as_fd().as_raw_fd(), 0x8008_2408, argument) };
    if result == 0 { 0 } else { io::Error::last_os_error().raw_os_error().unwrap_or(-1) }
}

const KPROBE: u32 = 2;
const RAW_TRACEPOINT: u32 = 17;
const RETURN_ZERO: [u64; 2] = [0xb7, 0x95];

const fn call(helper: u64) -> u64 {
    helper << 32 | 0x85
}

/// The start of `union bpf_attr`, as BPF_PROG_LOAD reads it.
#[repr(C)]
struct Load {
    kind: u32,
    length: u32,
    code: u64,
    license: u64,
    log_level: u32,
    log_size: u32,
    log: u64,
}

/// Returns the program, or the verifier's log.
fn load(kind: u32, code: &[u64]) -> std::result::Result<OwnedFd, String> {
    const BPF_PROG_LOAD: libc::c_long = 5;
    let mut log = vec![0u8; 1 << 20];
    let request = Load {
        kind,
        length: code.len() as u32,
        code: code.as_ptr() as u64,
        license: c"Dual MIT/GPL".as_ptr() as u64,
        log_level: 1,
        log_size: log.len() as u32,
        log: log.as_mut_ptr() as u64,
    };
    // SAFETY: every pointer in the request is valid for its stated length during the call.
    let fd = unsafe { libc::syscall(libc::SYS_bpf, BPF_PROG_LOAD, &request, size_of::<Load>()) };
    if fd < 0 {
        return Err(CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into());
    }
    // SAFETY: the kernel just gave us this descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// Whether BPF programs can learn a counter's running time on this kernel.
pub fn has_read_value_helper() -> bool {
    // The call lacks its arguments, which the verifier notices only if it knows the helper.
    let code = [call(55), RETURN_ZERO[0], RETURN_ZERO[1]];
    load(RAW_TRACEPOINT, &code).is_err_and(|log| log.contains("R1 type=ctx") || log.contains("R2"))
}

/// Attaches a slow BPF program to a kernel function, as another tool might, until it is dropped.
pub fn slow_kprobe(function: &CStr) -> Result<Counter> {
    const KTIME_GET_NS: u64 = 5;
    let code: Vec<_> = [call(KTIME_GET_NS); 200].into_iter().chain(RETURN_ZERO).collect();
    let program = load(KPROBE, &code).map_err(io::Error::other).context("can't load the kprobe")?;
    let kind = fs::read_to_string("/sys/bus/event_source/devices/kprobe/type")?.trim().parse()?;
    let mut attr = Attr::new(kind, 0);
    attr.config1 = function.as_ptr() as u64;
    let kprobe = OpenOptions::cpu(0).open_attr(&attr)?;
    kprobe.set_bpf(program.as_fd())?;
    Ok(kprobe)
}
