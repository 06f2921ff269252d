//! Layers from sampled stacks, against the probes of `--inside` on the same functions.

use std::fs;

use perf_irq_tests::{Context, Result, Rows, Test, ensure, marks, perf_irq};

use crate::machine::{Guest, load_drivers};
use crate::measure::{Report, close, figure, near, noted, stat};
use crate::veth::{Mode, Network};

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.arm64 && guest.debian && guest.btf => [five_hundred_rules_are_the_largest_layer_and_agree_with_inside],
        guest.debian => [the_marks_fit_this_kernel],
    ]
}

fn the_marks_fit_this_kernel() -> Result {
    let layers = marks::check()?;
    ensure!(["driver", "netfilter", "tcp", "block"].iter().all(|it| layers.contains(it)));
    Ok(())
}

/// Here a cycle is an instruction, and a nanosecond.
fn five_hundred_rules_are_the_largest_layer_and_agree_with_inside() -> Result {
    // The counts differ, so that only the figures for each packet can be right.
    const PACKETS: [u64; 2] = [8000, 1000];
    let network = Network::new()?;
    load_drivers("nftables")?;
    let pair = network.pair(9, Mode::Backlog)?;
    let record = |file: &str, packets| {
        let record = perf_irq("record --softirq=NET_RX -g --packets -e cycles -c 50021 -o");
        noted(record.arg(file).around(|| pair.datagrams(packets))?).ok()
    };
    record("/tmp/open.data", PACKETS[0])?;
    let rules: String = (1..=500).map(|port| format!("udp dport {port} drop\n")).collect();
    let hook = "type filter hook input priority 0";
    fs::write("/tmp/rules.nft", format!("table ip lab {{\nchain in {{\n{hook}\n{rules}}}\n}}\n"))?;
    network.receivers.shell("nft -f /tmp/rules.nft")?;
    record("/tmp/filtered.data", PACKETS[1])?;

    let run = |words: &str| noted(perf_irq(words).dir("/tmp").run()?).ok();
    let report = run("report -i filtered.data --sort layer --format json")?.json()?;
    let largest = report.rows()?.first().context("no samples")?;
    ensure!(report["throttled"] == 0 && report["lost"] == 0);
    ensure!(largest["layer"] == "netfilter" && largest["share"].as_f64() > Some(0.8));
    run("diff open.data filtered.data")?.stdout_has("\n netfilter +")?;
    let diff = run("diff open.data filtered.data --sort layer --format json")?.json()?;
    ensure!([&diff["a"]["packets"], &diff["b"]["packets"]] == PACKETS);
    let sampled = |layer: &str, figure: &str| {
        diff.row_with("layer", layer)?["per_packet"][figure].as_f64().context("no figure")
    };

    // With no reader waiting, `sock_def_readable` is all of the wake-up, and not UDP's.
    let options = "-n --softirq=NET_RX --inside nf_hook_slow,udp_rcv,sock_def_readable";
    let inside = stat(options, || pair.datagrams(200))?;
    let probed = |function: &str| -> Result<f64> {
        Ok(inside.sum("/time_ns", |row| row["inside"] == function)? as f64 / 200.0)
    };
    let netfilter = (sampled("netfilter", "change")?, probed("nf_hook_slow")?);
    let udp = (sampled("udp", "a")?, probed("udp_rcv")?);
    let share = largest["share"].as_f64().unwrap_or_default();
    figure(format!("netfilter {share:.2}; sampled and probed {netfilter:.0?}, udp {udp:.0?}"));
    close("netfilter's cycles for a packet", netfilter.0, netfilter.1, 0.1)?;
    // Few samples fall in UDP, and a kprobe's cost is known to about 150 instructions.
    near("UDP's cycles for a packet", udp.0, udp.1, 0.2 * udp.1 + 150.0)
}
