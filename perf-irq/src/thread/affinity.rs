//! Where our own threads run. `rustix` stops at 1024 CPUs, so this makes the calls itself.
#![allow(unsafe_code)]

use perf_core::CpuSet;
use rustix::thread::gettid;

/// Twice the most CPUs that a kernel can be built for.
type Mask = [u64; 256];

/// Gives a thread its CPUs back when dropped.
#[derive(Debug)]
pub(crate) struct KeptOff {
    thread: libc::pid_t,
    before: CpuSet,
}

impl KeptOff {
    /// Leaves the thread where it is, until [`bind`](Self::bind).
    pub fn calling_thread() -> Self {
        Self { thread: gettid().as_raw_pid(), before: allowed() }
    }

    pub fn before(&self) -> &CpuSet {
        &self.before
    }

    pub fn bind(&self, cpus: &CpuSet) {
        set(self.thread, cpus);
    }
}

impl Drop for KeptOff {
    fn drop(&mut self) {
        // The thread may have ended, and its id gone to another process.
        if std::path::Path::new("/proc/self/task").join(self.thread.to_string()).exists() {
            set(self.thread, &self.before);
        }
    }
}

/// Moves the calling thread off `cpus`, if it has anywhere else to run.
pub(crate) fn keep_off(cpus: &CpuSet) -> Option<KeptOff> {
    let before = allowed();
    set(0, &before.difference(cpus)).then(|| KeptOff { thread: gettid().as_raw_pid(), before })
}

/// Binds the calling thread to one CPU; false if it may not run there.
pub(crate) fn pin(cpu: u32) -> bool {
    set(0, &[cpu].into_iter().collect())
}

/// The online CPUs that the calling thread may run on.
pub(crate) fn allowed() -> CpuSet {
    let mut mask: Mask = [0; _];
    // SAFETY: the size is that of `mask`.
    unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) };
    (0..64 * mask.len())
        .filter(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 != 0)
        .map(|cpu| cpu as u32)
        .collect()
}

fn set(thread: libc::pid_t, cpus: &CpuSet) -> bool {
    let mut mask: Mask = [0; _];
    for cpu in cpus.iter() {
        if let Some(word) = mask.get_mut(cpu as usize / 64) {
            *word |= 1 << (cpu % 64);
        }
    }
    // SAFETY: the size is that of `mask`.
    unsafe { libc::sched_setaffinity(thread, size_of::<Mask>(), mask.as_ptr().cast()) == 0 }
}
