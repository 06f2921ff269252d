//! The three system calls that counters make, and a way for tests to replace them.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;

/// The third argument of an ioctl.
#[derive(Debug)]
pub enum IoctlArg<'a> {
    /// A number; 0 is also the null pointer.
    Value(usize),
    /// A pointer to these bytes.
    Bytes(&'a mut [u8]),
}

/// A stand-in for the kernel. It sees the very bytes and numbers that the kernel would.
pub trait Syscalls: Send + Sync {
    /// perf_event_open(2).
    fn open(
        &self,
        attr: &[u8],
        pid: i32,
        cpu: i32,
        leader: RawFd,
        flags: u64,
    ) -> io::Result<OwnedFd>;
    /// ioctl(2).
    fn ioctl(&self, fd: RawFd, request: u32, arg: IoctlArg<'_>) -> io::Result<()>;
    /// read(2).
    fn read(&self, fd: RawFd, buffer: &mut [u8]) -> io::Result<usize>;
}

thread_local! {
    static STAND_IN: RefCell<Kernel> = const { RefCell::new(Kernel(None)) };
}

/// Runs `body`; the counters that it opens on this thread talk to `kernel` for all their life.
pub fn with_syscalls<T>(kernel: Arc<dyn Syscalls>, body: impl FnOnce() -> T) -> T {
    struct Restore(Kernel);
    impl Drop for Restore {
        fn drop(&mut self) {
            STAND_IN.set(self.0.clone());
        }
    }
    let _restore = Restore(STAND_IN.replace(Kernel(Some(kernel))));
    body()
}

/// The real kernel, or a stand-in.
#[derive(Clone)]
pub(super) struct Kernel(Option<Arc<dyn Syscalls>>);

impl Kernel {
    pub fn current() -> Self {
        STAND_IN.with_borrow(Self::clone)
    }

    pub fn open(
        &self,
        attr: &crate::Attr,
        (pid, cpu): (i32, i32),
        leader: RawFd,
        flags: u64,
    ) -> io::Result<OwnedFd> {
        let mut bytes = attr.to_bytes(crate::Attr::SIZE);
        if let Some(stand_in) = &self.0 {
            return stand_in.open(&bytes, pid, cpu, leader, flags);
        }
        let (attr, flags) = (bytes.as_mut_ptr(), flags as libc::c_ulong);
        // SAFETY: `attr` is writable and as long as its own size field says.
        match unsafe { libc::syscall(libc::SYS_perf_event_open, attr, pid, cpu, leader, flags) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the call returned a new descriptor, which nothing else owns.
            fd => Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }),
        }
    }

    /// # Safety
    ///
    /// `arg` must be what `request` expects, and as long as the kernel will read or write.
    #[inline]
    pub unsafe fn ioctl(
        &self,
        fd: BorrowedFd<'_>,
        request: u32,
        arg: IoctlArg<'_>,
    ) -> io::Result<()> {
        if let Some(stand_in) = &self.0 {
            return stand_in.ioctl(fd.as_raw_fd(), request, arg);
        }
        let arg = match arg {
            IoctlArg::Value(value) => std::ptr::without_provenance_mut(value),
            IoctlArg::Bytes(bytes) => bytes.as_mut_ptr(),
        };
        // SAFETY: the caller vouches for the argument.
        match unsafe { libc::ioctl(fd.as_raw_fd(), request as libc::Ioctl, arg) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    pub fn read(&self, fd: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize> {
        match &self.0 {
            Some(stand_in) => stand_in.read(fd.as_raw_fd(), buffer),
            None => Ok(rustix::io::read(fd, buffer)?),
        }
    }
}
