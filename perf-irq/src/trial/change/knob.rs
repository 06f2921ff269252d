//! One value in the kernel, and how it is read and written. Paths come from here alone.
//!
//! Values are text in one spelling, so that equal values are equal strings. CPUs are lists.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

use super::device::NetDevice;
use super::ethtool::{self, Coalescing};
use super::sysctl;
use super::task::Task;
use crate::CpuSet;
use crate::format::escape::shell_word;

pub(super) const NO_CPUS: &str = "none";
pub(super) const DISKS: &str = "/sys/block";
pub(super) const WORKQUEUES: &str = "/sys/devices/virtual/workqueue";
const ADAPTIVE: &str = " (adaptive)";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Knob {
    Line(u32),
    Thread(Task),
    Workqueue,
    /// The inode of its directory tells it from a later disk of its name.
    Disk {
        name: String,
        inode: u64,
    },
    Sysctl(String),
    Net(NetDevice, NetKnob),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum NetKnob {
    Rps(u32),
    Xps(u32),
    Threaded,
    GroFlushTimeout,
    DeferHardIrqs,
    Gro,
    RxUsecs,
}

impl Knob {
    /// `None` if its line, thread, device or queue is gone.
    pub fn read(&self) -> io::Result<Option<String>> {
        match self.read_value() {
            Err(error) if self.is_gone(&error) => Ok(None),
            value => value.map(Some),
        }
    }

    fn read_value(&self) -> io::Result<String> {
        match self {
            Self::Thread(task) => task.scheduling(),
            Self::Net(device, NetKnob::Gro) => {
                Ok(if ethtool::gro(device.index)? { "on" } else { "off" }.into())
            }
            Self::Net(device, NetKnob::RxUsecs) => {
                let Coalescing { usecs, is_adaptive } = ethtool::coalescing(device.index)?;
                Ok(format!("{usecs}{}", if is_adaptive { ADAPTIVE } else { "" }))
            }
            _ => {
                let text = fs::read_to_string(self.file()?.ok_or(io::ErrorKind::InvalidInput)?)?;
                if self.is_mask() { list_of(text.trim()) } else { Ok(text.trim().into()) }
            }
        }
    }

    /// A file is also missing where /proc or /sys is not mounted, and that proves nothing.
    fn is_gone(&self, error: &io::Error) -> bool {
        let witness = match self {
            Self::Line(_) => "/proc/irq",
            Self::Thread(_) => "/proc/2",
            Self::Disk { .. } => DISKS,
            // Here ENOENT is a kernel without ethtool's netlink family.
            Self::Net(_, NetKnob::Gro | NetKnob::RxUsecs) => {
                return error.raw_os_error() == Some(libc::ENODEV);
            }
            Self::Net(..) => "/sys/class/net",
            Self::Workqueue | Self::Sysctl(_) => return false,
        };
        matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV | libc::ESRCH))
            && Path::new(witness).exists()
    }

    pub fn write(&self, value: &str) -> io::Result<()> {
        match self {
            Self::Thread(task) => task.set_scheduling(value),
            Self::Net(device, NetKnob::Gro) => ethtool::set_gro(device.index, value == "on"),
            Self::Net(device, NetKnob::RxUsecs) => {
                let usecs = value.trim_end_matches(ADAPTIVE).parse().map_err(io::Error::other)?;
                let is_adaptive = value.ends_with(ADAPTIVE);
                ethtool::set_coalescing(device.index, Coalescing { usecs, is_adaptive })
            }
            _ => {
                let mut file = self.open()?.ok_or(io::ErrorKind::InvalidInput)?;
                file.write_all(self.as_written(value).as_bytes())
            }
        }
    }

    /// Finds out whether it can be written, and changes nothing.
    pub fn check_writable(&self) -> io::Result<()> {
        match (self.open()?, self) {
            // The kernel refuses a line that it manages before it refuses what is no list.
            (Some(mut file), Self::Line(_)) => match file.write(b"?") {
                Err(error) if error.raw_os_error() != Some(libc::EINVAL) => Err(error),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    fn open(&self) -> io::Result<Option<fs::File>> {
        self.file()?.map(|path| fs::OpenOptions::new().write(true).open(path)).transpose()
    }

    /// `None` for those that are no file.
    fn file(&self) -> io::Result<Option<PathBuf>> {
        Ok(Some(match self {
            Self::Thread(_) | Self::Net(_, NetKnob::Gro | NetKnob::RxUsecs) => return Ok(None),
            Self::Line(irq) => format!("/proc/irq/{irq}/smp_affinity_list").into(),
            Self::Workqueue => Path::new(WORKQUEUES).join("cpumask"),
            Self::Disk { name, inode } => {
                if disk_inode(name)? != *inode {
                    return Err(io::Error::from_raw_os_error(libc::ENODEV));
                }
                Path::new(DISKS).join(name).join("queue/rq_affinity")
            }
            Self::Sysctl(name) => {
                sysctl::range(name).ok_or(io::ErrorKind::InvalidInput)?;
                Path::new("/proc/sys").join(name.replace('.', "/"))
            }
            Self::Net(device, knob) => device.directory()?.join(match knob {
                NetKnob::Rps(queue) => format!("queues/rx-{queue}/rps_cpus"),
                NetKnob::Xps(queue) => format!("queues/tx-{queue}/xps_cpus"),
                other => other.to_string(),
            }),
        }))
    }

    fn is_mask(&self) -> bool {
        matches!(self, Self::Workqueue | Self::Net(_, NetKnob::Rps(_) | NetKnob::Xps(_)))
    }

    fn as_written(&self, value: &str) -> String {
        if self.is_mask() { mask_of(value) } else { value.into() }
    }

    /// The CPUs that a line is delivered to now, of those that it may be.
    pub fn effective_cpus(&self) -> Option<CpuSet> {
        let Self::Line(irq) = self else { return None };
        let list = fs::read_to_string(format!("/proc/irq/{irq}/effective_affinity_list")).ok()?;
        list.parse().ok().filter(|cpus: &CpuSet| !cpus.is_empty())
    }

    /// The device, if its driver may stop it to make this change.
    pub fn resets(&self) -> Option<&NetDevice> {
        match self {
            Self::Net(device, NetKnob::Gro | NetKnob::RxUsecs) => Some(device),
            _ => None,
        }
    }

    /// A line for a root shell that sets it.
    pub fn command(&self, value: &str) -> String {
        match self {
            // The thread has another id after each boot.
            Self::Thread(task) => {
                let (policy, priority) = value.split_once(' ').unwrap_or_default();
                let find = format!("grep -lxF {} /proc/[0-9]*/comm", shell_word(&task.comm));
                format!("{find} | cut -d/ -f3 | xargs -n1 chrt --{policy} -p {priority}")
            }
            Self::Net(device, NetKnob::Gro) => {
                format!("ethtool -K {} gro {value}", shell_word(&device.name))
            }
            Self::Net(device, NetKnob::RxUsecs) => {
                let adapts = ethtool::coalescing(device.index).is_ok_and(|it| it.is_adaptive);
                let off = if adapts { " adaptive-rx off" } else { "" };
                format!("ethtool -C {}{off} rx-usecs {value}", shell_word(&device.name))
            }
            Self::Sysctl(name) => format!("sysctl -w {name}={value}"),
            _ => {
                let file = self.file().ok().flatten().unwrap_or_default();
                format!("echo {} > {}", self.as_written(value), shell_word(&file.to_string_lossy()))
            }
        }
    }

    /// A line that has every boot set it, where distributions agree on a place for that.
    pub fn command_for_boots(&self, value: &str) -> Option<String> {
        let Self::Sysctl(name) = self else { return None };
        Some(format!("echo '{name} = {value}' > /etc/sysctl.d/90-{name}.conf"))
    }
}

/// The setting that names just this one.
impl fmt::Display for Knob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(irq) => write!(f, "irq/{irq}/cpus"),
            Self::Thread(task) => write!(f, "the priority of {} ({})", task.comm, task.pid),
            Self::Workqueue => f.write_str("workqueue/cpus"),
            Self::Disk { name, .. } => write!(f, "disk/{name}/rq_affinity"),
            Self::Sysctl(name) => write!(f, "sysctl/{name}"),
            Self::Net(device, knob) => write!(f, "net/{}/{knob}", device.name),
        }
    }
}

impl fmt::Display for NetKnob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rps(queue) => write!(f, "rx-{queue}/rps"),
            Self::Xps(queue) => write!(f, "tx-{queue}/xps"),
            Self::Threaded => f.write_str("threaded"),
            Self::GroFlushTimeout => f.write_str("gro_flush_timeout"),
            Self::DeferHardIrqs => f.write_str("napi_defer_hard_irqs"),
            Self::Gro => f.write_str("gro"),
            Self::RxUsecs => f.write_str("rx-usecs"),
        }
    }
}

pub(super) fn disk_inode(name: &str) -> io::Result<u64> {
    if name.is_empty() || name.starts_with('.') || name.contains('/') {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(fs::metadata(Path::new(DISKS).join(name))?.ino())
}

/// The kernel writes a mask in hexadecimal, with a comma between words of 32 bits.
fn list_of(mask: &str) -> io::Result<String> {
    let mut cpus = Vec::new();
    for (index, word) in (0u32..).zip(mask.rsplit(',')) {
        let word = u32::from_str_radix(word, 16).map_err(io::Error::other)?;
        cpus.extend((0..32).filter(|bit| word >> bit & 1 == 1).map(|bit| index * 32 + bit));
    }
    Ok(if cpus.is_empty() { NO_CPUS.into() } else { CpuSet::from_iter(cpus).to_string() })
}

fn mask_of(list: &str) -> String {
    let cpus: CpuSet = list.parse().unwrap_or_default();
    let mut words = vec![0u32; cpus.iter().last().unwrap_or(0) as usize / 32 + 1];
    cpus.iter().for_each(|cpu| words[cpu as usize / 32] |= 1 << (cpu % 32));
    let highest = format!("{:x}", words.pop().unwrap_or(0));
    words.iter().rev().fold(highest, |mask, word| format!("{mask},{word:08x}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn masks_are_spelt_as_the_kernel_spells_them() {
        assert_eq!(
            ["none", "2-3", "0,32", "64"].map(mask_of),
            ["0", "c", "1,00000001", "1,00000000,00000000"]
        );
        assert_eq!(list_of("00,00000000").unwrap(), "none");
        assert_eq!(list_of("0003,8000000f").unwrap(), "0-3,31-33");
    }

    #[test]
    fn a_journal_can_name_no_other_file() {
        let disk = Knob::Disk { name: "../class/net/lo".into(), inode: 0 };
        for knob in [Knob::Sysctl("kernel.core_pattern".into()), disk] {
            assert!(knob.file().is_err(), "{knob}");
        }
    }

    #[test]
    fn a_name_stays_one_word_of_a_command() {
        let device = NetDevice { index: 0, name: "a';$(b)".into() };
        assert_eq!(
            Knob::Net(device, NetKnob::Gro).command("on"),
            r"ethtool -K 'a'\'';$(b)' gro on"
        );
    }

    proptest! {
        #[test]
        fn a_mask_reads_back_as_its_list(cpus in prop::collection::vec(0..300u32, 1..40)) {
            let list = CpuSet::from_iter(cpus).to_string();
            prop_assert_eq!(list_of(&mask_of(&list)).unwrap(), list);
        }
    }
}
