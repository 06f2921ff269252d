//! Two network namespaces, and veth pairs that carry traffic from one to the other.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::thread;
use std::time::Duration;

use perf_irq_tests::{Cmd, Context, Result, Running, ensure};
use rustix::thread::move_into_link_name_space;

use crate::empty_pair::{PROG_LOAD, bpf};
use crate::machine::{load_drivers, together};

/// It ends with the process that holds it.
pub struct Namespace(Running);

impl Namespace {
    fn new() -> Result<Self> {
        // IPv6 would send packets of its own accord.
        let script = "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6 &&
            mount -t sysfs sys /sys && echo ready && read -r line";
        let mut holder = Cmd::new("unshare").words("-n -m sh -c").arg(script).spawn()?;
        holder.wait_for("ready")?;
        Ok(Self(holder))
    }

    /// A file as this namespace sees it.
    fn path(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.0.pid())
    }

    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let entered = || {
            move_into_link_name_space(File::open(self.path("ns/net"))?.as_fd(), None)?;
            work()
        };
        thread::scope(|scope| scope.spawn(entered).join().expect("the work does not panic"))
    }

    pub fn shell(&self, script: &str) -> Result {
        self.enter(|| Cmd::new("sh").args(["-ec", script]).run()?.ok().map(drop))
    }

    /// The packets that a device has received, by its own counter.
    pub fn received(&self, device: &str) -> Result<u64> {
        let counter = self.path(&format!("root/sys/class/net/{device}/statistics/rx_packets"));
        Ok(fs::read_to_string(counter)?.trim().parse()?)
    }

    /// Has RPS hand a device's packets to the CPUs of `mask`.
    pub fn steer(&self, device: &str, mask: u64) -> Result {
        let file = self.path(&format!("root/sys/class/net/{device}/queues/rx-0/rps_cpus"));
        Ok(fs::write(file, format!("{mask:x}"))?)
    }

    /// Runs an XDP program that passes every packet, until the descriptor is dropped.
    pub fn attach_xdp(&self, device: &str) -> Result<OwnedFd> {
        const LINK_CREATE: u32 = 28;
        const PROGRAM_TYPE: u64 = 6;
        const ATTACH_TYPE: u64 = 37;
        const RETURN_PASS: [u64; 2] = [0xb7 | 2 << 32, 0x95];
        let index = fs::read_to_string(self.path(&format!("root/sys/class/net/{device}/ifindex")))?;
        let (index, code) = (index.trim().parse::<u64>()?, RETURN_PASS);
        let license = c"Dual MIT/GPL".as_ptr() as u64;
        let program = bpf(PROG_LOAD, &[PROGRAM_TYPE | 2 << 32, code.as_ptr() as u64, license])?;
        let link = [program.as_raw_fd() as u64 | index << 32, ATTACH_TYPE];
        self.enter(|| Ok(bpf(LINK_CREATE, &link)?))
    }

    /// The packets that have reached IP. What GRO merged is one.
    pub fn delivered(&self) -> Result<u64> {
        let table = fs::read_to_string(self.path("net/snmp"))?;
        let mut columns = table.lines().map(|line| line.split(' '));
        let mut ip = columns.next().context("no names")?.zip(columns.next().context("no values")?);
        Ok(ip.find(|(name, _)| *name == "InReceives").context("no InReceives")?.1.parse()?)
    }
}

/// How a device's packets get up the stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Backlog,
    Gro,
    Threaded,
}

pub struct Network {
    pub senders: Namespace,
    pub receivers: Namespace,
}

impl Network {
    pub fn new() -> Result<Self> {
        load_drivers("veth")?;
        Ok(Self { senders: Namespace::new()?, receivers: Namespace::new()? })
    }

    /// Adds `txNUMBER` and `rxNUMBER`. The mode is that of the second.
    pub fn pair(&self, number: u8, mode: Mode) -> Result<Pair<'_>> {
        let (tx, rx) = (format!("tx{number}"), format!("rx{number}"));
        // With one address for both ends there is no need for ARP, which sends when it likes.
        let set_up = |device: &str, host: u8| {
            format!(
                "ip link set {device} address 02:00:00:00:00:01 arp off up
                ip address add 10.0.{number}.{host}/24 dev {device}"
            )
        };
        self.senders.shell(&format!(
            "ip link add name {tx} type veth
            ip link set veth0 name {rx}
            ip link set {rx} netns {}
            {}",
            self.receivers.0.pid(),
            set_up(&tx, 1)
        ))?;
        self.receivers.shell(&set_up(&rx, 2))?;
        if mode != Mode::Backlog {
            // veth keeps a sender that does TSO on the backlog.
            self.senders.shell(&format!("ethtool -K {tx} tso off"))?;
            self.receivers.shell(&format!("ethtool -K {rx} gro on"))?;
        }
        if mode == Mode::Threaded {
            fs::write(self.receivers.path(&format!("root/sys/class/net/{rx}/threaded")), "1")?;
        }
        Ok(Pair { network: self, address: format!("10.0.{number}.2:0"), mode, tx, rx })
    }
}

pub struct Pair<'a> {
    network: &'a Network,
    address: String,
    pub mode: Mode,
    pub tx: String,
    pub rx: String,
}

impl Pair<'_> {
    /// A sender, and the receiver that it is connected to.
    pub fn sockets(&self) -> Result<(UdpSocket, UdpSocket)> {
        let receiver = self.network.receivers.enter(|| Ok(UdpSocket::bind(&self.address)?))?;
        let sender = self.network.senders.enter(|| Ok(UdpSocket::bind("0.0.0.0:0")?))?;
        sender.connect(receiver.local_addr()?)?;
        receiver.set_read_timeout(Some(Duration::from_secs(30)))?;
        Ok((sender, receiver))
    }

    /// Sends each datagram once the last has arrived.
    pub fn datagrams(&self, count: u64) -> Result {
        let (sender, receiver) = self.sockets()?;
        for _ in 0..count {
            sender.send(&[0])?;
            receiver.recv(&mut [0])?;
        }
        Ok(())
    }

    /// Sends over TCP, whose segments GRO can merge, and whose acknowledgements come back.
    pub fn stream(&self, bytes: usize) -> Result {
        let listener = self.network.receivers.enter(|| Ok(TcpListener::bind(&self.address)?))?;
        let address = listener.local_addr()?;
        let mut sender = self.network.senders.enter(|| Ok(TcpStream::connect(address)?))?;
        let mut receiver = listener.accept()?.0;
        together(
            move || Ok(sender.write_all(&vec![0; bytes])?),
            move || {
                ensure!(io::copy(&mut receiver, &mut io::sink())? == bytes as u64);
                Ok(())
            },
        )
    }
}
