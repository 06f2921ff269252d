//! Scrapes `perf-irq serve` without pause for minutes, and watches its memory.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::shell;

const LIMIT_KB: u64 = 20_000_000 / 1024;
/// aya parses the kernel's BTF at the start.
const PEAK_LIMIT_KB: u64 = 45_000_000 / 1024;
/// A new row now and then takes a page or two. A leak of 150 bytes a scrape passes this.
const GROWTH_KB: u64 = 256;
/// Sixty times Prometheus's usual rate, so that ten minutes stand for ten hours.
const PERIOD: Duration = Duration::from_millis(250);
const DATAGRAMS: u64 = 100;

pub fn run(binary: &Path, duration: Duration) -> Result<()> {
    // The shell tells the id, which under sudo is not our child's.
    let mut serve = shell::as_root("sh")?;
    serve.args(["-c", "echo $$ >&2; exec \"$@\"", "sh"]).arg(binary);
    serve.args(["serve", "--listen", "127.0.0.1:0", "-e", "cs", "--latency", "--duration"]);
    let mut child =
        serve.arg(format!("{}s", duration.as_secs() + 10)).stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stderr.take().context("no pipe")?).lines();
    let pid: u32 = lines.next().context("the exporter did not start")??.parse()?;
    let mut lines = lines.map_while(Result::ok).inspect(|line| eprintln!("{line}"));
    let address = lines
        .find_map(|line| Some(line.split_once("http://")?.1.strip_suffix("/metrics")?.to_owned()));
    thread::spawn(move || lines.for_each(drop));

    let watched = address.context("the exporter did not listen");
    let watched = watched.and_then(|address| watch(pid, &address, duration));
    let status = child.wait()?;
    ensure!(status.success(), "the exporter ended with {status}");
    watched
}

fn watch(pid: u32, address: &str, duration: Duration) -> Result<()> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    let (start, mut resident, mut calls) = (Instant::now(), Vec::new(), 0.0);
    while start.elapsed() < duration {
        for _ in 0..DATAGRAMS {
            socket.send(&[0])?;
            socket.recv(&mut [0])?;
        }
        let now = net_rx_calls(address)?;
        ensure!(now >= calls + DATAGRAMS as f64, "NET_RX went from {calls} calls to {now}");
        calls = now;
        resident.push(kilobytes(pid, "VmRSS:")?);
        thread::sleep(PERIOD);
    }
    // The first tenth is for warming up.
    let (scrapes, peak) = (resident.len(), kilobytes(pid, "VmHWM:")?);
    let (warm, last) = (resident[scrapes / 10], resident[scrapes - 1]);
    println!(
        "exporter: {scrapes} scrapes in {} s; resident {warm} KiB after the first tenth, \
         {last} KiB at the end, {peak} KiB at most",
        duration.as_secs()
    );
    ensure!(peak <= PEAK_LIMIT_KB, "the exporter took more than 45 MB as it started");
    ensure!(resident.iter().all(|size| *size <= LIMIT_KB), "the exporter took more than 20 MB");
    ensure!(last <= warm + GROWTH_KB, "the exporter grew by more than {GROWTH_KB} KiB");
    Ok(())
}

fn net_rx_calls(address: &str) -> Result<f64> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    let is_it = |line: &&str| line.starts_with("perf_irq_calls_total") && line.contains("NET_RX");
    let value = answer.lines().find(is_it).and_then(|line| line.rsplit(' ').next()?.parse().ok());
    value.with_context(|| format!("no count of NET_RX in:\n{answer}"))
}

fn kilobytes(pid: u32, key: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.split_once(key).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(value.context(format!("the exporter has no {key}"))?.parse()?)
}
