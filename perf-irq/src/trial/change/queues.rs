//! The values that single queues have been given. Writing the device's setting would wipe them out.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use netlink_bindings::netdev::Request;
use netlink_socket2::NetlinkSocket;

use super::device::{NetDevice, socket};
use super::knob::NetKnob;

const ETHTOOL_GCOALESCE: u32 = 0x0e;
const ETHTOOL_PERQUEUE: u32 = 0x4b;

/// `struct ethtool_coalesce`.
type Coalesce = [u32; 23];

/// Where a direction has its switch for adapting, and its delay and frames, in a [`Coalesce`].
const DIRECTIONS: [(&str, usize, [usize; 2]); 2] = [("rx-", 10, [1, 2]), ("tx-", 11, [5, 6])];

/// `struct ethtool_per_queue_op`, with room for the answer about one queue.
#[repr(C)]
struct PerQueue {
    command: u32,
    sub_command: u32,
    queues: [u32; 128],
    answer: Coalesce,
}

/// Describes a queue whose own value could not be put back, where the device as a whole has `value`.
pub(super) fn odd_one(
    device: &NetDevice,
    knob: NetKnob,
    value: &str,
) -> io::Result<Option<String>> {
    let found = match knob {
        NetKnob::Threaded | NetKnob::GroFlushTimeout | NetKnob::DeferHardIrqs => {
            odd_poller(device, knob, value)
        }
        NetKnob::RxUsecs => odd_coalescing(device),
        // The first two are written queue by queue, and no queue has a GRO of its own.
        NetKnob::Rps(_) | NetKnob::Xps(_) | NetKnob::Gro => Ok(None),
    };
    match found {
        // This kernel, or this driver, has no values for single queues.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP)) => {
            Ok(None)
        }
        found => found,
    }
}

fn odd_poller(device: &NetDevice, knob: NetKnob, value: &str) -> io::Result<Option<String>> {
    let mut request = Request::new().op_napi_get_dump();
    request.encode().push_ifindex(device.index);
    let mut socket = NetlinkSocket::new();
    let mut replies = socket.request(&request)?;
    while let Some(napi) = replies.recv().transpose()? {
        let own = match knob {
            NetKnob::Threaded => napi.get_threaded(),
            NetKnob::GroFlushTimeout => napi.get_gro_flush_timeout(),
            _ => napi.get_defer_hard_irqs(),
        };
        if let Some(own) = own.ok().filter(|own| own.to_string() != value) {
            let id = napi.get_id().map_err(io::Error::other)?;
            return Ok(Some(format!("NAPI instance {id} has {own}, and the device {value}")));
        }
    }
    Ok(None)
}

/// The driver gives every queue all the values at once, those for sending too.
fn odd_coalescing(device: &NetDevice) -> io::Result<Option<String>> {
    for (prefix, adapts, fields) in DIRECTIONS {
        // What an adapting driver has chosen for the moment is no setting.
        let setting = |all: Coalesce| (all[adapts] == 0).then(|| fields.map(|field| all[field]));
        let mut first = None;
        for queue in device.queues(prefix)? {
            let own = match coalescing_of(device, queue) {
                // A driver may count queues in pairs.
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => continue,
                own => setting(own?),
            };
            let (other, others) = *first.get_or_insert((queue, own));
            if own != others {
                return Ok(Some(format!(
                    "{prefix}{queue} coalesces otherwise than {prefix}{other}"
                )));
            }
        }
    }
    Ok(None)
}

/// Netlink has no request for this.
fn coalescing_of(device: &NetDevice, queue: u32) -> io::Result<Coalesce> {
    let (command, sub_command) = (ETHTOOL_PERQUEUE, ETHTOOL_GCOALESCE);
    let mut operation = PerQueue { command, sub_command, queues: [0; 128], answer: [0; 23] };
    let word = operation.queues.get_mut(queue as usize / 32).ok_or(io::ErrorKind::InvalidInput)?;
    *word = 1 << (queue % 32);
    let mut ifr_name = [0; libc::IFNAMSIZ];
    for (to, byte) in ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(device.name.bytes()) {
        *to = byte as libc::c_char;
    }
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_data: (&raw mut operation).cast() };
    let (mut request, socket) = (libc::ifreq { ifr_name, ifr_ifru }, socket()?);
    // SAFETY: both structs outlive the call, and the kernel writes one answer for the one queue.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) } {
        0 => Ok(operation.answer),
        _ => Err(io::Error::last_os_error()),
    }
}
