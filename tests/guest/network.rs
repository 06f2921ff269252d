//! `--by device` and NAPI threads, against the devices' own counters and the threads' clocks.

use std::fs;

use perf_core::{Attr, Counter, OpenOptions};
use perf_irq_tests::{Context, Result, Rows, Test, ensure};
use serde_json::Value;

use crate::machine::{Guest, load_drivers, on_cpu, write};
use crate::measure::{Report, close, figure, near, stat};
use crate::module::{Lab, tune};
use crate::veth::{Mode, Network, Pair};

pub const POLL_BUDGET: u64 = 64;
const MODES: [Mode; 3] = [Mode::Backlog, Mode::Gro, Mode::Threaded];

pub fn tests(guest: Guest) -> Vec<Test> {
    if !guest.btf {
        return on![!guest.oldest => [a_poll_thread_is_known_by_its_name]];
    }
    on![
        guest.debian => [each_devices_packets_equal_its_own_counter],
        !guest.old => [a_poll_thread_is_tied_to_the_interrupt_that_woke_it],
        true => [what_a_poll_returns_is_not_taken_for_packets],
        guest.x86 => [xdp_and_the_ends_of_a_pair_are_recognised],
        guest.x86 && !guest.oldest => [a_packet_that_rps_hands_on_is_counted_once],
        guest.arm64 && guest.debian => [
            a_thousand_rules_show_in_the_cost_of_their_device,
            packets_cost_the_same_split_or_not,
            a_poll_thread_and_what_it_runs_add_up_to_its_cpu_time,
        ],
    ]
}

fn is_of(device: &str) -> impl Fn(&Value) -> bool {
    move |row| row["device"]["name"] == device
}

fn each_devices_packets_equal_its_own_counter() -> Result {
    let (network, guest) = (Network::new()?, Guest::this());
    // The oldest kernel's veth has no NAPI without XDP.
    let modes = &MODES[..if guest.oldest { 1 } else { 3 }];
    let pairs = (0..).zip(modes).map(|(number, mode)| network.pair(number, *mode));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    let ends =
        pairs.iter().flat_map(|it| [(&network.senders, &it.tx), (&network.receivers, &it.rx)]);
    let counters = || -> Result<Vec<u64>> {
        ends.clone().map(|(namespace, device)| namespace.received(device)).collect()
    };
    let mut within = Vec::new();
    let report = stat("-n --by device", || {
        pairs
            .iter()
            .try_for_each(|pair| pair.stream(1 << 20).and_then(|()| pair.datagrams(100)))?;
        counters().map(|counts| within = counts)
    })?;
    // A missed part can be a whole poll.
    let announced = POLL_BUDGET * report.excused_misses()?;
    // TCP may send again once the run has ended.
    for (((_, device), within), after) in ends.clone().zip(within).zip(counters()?) {
        let packets = report.sum("/work/count", is_of(device))?;
        let truth = within.saturating_sub(announced)..=after;
        ensure!(truth.contains(&packets), "{packets} packets on {device}, not {truth:?}");
    }

    let mut received = 0;
    for Pair { mode, rx, .. } in &pairs {
        let packets = network.receivers.received(rx)?;
        figure(format!("{mode:?} {packets}"));
        received += packets;
        for row in report.rows()?.iter().filter(|row| is_of(rx)(row)) {
            ensure!(row["work"]["unit"] == "packets");
            ensure!(
                row["device"]["queue"].as_u64() == (*mode != Mode::Backlog).then_some(0),
                "{row}"
            );
            // PREEMPT_RT has threads for the backlog too.
            let has_thread = *mode == Mode::Threaded || *mode == Mode::Backlog && guest.rt;
            ensure!(
                row["context"] == "napi" && has_thread
                    || row["name"] == "NET_RX" && *mode != Mode::Threaded,
                "{row}"
            );
        }
    }
    ensure!(guest.oldest || network.receivers.delivered()? < received, "GRO merged nothing");
    Ok(())
}

fn what_a_poll_returns_is_not_taken_for_packets() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 poll=1")?;
    // The first poll only cleans. The second also uses up its budget, and leaves four packets in
    // GRO's batch for the kernel to flush.
    for packets in [0, 70] {
        tune("lab_poll", format!("sent=100 packets={packets}"))?;
        let report = stat("-n --softirq=NET_RX --by device", || action.fire(20))?;
        let sum = |figure| report.sum(figure, is_of("labnet"));
        let sums = [sum("/work/count")?, sum("/work/budget_exhausted")?];
        let truth = [20 * packets, 20 * ((100 + packets) / POLL_BUDGET)];
        let announced = report.excused_misses()?;
        let fits =
            |at: usize| sums[at] <= truth[at] && sums[at] + announced * POLL_BUDGET >= truth[at];
        ensure!(fits(0) && fits(1), "{sums:?}, not {truth:?}");
    }
    Ok(())
}

fn a_packet_that_rps_hands_on_is_counted_once() -> Result {
    const DATAGRAMS: u64 = 2000;
    let network = Network::new()?;
    let pair = network.pair(7, Mode::Gro)?;
    for mask in [0, 2] {
        network.receivers.steer(&pair.rx, mask)?;
        let report = stat("-n --by device", || on_cpu(0, || pair.datagrams(DATAGRAMS)))?;
        let packets = report.sum("/work/count", is_of(&pair.rx))?;
        let announced = POLL_BUDGET * report.excused_misses()?;
        ensure!(
            packets <= DATAGRAMS && packets + announced >= DATAGRAMS,
            "{packets} with rps_cpus {mask}"
        );
        // Both hops are the queue's, so its time for each packet has both.
        let mut rows = report.rows()?.iter().filter(|row| is_of(&pair.rx)(row));
        ensure!(rows.all(|row| row["device"]["queue"] == 0));
        figure(format!(
            "rps_cpus {mask}: {} ns",
            report.sum("/time_ns", is_of(&pair.rx))? / packets
        ));
    }
    Ok(())
}

fn xdp_and_the_ends_of_a_pair_are_recognised() -> Result {
    let network = Network::new()?;
    let pairs = [network.pair(10, Mode::Backlog)?, network.pair(11, Mode::Backlog)?];
    let _program = network.receivers.attach_xdp(&pairs[1].rx)?;
    let report = stat("-n --by device --metric each=time_ns/packets", || {
        pairs.iter().try_for_each(|pair| pair.stream(1 << 14))
    })?;
    let row = |device: &str| report.rows()?.iter().find(|row| is_of(device)(row)).context("no row");
    let [plain, with_xdp] = [row(&pairs[0].rx)?, row(&pairs[1].rx)?];
    ensure!(plain["work"]["xdp"].is_null() && plain["metrics"]["each"].is_number(), "{plain}");
    ensure!(with_xdp["work"]["xdp"] == true && with_xdp["metrics"]["each"].is_null(), "{with_xdp}");
    let link = |row: &Value| row.number(&["work", "source", "virtual"]);
    ensure!(link(plain)? == link(row(&pairs[0].tx)?)? && link(plain)? != link(with_xdp)?);
    Ok(())
}

fn a_poll_thread_is_known_by_its_name() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 poll=1")?;
    tune("lab_poll", "packets=1")?;
    // The thread is made after the start.
    let report = stat("-n --napi=all", || {
        write("/sys/class/net/labnet/threaded", 1)?;
        action.fire(30)
    })?;
    let calls = report.row("napi", "labnet")?.number(&["calls"])?;
    // A new thread runs once before its first poll.
    ensure!((30..=31).contains(&calls), "{calls} calls");
    Ok(())
}

fn a_poll_thread_is_tied_to_the_interrupt_that_woke_it() -> Result {
    let lab = Lab::load()?;
    let actions = [lab.add("pci0 no_thread=1 poll=1")?, lab.add("pci0 no_thread=1 poll=1")?];
    // One poll uses up the budget of 64, and a second takes the rest.
    tune("lab_poll", "packets=100")?;
    write("/sys/class/net/labnet/threaded", 1)?;
    actions[0].fire(1)?;
    let report = stat("-n --napi=labnet --by device,cause", || {
        actions[0].fire(30)?;
        actions[1].fire(70)
    })?;
    ensure!(report.rows()?.iter().all(|row| row["context"] == "napi" && row["name"] == "labnet"));
    for (action, count) in actions.iter().zip([30, 70]) {
        let woke = |row: &Value| row["cause"]["name"] == *action.name;
        ensure!(report.sum("/calls", |row| woke(row) && row["device"].is_null())? == count);
        let sum = |figure| report.sum(figure, |row| woke(row) && is_of("labnet")(row));
        let sums = [sum("/calls")?, sum("/work/count")?, sum("/work/budget_exhausted")?];
        ensure!(sums == [2 * count, 100 * count, count], "{sums:?} for {count} interrupts");
    }
    Ok(())
}

fn a_thousand_rules_show_in_the_cost_of_their_device() -> Result {
    let network = Network::new()?;
    load_drivers("nftables")?;
    let couple =
        |(number, mode)| Ok([network.pair(number, mode)?, network.pair(number + 1, mode)?]);
    let couples = [0, 2, 4].into_iter().zip(MODES).map(couple).collect::<Result<Vec<_>>>()?;
    let rules: String = (1..=1000).map(|port| format!("udp dport {port} drop\n")).collect();
    let jump = |[_, filtered]: &[Pair; 2]| format!("iifname {} jump ports\n", filtered.rx);
    let jumps: String = couples.iter().map(jump).collect();
    let hook = "type filter hook input priority 0";
    let table =
        format!("table ip lab {{\nchain ports {{\n{rules}}}\nchain in {{\n{hook}\n{jumps}}}\n}}\n");
    fs::write("/tmp/rules.nft", table)?;
    network.receivers.shell("nft -f /tmp/rules.nft")?;

    let threaded = &couples[2][1].rx;
    let clock = task_clock(threaded)?;
    let report = stat("-n --by device", || {
        couples.iter().flatten().try_for_each(|pair| pair.datagrams(100))
    })?;
    let cost = |pair: &Pair| -> Result<f64> {
        ensure!(report.sum("/work/count", is_of(&pair.rx))? == 100);
        Ok(report.sum("/time_ns", is_of(&pair.rx))? as f64 / 100.0)
    };
    for [plain, filtered] in &couples {
        let (mode, plain, filtered) = (plain.mode, cost(plain)?, cost(filtered)?);
        figure(format!("{mode:?} {filtered:.0} ns to {plain:.0}"));
        ensure!(plain > 0.0 && filtered >= 3.0 * plain);
    }
    let time =
        report.sum("/time_ns", |row| row["context"] == "napi" && row["name"] == **threaded)?;
    holds_cpu_time(time, &clock)
}

/// The cost of tallying each packet is taken off, so a split changes the total little.
fn packets_cost_the_same_split_or_not() -> Result {
    let network = Network::new()?;
    let pair = network.pair(8, Mode::Backlog)?;
    pair.datagrams(1)?;
    let each = |split: &str| -> Result<f64> {
        let report = stat(format!("-n --softirq=NET_RX {split}"), || pair.datagrams(500))?;
        Ok(report.sum("/time_ns", |_| true)? as f64 / 500.0)
    };
    let (whole, split) = (each("")?, each("--by device")?);
    figure(format!("{whole:.0} ns, and {split:.0} by device"));
    near("a packet's time by device", split, whole, 150.0)
}

/// The kernel's `task-clock` for the poll thread of `device`. The sum in `schedstat` won't do: when
/// a wake-up preempts, it charges the woken task from the wake-up on, and not from the switch.
fn task_clock(device: &str) -> Result<Counter> {
    const TASK_CLOCK: u64 = 1;
    let is_it = |task: &fs::DirEntry| {
        let comm = fs::read_to_string(task.path().join("comm"));
        comm.is_ok_and(|comm| comm.starts_with(&format!("napi/{device}-")))
    };
    let task = fs::read_dir("/proc")?.flatten().find(is_it).context("there is no poll thread")?;
    let thread = OpenOptions::task(task.file_name().to_string_lossy().parse()?);
    Ok(thread.open_attr(&Attr::new(Attr::TYPE_SOFTWARE, TASK_CLOCK))?)
}

/// The acknowledgements of a stream go up in NET_RX, which the thread runs too.
fn a_poll_thread_and_what_it_runs_add_up_to_its_cpu_time() -> Result {
    let network = Network::new()?;
    let pair = network.pair(9, Mode::Threaded)?;
    pair.datagrams(1)?;
    let clock = task_clock(&pair.rx)?;
    let report = stat("-n --by victim", || pair.stream(8 << 20))?;
    let in_thread =
        |row: &Value| row["victim"]["comm"].as_str().is_some_and(|it| it.starts_with("napi/"));
    let in_thread = |row: &Value| row["context"] == "napi" || in_thread(row);
    holds_cpu_time(report.sum("/time_ns", in_thread)?, &clock)
}

fn holds_cpu_time(time: u64, clock: &Counter) -> Result {
    let truth = clock.read()?.context("the thread's clock has no reading")?.value;
    figure(format!("{:.3} of the thread's CPU time", time as f64 / truth as f64));
    close("the thread's time", time as f64, truth as f64, 0.1)
}
