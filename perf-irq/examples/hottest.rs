//! Samples NET_RX under loopback load and prints its hottest function. Run it as root.

use std::{net::UdpSocket, thread, time::Duration};

use perf_irq::profile::{Key, Profile};
use perf_irq::{Session, sample::Sampler};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    let mut sampler = Sampler::start(Session::builder().softirq("NET_RX"), &Default::default())?;
    thread::spawn(move || while socket.send(b"x").and_then(|_| socket.recv(&mut [0])).is_ok() {});
    let profile = Profile::sample(&mut sampler, Duration::from_secs(1), &Default::default());
    let histogram = profile.histograms(&[Key::Symbol]).pop().ok_or("no sample hit NET_RX")?;
    let hottest = &histogram.rows[0];
    println!("{:.1}% {}", 100.0 * hottest.own.share_of(histogram.total), hottest.function.name());
    Ok(())
}
