//! The two settings of a network device that only ethtool's netlink family reaches.

use std::ffi::CStr;
use std::io;

use netlink_bindings::ethtool::{HeaderFlags, Request};
use netlink_socket2::NetlinkSocket;

const GRO: &CStr = c"rx-gro";

/// The kernel's `ETHTOOL_MSG_*`. The bindings number these wrongly, and would send other commands.
const FEATURES_GET: u8 = 11;
const FEATURES_SET: u8 = 12;
const COALESCE_GET: u8 = 19;
const COALESCE_SET: u8 = 20;

pub(super) fn gro(device: u32) -> io::Result<bool> {
    let mut request = Request::new().op_features_get_do();
    request.header_mut().cmd = FEATURES_GET;
    request.encode().nested_header().push_dev_index(device);
    let mut socket = NetlinkSocket::new();
    let mut replies = socket.request(&request)?;
    let features = replies.recv_one()?;
    // The kernel lists only the features that are on.
    let active = features.get_active().and_then(|it| it.get_bits()).map_err(io::Error::other)?;
    Ok(active.get_bit().any(|bit| bit.get_name().is_ok_and(|name| name == GRO)))
}

pub(super) fn set_gro(device: u32, is_on: bool) -> io::Result<()> {
    let mut request = Request::new().op_features_set_do();
    request.header_mut().cmd = FEATURES_SET;
    request
        .encode()
        .nested_header()
        .push_dev_index(device)
        .push_flags(HeaderFlags::OmitReply as u32);
    let bit = request.encode().nested_wanted().nested_bits().nested_bit().push_name(GRO);
    // Dropping it closes the nested attributes.
    drop(if is_on { bit.push_value(()) } else { bit });
    Ok(NetlinkSocket::new().request(&request)?.recv_ack()?)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Coalescing {
    pub usecs: u32,
    /// The driver chooses the delay, and `usecs` is what it would use otherwise.
    pub is_adaptive: bool,
}

pub(super) fn coalescing(device: u32) -> io::Result<Coalescing> {
    let mut request = Request::new().op_coalesce_get_do();
    request.header_mut().cmd = COALESCE_GET;
    request.encode().nested_header().push_dev_index(device);
    let mut socket = NetlinkSocket::new();
    let mut replies = socket.request(&request)?;
    let reply = replies.recv_one()?;
    Ok(Coalescing {
        usecs: reply.get_rx_usecs().map_err(|_| io::Error::from_raw_os_error(libc::EOPNOTSUPP))?,
        is_adaptive: reply.get_use_adaptive_rx().is_ok_and(|flag| flag != 0),
    })
}

/// One step at a time: drivers refuse a delay while they adapt, or reset it when they stop.
pub(super) fn set_coalescing(device: u32, wanted: Coalescing) -> io::Result<()> {
    if coalescing(device)?.is_adaptive {
        set(device, None, Some(false))?;
    }
    if coalescing(device)?.usecs != wanted.usecs {
        set(device, Some(wanted.usecs), None)?;
    }
    if wanted.is_adaptive { set(device, None, Some(true)) } else { Ok(()) }
}

fn set(device: u32, usecs: Option<u32>, is_adaptive: Option<bool>) -> io::Result<()> {
    let mut request = Request::new().op_coalesce_set_do();
    request.header_mut().cmd = COALESCE_SET;
    request.encode().nested_header().push_dev_index(device);
    if let Some(usecs) = usecs {
        request.encode().push_rx_usecs(usecs);
    }
    if let Some(is_adaptive) = is_adaptive {
        request.encode().push_use_adaptive_rx(is_adaptive.into());
    }
    Ok(NetlinkSocket::new().request(&request)?.recv_ack()?)
}
