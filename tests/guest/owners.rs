//! `--by owner` counts each kind of work for whoever asked for it.

use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering};

use perf_irq_tests::{Cgroup, Result, Rows, Test, ensure, load, wait_until};
use serde_json::Value;

use crate::disks;
use crate::machine::{Guest, Variant, beside, on_cpu};
use crate::measure::{Report, figure, stat};
use crate::module::{Lab, run};
use crate::parallel::{CPUS, on_each_cpu};
use crate::raw;
use crate::veth::{Mode, Network};

pub fn tests(guest: Guest) -> Vec<Test> {
    // These load many programs, which is slow here. So CI has one guest, and the soak the others.
    on![
        guest.rt && !guest.newest && guest.btf => [each_kind_of_work_is_counted_for_its_owner],
        (Variant::Parallel, guest.newest) => [cpus_that_ask_at_once_keep_their_owner],
    ]
}

/// Sends datagrams that the receivers' namespace routes on to a third device.
fn forward(network: &Network, count: u64) -> Result {
    let socket = network.senders.enter(|| Ok(UdpSocket::bind("0.0.0.0:0")?))?;
    (0..count).try_for_each(|_| Ok(socket.send_to(&[0], "10.9.0.9:9").map(drop)?))
}

/// Unmaps memory while another CPU runs a thread of ours, which must flush its TLB.
fn unmap(count: u64) -> Result {
    let is_spinning = AtomicBool::new(false);
    let spin = || {
        is_spinning.store(true, Ordering::Relaxed);
        raw::spin(1000);
        Ok(())
    };
    let unmap = || {
        wait_until("the other thread", || Ok(is_spinning.load(Ordering::Relaxed)))?;
        for _ in 0..count {
            let mut block = vec![0u8; 64 << 20];
            block[0] = 1;
            std::hint::black_box(block);
        }
        Ok(())
    };
    beside(2, spin, || on_cpu(0, unmap))
}

fn each_kind_of_work_is_counted_for_its_owner() -> Result {
    let (_lab, network, guest) = (Lab::load()?, Network::new()?, Guest::this());
    let pair = network.pair(0, if guest.oldest { Mode::Backlog } else { Mode::Threaded })?;
    let _onward = network.pair(1, Mode::Backlog)?;
    network.senders.shell("ip route add 10.9.0.0/24 dev tx0")?;
    network
        .receivers
        .shell("echo 1 >/proc/sys/net/ipv4/ip_forward; ip route add 10.9.0.0/24 dev rx1")?;
    let disks = if guest.disks { disks::load().map(|()| &disks::DISKS[..])? } else { &[] };
    let [busy, reader, near, far] = ["busy", "reader", "near", "far"].map(Cgroup::new);
    let (busy, reader, near, far) = (busy?, reader?, near?, far?);
    let routines = [("lab_hrtimer_a", 30), ("lab_wheel_timer", 10), ("lab_work_a", 20)];
    let options =
        "-n --irq=all --softirq=all --napi=all --workqueue=lab_work_a --by owner,callback";
    let report = stat(options, || {
        busy.enter(|| {
            routines.iter().try_for_each(|(routine, count)| run(routine, *count)).and(unmap(10))
        })?;
        reader.enter(|| disks.iter().try_for_each(|disk| disks::read(disk, 100)))?;
        near.enter(|| load::loopback(150))?;
        far.enter(|| pair.datagrams(50))?;
        forward(&network, 40)
    })?;

    let of = |cgroup: &Cgroup, wanted: &dyn Fn(&Value) -> bool| {
        report.sum("/calls", |row| row["owner"]["cgroup"] == *cgroup.path && wanted(row))
    };
    // A tick that lands in the probe of a soft timer is missed.
    let missed = report.number(&["dropped", "missed_parts"])?;
    let check = |what: &str, calls: u64, made: u64| {
        figure(format!("{what}: {calls} of {made}"));
        ensure!(
            calls == made || what == "lab_hrtimer_a" && (calls..=calls + missed).contains(&made)
        );
        Result::Ok(())
    };
    let is_ours = |row: &Value| row["owner"]["pid"] == std::process::id();
    for (routine, count) in routines {
        let is_its =
            |row: &Value| is_ours(row) && (row["function"] == routine || row["name"] == routine);
        check(routine, of(&busy, &is_its)?, count)?;
    }
    let is_read = |row: &Value| {
        row["owner"]["comm"] == "dd" && row["callback"].is_null() && row["name"] != "CAL"
    };
    check("reads", of(&reader, &is_read)?, 100 * disks.len() as u64)?;
    let is_packet = |row: &Value| row["name"] == "NET_RX" || row["context"] == "napi";
    check("loopback", of(&near, &is_packet)?, 150)?;
    check("veth", of(&far, &is_packet)?, 50)?;
    check("forwarded", report.sum("/calls", |row| row["owner"]["fate"] == "forwarded")?, 40)?;
    let shootdowns = of(&busy, &|row| is_ours(row) && row["name"] == "CAL")?;
    let unknown = report.sum("/calls", |row| {
        row["name"] == "CAL" && row["owner"].is_object() && row["owner"]["cgroup"].is_null()
    })?;
    figure(format!("{shootdowns} shootdowns, {unknown} calls of nobody's"));
    ensure!(shootdowns > 0);
    Ok(())
}

fn cpus_that_ask_at_once_keep_their_owner() -> Result {
    const ROUNDS: u64 = 40;
    let (_lab, cgroup) = (Lab::load()?, Cgroup::new("all")?);
    let routines = ["lab_hrtimer_a", "lab_wheel_timer", "lab_work_a"];
    let round = |cpu: u32| load::loopback(20).and(run(routines[cpu as usize], 1));
    let load = || on_each_cpu(|cpu| (0..ROUNDS).try_for_each(|_| round(cpu)));
    let options = "-n --hardirq=all --softirq=all --workqueue=all --by owner,callback,cgroup";
    let report = stat(options, || cgroup.enter(load))?;
    let missed = report.number(&["dropped", "missed_parts"])?;
    for (name, made) in routines
        .map(|it| (it, ROUNDS))
        .into_iter()
        .chain([("NET_RX", u64::from(CPUS) * ROUNDS * 20)])
    {
        let calls = report.sum("/calls", |row| {
            row["owner"]["cgroup"] == *cgroup.path
                && (row["function"] == name || row["name"] == name)
        })?;
        figure(format!("{name}: {calls} of {made}"));
        ensure!((calls..=calls + missed).contains(&made), "{missed} were missed");
    }
    Ok(())
}
