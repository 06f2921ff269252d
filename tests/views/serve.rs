use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use perf_irq_tests::{
    Cmd, Context, Interrupts, Result, Running, Signal, Test, load, need, perf_irq, tests,
    wait_until,
};

pub fn tests() -> Vec<Test> {
    tests![
        each_scrape_is_fresh,
        devices_have_packets_and_add_up_to_their_context,
        callbacks_have_names_after_the_rights_are_gone,
        parts_leave_whole_calls_their_histogram_and_maximum,
        dead_devices_expire_and_living_ones_get_their_place,
        each_cpu_has_its_total_and_histograms_can_be_left_out,
        a_selector_that_matches_nothing_is_waited_for,
        privileges_are_gone_from_every_thread,
        bad_clients_are_refused_and_block_nobody,
        a_taken_port_is_named,
        dropped_datagrams_raise_their_rules_gauge,
        outside_interrupts_no_calls_are_made_up,
        what_a_view_cannot_show_is_refused,
    ]
}

/// An exporter on a free port of loopback.
pub struct Exporter {
    pub running: Running,
    pub address: String,
}

impl Exporter {
    pub fn start(options: &str) -> Result<Self> {
        need::bpf()?;
        let mut running = perf_irq("serve --listen 127.0.0.1:0").words(options).spawn()?;
        running.wait_for("/metrics")?;
        let log = running.stderr();
        let address = log.split("http://").nth(1).and_then(|rest| rest.split('/').next());
        Ok(Self { address: address.context("no address")?.to_owned(), running })
    }

    pub fn metrics(&self) -> Result<String> {
        get(&self.address, "/metrics")
    }
}

/// Sends a request as it is, and returns all that comes back before the server hangs up.
fn exchange(address: &str, request: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    let mut response = Vec::new();
    // A server that refuses a request may reset the connection in the middle of it.
    let _ = stream.write_all(request.as_bytes());
    if let Err(error) = stream.read_to_end(&mut response) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    Ok(String::from_utf8(response)?)
}

pub fn get(address: &str, path: &str) -> Result<String> {
    let response = exchange(address, &format!("GET {path} HTTP/1.0\r\n\r\n"))?;
    Ok(response.split_once("\r\n\r\n").context("no body")?.1.to_owned())
}

pub fn sum(page: &str, prefix: &str) -> f64 {
    let samples = page.lines().filter(|line| line.starts_with(prefix));
    samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

fn devices_have_packets_and_add_up_to_their_context() -> Result {
    let exporter = Exporter::start("--softirq=NET_RX --by device")?;
    load::loopback(1000)?;
    let page = exporter.metrics()?;
    assert!(sum(&page, "perf_irq_packets_total{") >= 950.0 && page.contains(r#"device="lo""#));
    let parts = sum(&page, "perf_irq_part_time_seconds_total{");
    assert!(parts > 0.0 && parts <= sum(&page, "perf_irq_time_seconds_total{"), "{page}");
    Ok(())
}

fn callbacks_have_names_after_the_rights_are_gone() -> Result {
    need::root()?;
    let exporter = Exporter::start("--by callback")?;
    load::loopback(100)?;
    let page = exporter.metrics()?;
    assert!(page.contains(r#"function="process_backlog""#), "{page}");
    assert!(!page.contains("no_symbols"), "{page}");
    Ok(())
}

fn parts_leave_whole_calls_their_histogram_and_maximum() -> Result {
    for split in ["device", "callback"] {
        let exporter = Exporter::start(&format!("--softirq=NET_RX --by {split}"))?;
        load::loopback(1000)?;
        let page = exporter.metrics()?;
        let of = |metric: &str| sum(&page, &format!("perf_irq_{metric}{{"));
        assert!(of("calls_total") >= 950.0, "{page}");
        assert_eq!(of("duration_seconds_count"), of("calls_total"), "{page}");
        // Nearly all of NET_RX is in its polls, so calls without their parts would be far shorter.
        let ratio = of("duration_seconds_sum") / of("time_seconds_total");
        assert!((0.8..1.25).contains(&ratio), "{ratio}: {page}");
        assert!(of("recent_max_seconds") >= of("duration_seconds_sum") / of("calls_total"));
    }
    Ok(())
}

/// In a network namespace of its own, where `lo` gets a new name for each round.
fn dead_devices_expire_and_living_ones_get_their_place() -> Result {
    need::root().and(need::bpf())?;
    let (unshare, nsenter) = (need::tool("unshare")?, need::tool("nsenter")?);
    need::tool("ip")?;
    let exporter = Exporter::start("--softirq=NET_RX --by device --recent 1s --max-rows 2")?;
    let hold = "echo ready; exec sleep 600";
    let mut holder = Cmd::new(unshare).words("-n sh -c").arg(hold).spawn()?;
    holder.wait_for("ready")?;
    let inside = |script: String| {
        let shell = Cmd::new(&nsenter).words(&format!("-n -t {} bash -ec", holder.pid()));
        shell.arg(script).run()?.ok().map(drop)
    };
    let send = "for _ in {1..20}; do echo >/dev/udp/127.0.0.1/9; done";
    let packets = |page: &str, device: &str| {
        let lines = page.lines().filter(|line| line.contains(&format!("device=\"{device}\"")));
        sum(&lines.collect::<Vec<_>>().join("\n"), "perf_irq_packets_total")
    };
    inside(format!("ip link set lo name first; ip link set first up; {send}"))?;
    exporter.metrics()?;
    inside(format!(
        "ip link set first down; ip link set first name second; ip link set second up; {send}"
    ))?;
    let page = exporter.metrics()?;
    // The one place for a part may also have gone to a device of the host's.
    assert!(packets(&page, "(other)") + packets(&page, "second") >= 20.0, "{page}");
    assert!(packets(&page, "(other)") > 0.0 || packets(&page, "first") == 0.0, "{page}");
    let mut folded = 0.0;
    wait_until("the dead device's series to go", || {
        inside(send.into())?;
        let page = exporter.metrics()?;
        assert!(
            packets(&page, "(other)") >= std::mem::replace(&mut folded, packets(&page, "(other)"))
        );
        Ok(!page.contains(r#"device="first""#))
    })
}

fn each_cpu_has_its_total_and_histograms_can_be_left_out() -> Result {
    let exporter = Exporter::start("--no-histograms")?;
    load::loopback(100)?;
    let page = exporter.metrics()?;
    let [by_cpu, by_context] = ["cpu_time_seconds_total{cpu=", "time_seconds_total{"]
        .map(|it| sum(&page, &format!("perf_irq_{it}")));
    assert!(by_cpu > 0.0 && (by_cpu - by_context).abs() < 1e-6, "{page}");
    assert!(!page.contains("_bucket") && page.contains("\nperf_irq_recent_max_seconds{"), "{page}");
    assert!(!page.contains(",cpu="), "{page}");
    Ok(())
}

fn a_selector_that_matches_nothing_is_waited_for() -> Result {
    let exporter = Exporter::start("--irq=not-yet* --napi=neither --softirq=NET_RX")?;
    load::loopback(100)?;
    let page = exporter.metrics()?;
    for selector in ["not-yet*", "neither"] {
        assert!(
            page.contains(&format!("\nperf_irq_selector_waiting{{selector=\"{selector}\"}} 1\n")),
            "{page}"
        );
    }
    assert!(
        sum(&page, "perf_irq_calls_total") >= 95.0 && !page.contains(r#"context="hardirq""#),
        "{page}"
    );
    assert!(exporter.running.stderr().contains("waiting for \"not-yet*\""));
    perf_irq("serve --softirq=NET_XR").run()?.exits(2).map(drop)
}

fn each_scrape_is_fresh() -> Result {
    let exporter = Exporter::start("--softirq=NET_RX -A -e cs")?;
    let labels = r#"{context="softirq",irq="",action="",name="NET_RX""#;
    let calls = |page: &str| sum(page, &format!("perf_irq_calls_total{labels},cpu="));
    let proc_before = Interrupts::read_softirqs()?;
    let before = exporter.metrics()?;
    load::loopback(1000)?;
    let after = exporter.metrics()?;
    let most = Interrupts::read_softirqs()?.since(&proc_before, "NET_RX")? as f64;
    let grown = calls(&after) - calls(&before);
    // /proc counts a call as it begins and we as it ends, so each CPU may have one under way.
    assert!(grown >= 950.0 && grown <= most + sum(&after, "perf_irq_cpus"), "{grown} of {most}");
    assert!(sum(&after, &format!("perf_irq_duration_seconds_count{labels}}}")) >= 950.0, "{after}");
    for family in ["events_total", "time_seconds_total", "dropped_total", "probe_seconds_total"] {
        assert!(after.contains(&format!("\nperf_irq_{family}")), "no {family} in {after}");
    }

    let request = "GET /metrics HTTP/1.0\r\nAccept: application/openmetrics-text\r\n\r\n";
    assert!(exchange(&exporter.address, request)?.ends_with("\n# EOF\n"));
    assert!(!after.contains("# EOF"));
    exporter.running.signal(Signal::TERM)?;
    exporter.running.wait()?.ok().map(drop)
}

fn privileges_are_gone_from_every_thread() -> Result {
    const CAP_PERFMON_AND_BPF: u64 = 1 << 38 | 1 << 39;
    for (options, kept) in [("", 0), ("-e cs", CAP_PERFMON_AND_BPF)] {
        let exporter = Exporter::start(options)?;
        assert!(exporter.metrics()?.contains("perf_irq_cpus"));
        for thread in std::fs::read_dir(format!("/proc/{}/task", exporter.running.pid()))? {
            let status = std::fs::read_to_string(thread?.path().join("status"))?;
            let permitted = status.lines().find_map(|line| line.strip_prefix("CapPrm:\t"));
            let permitted = u64::from_str_radix(permitted.context("no CapPrm")?, 16)?;
            assert_eq!(permitted & !kept, 0, "with {options:?}: {status}");
            assert!(status.contains("NoNewPrivs:\t1"), "{status}");
        }
    }
    Ok(())
}

fn bad_clients_are_refused_and_block_nobody() -> Result {
    let exporter = Exporter::start("--softirq=RCU")?;
    let address = &exporter.address;
    let idle: Vec<_> =
        (0..100).map(|_| TcpStream::connect(address)).collect::<std::io::Result<_>>()?;
    assert!(exporter.metrics()?.contains("perf_irq_calls_total"));
    drop(idle);
    for (request, status) in [
        (format!("GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(40_000)), " 431 "),
        ("GET /metrics HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n".into(), " 413 "),
        ("POST /metrics HTTP/1.1\r\n\r\n".into(), " 405 "),
        ("GET /other HTTP/1.1\r\n\r\n".into(), " 404 "),
        ("\x01 nonsense\r\n\r\n".into(), " 400 "),
    ] {
        let response = exchange(address, &request)?;
        assert!(response.contains(status), "expected{status}in {response:?}");
    }
    // This returns only because the server gives up on a request that never ends.
    assert!(!exchange(address, "GET /metrics HTTP/1.1\r\n")?.contains("perf_irq"));
    Ok(())
}

fn outside_interrupts_no_calls_are_made_up() -> Result {
    let page = Exporter::start("--outside-irq -e cs")?.metrics()?;
    assert!(page.contains("\nperf_irq_events_total{context=\"outside\""), "{page}");
    assert!(!page.contains("\nperf_irq_calls_total") && !page.contains("probe_seconds"), "{page}");
    Ok(())
}

fn what_a_view_cannot_show_is_refused() -> Result {
    perf_irq("top --outside-irq -n 1").run()?.exits(2)?.stderr_has("stat --outside-irq")?;
    for command in ["serve", "trace", "record"] {
        let run = perf_irq(command).words("-e cs,formula-cpi --duration 10ms").run()?;
        run.exits(2)?.stderr_has("formula-cpi is a formula")?;
    }
    Ok(())
}

fn dropped_datagrams_raise_their_rules_gauge() -> Result {
    let exporter = Exporter::start("--recent 6s")?;
    let _unread = load::overflow(5000)?;
    let has =
        |sample: &str| Ok(exporter.metrics()?.contains(&format!("\nperf_irq_finding{sample}\n")));
    wait_until("the gauge", || {
        std::thread::sleep(Duration::from_millis(100));
        has(r#"{code="receive_drops"} 2"#)
    })?;
    assert!(has(r#"{code="crowded_line"} 0"#)?);
    // What was not checked has no sample.
    assert!(!exporter.metrics()?.contains("irqs_off"));
    Ok(())
}

fn a_taken_port_is_named() -> Result {
    need::bpf()?;
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = taken.local_addr()?.to_string();
    perf_irq("serve --listen").arg(&address).run()?.exits(1)?.stderr_has(&address)?;
    perf_irq("serve --listen 127.0.0.1").run()?.exits(2)?.stderr_has("a port").map(drop)
}
