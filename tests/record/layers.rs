//! Layers of real traffic, and figures for each packet.

use std::time::Duration;

use perf_irq::Session;
use perf_irq::profile::{Layer, Layers};
use perf_irq_tests::{Context, Result, Test, load, marks, need, tests};

use crate::support::{Bench, rows, sum};

pub fn tests() -> Vec<Test> {
    tests![
        the_marks_fit_this_kernel,
        layers_add_up_and_follow_the_stacks_that_perf_reads,
        a_tracepoint_of_each_packet_compares_as_one_for_each,
        layers_and_packets_are_refused_where_they_cannot_be_known,
        a_short_live_sampling_has_layers,
    ]
}

fn the_marks_fit_this_kernel() -> Result {
    need::root()?;
    assert!(marks::check()?.contains("udp"));
    Ok(())
}

fn layers_add_up_and_follow_the_stacks_that_perf_reads() -> Result {
    need::bpf()?;
    let bench = Bench::new()?;
    let record = bench.perf_irq(&format!("record -g -e cpu-clock {}", ours()));
    record.around(|| load::loopback(60_000))?.ok()?;
    let report = bench.report("--sort layer")?;
    assert_eq!(Some(sum(&report, "samples", &[])), report["samples"].as_u64());
    let [udp, ip, netdev, wakeup, other] = ["udp", "ip", "netdev", "wakeup", "other"]
        .map(|layer| sum(&report, "samples", &[("layer", layer)]));
    assert!(udp > 0 && ip > 0 && netdev > 0, "{report}");
    assert!(other < (udp + ip + netdev) / 2, "{report}");
    assert_eq!(sum(&bench.report("--layer udp")?, "samples", &[]), udp);

    // All that `udp_rcv` calls is UDP's, except the wake-up. UDP has some work outside it too.
    let stacks = bench.tool("perf", "script -i perf.data -F ip,sym")?.run()?.ok()?.stdout;
    let in_udp = |stack: &&str| stack.contains("udp_") && !stack.contains("sock_def_readable");
    let own = stacks.split("\n\n").filter_map(|stack| Some(stack.split_once("net_rx_action")?.0));
    let theirs = own.filter(in_udp).count() as u64;
    assert!(udp.abs_diff(theirs) <= 3 + (udp + wakeup) / 10, "perf has {theirs}: {report}");

    let page = bench.perf_irq("report --format html").run()?.ok()?;
    page.stdout_has(r#"["Layers","#)?.stdout_has(r#"["udp","#).map(drop)
}

/// Other programs' packets stay out.
fn ours() -> String {
    format!("--softirq=NET_RX -p {}", std::process::id())
}

fn a_tracepoint_of_each_packet_compares_as_one_for_each() -> Result {
    need::bpf()?;
    let bench = Bench::new()?;
    for packets in [500, 1500] {
        let record = format!("record -g --packets -e net:netif_receive_skb {}", ours());
        bench.perf_irq(&record).around(|| load::loopback(packets))?.ok()?;
    }
    let diff = |words: &str| bench.perf_irq("diff").words(words).run()?.ok();
    let json = diff("--sort layer --format json")?.json()?;
    let row = rows(&json).next().context("no rows")?;
    assert!(row["layer"] == "netdev" && row["verdict"] == "beyond spread", "{json}");
    assert_eq!(row["per_packet"]["verdict"], "within spread");
    for (side, sent) in [("a", 500), ("b", 1500)] {
        let each = row["per_packet"][side].as_f64().context("no figure")?;
        assert!(
            json[side]["packets"].as_u64() >= Some(sent) && (each - 1.0).abs() < 0.05,
            "{json}"
        );
    }
    diff("")?.stdout_has("Change/packet")?.stdout_has("Layer")?.stdout_has("Function")?;
    diff("--format csv")?.stdout_has("verdict,per_packet.a,")?;
    diff("--format html")?.stdout_has(r#"["Layers","#)?;
    // The packets are of all CPUs, and these samples may not be.
    assert!(diff("--cpu 0-4095 --format json")?.json()?["total"]["per_packet"].is_null());
    Ok(())
}

fn layers_and_packets_are_refused_where_they_cannot_be_known() -> Result {
    need::bpf()?;
    let bench = Bench::new()?;
    let record = bench.perf_irq(&format!("record -e net:netif_receive_skb {}", ours()));
    record.around(|| load::loopback(50))?.ok()?;
    for (words, reason) in [
        ("report --sort layer", "record with -g"),
        ("report --layer udp", "record with -g"),
        ("diff perf.data perf.data --sort layer", "record with -g"),
        ("report --layer firewall", "choose from driver"),
        ("record --packets --overwrite true", "leave one out"),
        ("record --packets --unbound true", "--packets counts in interrupt contexts"),
    ] {
        bench.perf_irq(words).run()?.exits(2)?.stderr_has(reason)?;
    }
    let record = bench.perf_irq("record --packets --softirq=RCU -e cpu-clock true").run()?;
    record.ok()?.stderr_has("the selected contexts received none").map(drop)
}

fn a_short_live_sampling_has_layers() -> Result {
    need::bpf()?;
    let net_rx = Session::builder().softirq("NET_RX").events("cpu-clock").pid(std::process::id());
    let sampling = std::thread::spawn(|| Layers::sample(net_rx, Duration::from_millis(500)));
    while !sampling.is_finished() {
        load::loopback(1000)?;
    }
    let layers = sampling.join().expect("sampling does not panic")?;
    let shares = layers.rows.iter().filter_map(|(layer, _)| layers.share(*layer));
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9, "{layers:?}");
    assert!(layers.share(Layer::Udp) > Some(0.0) && layers.share(Layer::Scsi) == Some(0.0));
    Ok(())
}
