//! Queues that have values of their own.

use std::env::current_exe;
use std::process::ExitCode;

use netlink_bindings::netdev::Request;
use netlink_socket2::NetlinkSocket;
use perf_irq_tests::{Result, Test, need, skip, tests};

use crate::sandbox::{QUICK, Sandbox, TIMEOUT};

/// Makes this program run [`tune`].
pub const TUNE: &str = "tune-one-queue";

pub fn tests() -> Vec<Test> {
    tests![a_setting_that_would_wipe_out_a_queues_value_is_refused]
}

/// Prints each instance's timeout, after it has set the first one's if there is a number to set.
pub fn tune() -> ExitCode {
    let mut socket = NetlinkSocket::new();
    let mut list = || -> Result<Vec<(u32, u32)>> {
        let (request, mut all) = (Request::new().op_napi_get_dump(), Vec::new());
        let mut replies = socket.request(&request)?;
        while let Some(napi) = replies.recv().transpose()? {
            all.extend(napi.get_id().ok().zip(napi.get_gro_flush_timeout().ok()));
        }
        Ok(all)
    };
    let first = list().unwrap_or_default().first().copied();
    if let Some(((id, _), ns)) = first.zip(std::env::args().nth(2)) {
        let mut request = Request::new().op_napi_set_do();
        request.encode().push_id(id).push_gro_flush_timeout(ns.parse().expect("it is a number"));
        NetlinkSocket::new().request(&request).unwrap().recv_ack().unwrap();
    }
    list().unwrap_or_default().iter().for_each(|(_, ns)| println!("{ns}"));
    ExitCode::SUCCESS
}

fn a_setting_that_would_wipe_out_a_queues_value_is_refused() -> Result {
    let sandbox = Sandbox::new()?;
    // A veth has NAPI instances only with GRO.
    let gro_on = "socket S, 2, 2, 0; $v = pack LL, 0x2c, 1; ioctl S, 0x8946, pack(q(a16Px16), rx, $v) or die";
    sandbox.enter("-n -m").arg(need::tool("perl")?).args(["-e", gro_on]).run()?.ok()?;
    let tune = |words| -> Result<String> {
        Ok(sandbox.enter("-n -m").arg(current_exe()?).arg(TUNE).words(words).run()?.ok()?.stdout)
    };
    if tune("")? != "0\n0\n" {
        return skip("needs Linux 6.13, where a NAPI instance has values of its own");
    }
    let trial = |setting| sandbox.trial(setting).words(QUICK).words("--rounds 2 -- true").run();
    trial("net/rx/gro_flush_timeout=500")?.ok()?;
    assert_eq!(tune("7000")?, "7000\n0\n");
    trial("net/rx/gro_flush_timeout=500")?.exits(1)?.stderr_has("has 7000, and the device 0")?;
    trial("net/rx/napi_defer_hard_irqs=2")?.ok()?;
    assert_eq!((tune("")?.as_str(), sandbox.read(TIMEOUT)?.as_str()), ("7000\n0\n", "0"));
    Ok(())
}
