//! The guest that we run in, and its knobs.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io, thread};

use perf_irq_tests::{Cmd, Context, Result, bail};
use rustix::io::Errno;
use rustix::system::finit_module;
use rustix::thread::{CpuSet, sched_setaffinity};

#[derive(Clone, Copy)]
pub struct Guest {
    /// Three CPUs of a possible four, and no PMU.
    pub x86: bool,
    /// One CPU, which runs an instruction a nanosecond, and an exact PMU.
    pub arm64: bool,
    /// A 32-bit kernel on one CPU, which runs an instruction a nanosecond; no PMU, and 128 MB.
    pub armhf: bool,
    /// /sys/kernel/btf describes the kernel.
    pub btf: bool,
    /// Older than Linux 6.12.
    pub old: bool,
    /// Linux 5.10, which has no tasklet tracepoints.
    pub oldest: bool,
    pub rt: bool,
    /// Handlers are forced into threads.
    pub forced: bool,
    /// The PMU interrupts with a pseudo-NMI.
    pub nmi: bool,
    /// One of Debian's kernels. The lab's own is small: it has no kprobes or veth, for example.
    pub debian: bool,
    /// Linux 7.3 or later, whose tracepoints can be preempted.
    pub newest: bool,
    /// It has a virtio disk and an NVMe drive.
    pub disks: bool,
    pub variant: Option<Variant>,
}

/// A guest that runs only the tests that name it in `on!`.
#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    /// The CPUs run at the same time, not in turns.
    Parallel,
    /// `idle=poll`: an idle CPU needs no IPI to wake it.
    Poll,
    /// `nohz_full` and `isolcpus` on [`ISOLATED_CPU`].
    Nohz,
    /// arm64, with the native ABI patched in.
    Native,
    /// Static programs and busybox alone: for RISC-V, or for 32-bit Arm on the armhf kernel or an arm64 one.
    Board,
}

pub const ISOLATED_CPU: u32 = 2;

/// What can stand before `=>` in `on!`.
pub trait Applies {
    fn here(self) -> bool;
}

impl Applies for bool {
    fn here(self) -> bool {
        self && Guest::this().variant.is_none()
    }
}

impl Applies for Variant {
    fn here(self) -> bool {
        Guest::this().variant == Some(self)
    }
}

impl Applies for (Variant, bool) {
    fn here(self) -> bool {
        self.0.here() && self.1
    }
}

impl Guest {
    pub fn detect() -> Option<Self> {
        let parameters = fs::read_to_string("/proc/cmdline").ok()?;
        let name = parameters.split_whitespace().find_map(|p| p.strip_prefix("perf_irq_lab="))?;
        Some(Self::named(name))
    }

    pub fn named(name: &str) -> Self {
        let has = |part| name.split('-').any(|word| word == part);
        let variants = [
            ("parallel", Variant::Parallel),
            ("poll", Variant::Poll),
            ("nohz", Variant::Nohz),
            ("native", Variant::Native),
            ("armhf", Variant::Board),
            ("compat", Variant::Board),
            ("riscv64", Variant::Board),
        ];
        Self {
            x86: has("x86"),
            arm64: has("arm64"),
            armhf: has("armhf"),
            btf: !has("nobtf") && !has("armhf"),
            old: has("6.1") || has("5.10"),
            oldest: has("5.10"),
            rt: has("rt"),
            forced: has("rt") || has("threadirqs"),
            nmi: has("nmi"),
            debian: !has("nmi") && !has("native"),
            newest: has("7.3"),
            disks: fs::exists("/lab/disks").unwrap_or(false),
            variant: variants.into_iter().find(|(word, _)| has(word)).map(|(_, variant)| variant),
        }
    }

    pub fn this() -> Self {
        Self::detect().expect("tests run only in a guest")
    }

    /// Whether the kernel can preempt our programs, and then skips the next one on that CPU.
    pub fn preempts_programs(self) -> bool {
        self.rt && self.newest
    }

    /// The CPU to aim interrupts at: not CPU 0, where there is a choice.
    pub fn target_cpu(self) -> u32 {
        u32::from(self.x86)
    }
}

pub fn write(path: &str, value: impl ToString) -> Result {
    fs::write(path, value.to_string()).with_context(|| format!("can't write {path}"))
}

/// Loads a group of the kernel's own drivers, such as `veth`. They stay loaded.
pub fn load_drivers(group: &str) -> Result {
    let mut files = fs::read_dir(format!("/lab/{group}"))?.collect::<io::Result<Vec<_>>>()?;
    files.sort_by_key(fs::DirEntry::file_name);
    for file in files {
        match finit_module(fs::File::open(file.path())?, c"", 0) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => bail!("can't load {}: {error}", file.path().display()),
        }
    }
    Ok(())
}

/// A kernel setting that goes back to its old value when this is dropped.
pub struct Setting {
    path: String,
    old: String,
}

impl Setting {
    pub fn new(path: &str, value: impl ToString) -> Result<Self> {
        let old = fs::read_to_string(path).with_context(|| format!("can't read {path}"))?;
        write(path, value)?;
        Ok(Self { path: path.into(), old })
    }

    pub fn offline(cpu: u32) -> Result<Self> {
        Self::new(&format!("/sys/devices/system/cpu/cpu{cpu}/online"), 0)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        write(&self.path, &self.old).expect("the old value is still valid");
    }
}

/// Runs `work` on a thread that is bound to one CPU.
pub fn on_cpu<T: Send>(cpu: u32, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pinned = move || {
        let mut cpus = CpuSet::new();
        cpus.set(cpu as usize);
        sched_setaffinity(None, &cpus)?;
        work()
    };
    thread::scope(|scope| scope.spawn(pinned).join().expect("the work does not panic"))
}

/// Runs `first` on another thread while this one runs `second`.
pub fn together(first: impl FnOnce() -> Result + Send, second: impl FnOnce() -> Result) -> Result {
    thread::scope(|scope| {
        let first = scope.spawn(first);
        second().and(first.join().expect("the work does not panic"))
    })
}

/// Repeats `step` on one CPU for as long as `work` takes.
pub fn beside(cpu: u32, step: impl Fn() -> Result + Sync, work: impl FnOnce() -> Result) -> Result {
    let done = AtomicBool::new(false);
    let repeat = || {
        while !done.load(Ordering::Relaxed) {
            step()?;
        }
        Ok(())
    };
    together(
        || on_cpu(cpu, repeat),
        || {
            let result = work();
            done.store(true, Ordering::Relaxed);
            result
        },
    )
}

/// The kernel's own tracer, as a witness that shares nothing with perf-irq.
///
/// It has a mount of its own, so that perf-irq still has to mount tracefs for itself.
pub struct Ftrace {
    mount: PathBuf,
}

impl Ftrace {
    pub fn new() -> Result<Self> {
        let mount = PathBuf::from("/tmp/ftrace");
        fs::create_dir_all(&mount)?;
        Cmd::new("mount").words("-t tracefs none").arg(&mount).run()?.ok()?;
        fs::create_dir(mount.join("instances/lab"))?;
        Ok(Self { mount })
    }

    pub fn set(&self, file: &str, value: impl ToString) -> Result {
        write(&format!("{}/instances/lab/{file}", self.mount.display()), value)
    }

    /// Stops tracing, and returns the events.
    pub fn finish(&self) -> Result<Vec<String>> {
        self.set("tracing_on", 0)?;
        let text = fs::read_to_string(self.mount.join("instances/lab/trace"))?;
        Ok(text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect())
    }
}

impl Drop for Ftrace {
    fn drop(&mut self) {
        fs::remove_dir(self.mount.join("instances/lab")).expect("nothing holds the instance");
        let _ = Cmd::new("umount").arg(&self.mount).run();
    }
}
