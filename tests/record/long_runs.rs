//! A recording keeps to its memory, and ends with what it follows.

use std::ffi::CString;
use std::net::UdpSocket;
use std::sync::mpsc;
use std::{fs, thread};

use perf_irq_tests::{Cmd, Context, Result, Running, Signal, Test, need, tests};

use crate::support::Bench;

pub fn tests() -> Vec<Test> {
    tests![
        overwrite_keeps_to_its_size_under_a_flood_of_names,
        a_window_larger_than_memory_is_refused,
        record_ends_with_its_process,
        record_ends_with_its_thread,
    ]
}

fn peak_kibibytes(process: &Running) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(peak.trim_end_matches("kB").trim().parse()?)
}

/// The last names each send one datagram, whose length tells what the name must be.
fn overwrite_keeps_to_its_size_under_a_flood_of_names() -> Result {
    const LAST: u64 = 1000;
    const HEADERS: u64 = 28;
    need::bpf()?;
    let bench = Bench::new()?;
    let words =
        "record --overwrite --max-size 1M -m 1M -g --softirq=NET_RX -e net:netif_receive_skb";
    let mut record = bench.perf_irq(words).words("sh -c").arg("echo ready; read go").spawn()?;
    record.wait_for("ready")?;
    let at_start = peak_kibibytes(&record)?;
    let rename = |name: String| -> Result { Ok(rustix::thread::set_name(&CString::new(name)?)?) };
    (0..1_000_000).try_for_each(|number| rename(format!("early{number}")))?;
    // After two dumps the rings have been emptied, so they have room for the rest.
    for dump in ["perf.data.1", "perf.data.2"] {
        record.signal(Signal::USR2)?;
        record.wait_for(dump)?;
    }
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    for length in 0..LAST {
        rename(format!("sent{length}"))?;
        socket.send(&vec![0; length as usize])?;
        socket.recv(&mut [0])?;
    }
    let growth = peak_kibibytes(&record)? - at_start;
    let cpus = thread::available_parallelism()?.get().min(4) as u64;
    assert!(growth < (8 + 6 * cpus) << 10, "it grew by {growth} KiB");
    record.write("\n")?;
    record.wait()?.ok()?;
    for file in ["perf.data", "perf.data.2"] {
        let size = bench.path(file).metadata()?.len();
        assert!((900 << 10..=1 << 20).contains(&size), "{file} has {size} bytes");
    }

    let tid = rustix::thread::gettid().as_raw_nonzero().to_string();
    let script = bench.tool("perf", "script -i perf.data -G -F comm,trace --tid")?.arg(tid);
    let (script, mut named) = (script.run()?.ok()?.stdout, 0);
    for line in script.lines().filter(|line| line.contains("dev=lo ")) {
        let length: u64 = line
            .split(' ')
            .find_map(|word| word.strip_prefix("len="))
            .context("no length")?
            .parse()?;
        let name = format!("sent{} ", length.wrapping_sub(HEADERS));
        named += u64::from(line.trim_start().starts_with(&name));
    }
    // The kernel may hand a few to ksoftirqd.
    assert!(named >= LAST * 9 / 10, "{named} samples have the right name: {script}");
    Ok(())
}

fn a_window_larger_than_memory_is_refused() -> Result {
    let bench = Bench::new()?;
    let words = "record --unbound -e cpu-clock --overwrite --max-size 1000000G touch ran";
    bench.perf_irq(words).run()?.exits(2)?.stderr_has("lower --max-size")?;
    assert!(!bench.path("perf.data").exists() && !bench.path("ran").exists());
    Ok(())
}

const SCOPES: [&str; 2] = ["--unbound", "--softirq=all"];

/// Returns once it follows its target, which it does before its first round.
fn start_recording(bench: &Bench, scope: &str, target: &str) -> Result<Running> {
    let _ = fs::remove_file(bench.path("perf.data"));
    let mut record = bench.perf_irq("record -e cpu-clock").arg(scope).words(target).spawn()?;
    perf_irq_tests::wait_until("the file exists", || Ok(bench.path("perf.data").exists()))?;
    record.signal(Signal::USR2)?;
    record.wait_for("needs --overwrite")?;
    Ok(record)
}

fn record_ends_with_its_process() -> Result {
    need::bpf()?;
    let bench = Bench::new()?;
    for scope in SCOPES {
        let process = Cmd::new("cat").spawn()?;
        let record = start_recording(&bench, scope, &format!("-p {}", process.pid()))?;
        process.wait()?;
        record.wait()?.ok()?.stderr_has("wrote")?;
    }
    Ok(())
}

fn record_ends_with_its_thread() -> Result {
    need::bpf()?;
    let bench = Bench::new()?;
    for scope in SCOPES {
        let (tell, told) = mpsc::channel();
        let (release, released) = mpsc::channel::<()>();
        thread::spawn(move || (tell.send(rustix::thread::gettid()), released.recv()));
        let record =
            start_recording(&bench, scope, &format!("-t {}", told.recv()?.as_raw_nonzero()))?;
        drop(release);
        record.wait()?.ok()?.stderr_has("wrote")?;
    }
    Ok(())
}
