//! Prints NET_RX's hottest function under loopback load, then stores two runs in the current
//! directory and compares them. Run it as root.

use std::{io, net::UdpSocket, time::Duration};

use perf_irq::profile::{Key, Profile};
use perf_irq::runs::{Comparison, Run};
use perf_irq::{Session, sample::Sampler};

fn send(datagrams: u32) -> io::Result<()> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    (0..datagrams).try_for_each(|_| socket.send(b"x").and_then(|_| socket.recv(&mut [0])).map(drop))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let net_rx = || Session::builder().softirq("NET_RX");
    let mut sampler = Sampler::start(net_rx(), &Default::default())?;
    send(100_000)?;
    let profile = Profile::sample(&mut sampler, Duration::ZERO, &Default::default());
    let histogram = profile.histograms(&[Key::Symbol]).pop().ok_or("no sample hit NET_RX")?;
    println!("hottest: {}", histogram.rows[0].function.name());
    drop(sampler);

    for (path, datagrams) in [("before.data", 10_000), ("after.data", 30_000)] {
        let mut session = net_rx().no_events().start()?;
        send(datagrams)?;
        Run::new([session.snapshot()?]).store(path)?;
    }
    let comparison = Comparison::new(&Run::load("before.data")?, &Run::load("after.data")?)?;
    comparison.warnings().iter().for_each(|warning| eprintln!("{warning}"));
    for change in comparison.contexts().iter().flat_map(|context| context.changes()) {
        if let [Some(before), Some(after)] = change.means() {
            println!("{}: {before:.0} -> {after:.0}", change.name());
        }
    }
    Ok(())
}
