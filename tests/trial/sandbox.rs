//! A network namespace with a veth pair, and a /run of its own for the journal.

use std::fs;
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use perf_irq_tests::{Cmd, Result, Running, binary, need, scratch_dir, skip, wait_until};
use tempfile::TempDir;

/// Makes this program a workload that sends datagrams from `tx` to `rx`.
pub const SEND: &str = "send";
/// No probes and no waiting.
pub const QUICK: &str = "--backend proc --pause 0";
pub const TIMEOUT: &str = "/sys/class/net/rx/gro_flush_timeout";
pub const DEFERRALS: &str = "/sys/class/net/rx/napi_defer_hard_irqs";
pub const JOURNAL: &str = "/run/perf-irq-try/journal";

pub fn is_soak() -> bool {
    std::env::var_os("PERF_IRQ_SOAK").is_some()
}

/// It ends with the process that holds it.
pub struct Sandbox {
    pub holder: Running,
    pub directory: TempDir,
}

impl Sandbox {
    /// Nobody has 10.9.0.2, so what is sent there arrives at `rx` and goes no further.
    pub fn new() -> Result<Self> {
        const SET_UP: &str = "mount -t sysfs sys /sys; mount -t tmpfs run /run
            queues='numrxqueues 2 numtxqueues 2'
            ip link add name tx $queues address 02:00:00:00:00:01 type veth peer name rx $queues address 02:00:00:00:00:01
            ip address add 10.9.0.1/24 dev tx; ip link set dev tx arp off up; ip link set dev rx up
            echo ready; read -r line";
        need::root()?;
        ["ip", "nsenter", "unshare"].into_iter().try_for_each(|tool| need::tool(tool).map(drop))?;
        if Cmd::new("unshare").words("-n -m ip link add type veth").run()?.code != Some(0) {
            return skip("needs a network namespace with veths");
        }
        let mut holder = Cmd::new("unshare").words("-n -m sh -ec").arg(SET_UP).spawn()?;
        holder.wait_for("ready")?;
        Ok(Self { holder, directory: scratch_dir()? })
    }

    /// Starts a command line in the namespaces that `flags` name.
    pub fn enter(&self, flags: &str) -> Cmd {
        let enter = Cmd::new("nsenter").words(&format!("-t {} {flags}", self.holder.pid()));
        enter.arg(format!("--wd={}", self.directory.path().display()))
    }

    pub fn trial(&self, words: &str) -> Cmd {
        self.enter("-n -m").arg(binary()).arg("try").words(words)
    }

    /// A trial whose workload is a shell script.
    pub fn trial_of(&self, words: &str, script: &str) -> Cmd {
        self.trial(words).args(["--", "sh", "-c", script])
    }

    pub fn shell(&self, script: &str) -> Result<String> {
        Ok(self.enter("-n -m").args(["sh", "-ec", script]).run()?.ok()?.stdout)
    }

    /// A file as the sandbox sees it.
    pub fn path(&self, file: &str) -> PathBuf {
        format!("/proc/{}/root{file}", self.holder.pid()).into()
    }

    pub fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(self.path(file))?.trim().into())
    }

    pub fn await_value(&self, file: &str, value: &str) -> Result {
        wait_until(&format!("{value} in {file}"), || Ok(self.read(file)? == value))
    }

    /// Waits until neither a trial nor a guardian has the lock.
    pub fn await_end(&self) -> Result {
        match fs::File::open(self.path("/run/perf-irq-try/lock")) {
            Ok(lock) => wait_until("the lock", || Ok(lock.try_lock().is_ok())),
            Err(_) => Ok(()),
        }
    }
}

/// The arguments after [`SEND`] are a count, and a pause between datagrams in microseconds.
pub fn send() -> ExitCode {
    let numbers: Vec<u64> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let socket = UdpSocket::bind("10.9.0.1:0").expect("it runs in the sandbox");
    for _ in 0..numbers[0] {
        socket.send_to(&[0], "10.9.0.2:9").expect("the veth is up");
        std::thread::sleep(Duration::from_micros(numbers[1]));
    }
    ExitCode::SUCCESS
}
