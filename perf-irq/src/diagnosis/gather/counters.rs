//! The counters of CPUs, the network, disks and ACPI.

use std::collections::BTreeMap;

use super::{Depth, Files, cgroups, sockets};
use crate::diagnosis::evidence::{Counters, CpuTime, Intake, Quota, Softnet, growth, sum};
use crate::namespace::{CpuTicks, Interrupts, cpu_ticks, softnet_lines};

pub(super) fn read(files: &Files, interrupts: &Interrupts, depth: Depth) -> Counters {
    let text = |file| files.text(file).unwrap_or_default();
    let stat = text("proc/stat");
    let mut counters = Counters {
        times: cpu_ticks(&stat).map(cpu_time).collect(),
        switches: field(&stat, "ctxt"),
        softnet: softnet(&text("proc/net/softnet_stat"), &interrupts.cpus),
        requests: text("proc/diskstats").lines().filter_map(requests).collect(),
        gpes: gpes(files, interrupts),
        quotas: (depth == Depth::Whole).then(|| cgroups::quotas(files)).flatten(),
        ..Counters::default()
    };
    interfaces(files, &mut counters);
    sockets::read(files, depth, &mut counters);
    counters
}

/// The growth of each counter. On this machine, a socket, a namespace or a quota that is new counts from 0.
pub(super) fn since(now: &Counters, before: &Counters, is_host: bool) -> Counters {
    fn each<K: Ord + Clone, V: Default>(
        now: &BTreeMap<K, V>,
        before: &BTreeMap<K, V>,
        takes_new: bool,
        since: impl Fn(&V, &V) -> V,
    ) -> BTreeMap<K, V> {
        let zero = takes_new.then(V::default);
        let grown = |(key, value): (&K, &V)| {
            Some((key.clone(), since(value, before.get(key).or(zero.as_ref())?)))
        };
        now.iter().filter_map(grown).collect()
    }
    let plain = |now: &u64, before: &u64| growth(*now, *before);
    let quotas = now.quotas.as_ref().zip(before.quotas.as_ref());
    Counters {
        times: each(&now.times, &before.times, false, CpuTime::since),
        switches: now.switches.zip(before.switches).map(|(now, before)| growth(now, before)),
        softnet: each(&now.softnet, &before.softnet, false, Softnet::since),
        packets: each(&now.packets, &before.packets, false, plain),
        requests: each(&now.requests, &before.requests, false, plain),
        nics: each(&now.nics, &before.nics, false, Intake::since),
        udp: each(&now.udp, &before.udp, false, Intake::since),
        sockets: each(&now.sockets, &before.sockets, is_host, plain),
        gpes: each(&now.gpes, &before.gpes, false, plain),
        quotas: quotas.map(|(now, before)| each(now, before, is_host, Quota::since)),
    }
}

/// The number after `name`, on the line that starts with it.
pub(super) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == name).and(words.next())?.parse().ok()
    })
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().map_while(|word| word.parse().ok()).collect()
}

fn cpu_time(CpuTicks { cpu, total, interrupts, steal }: CpuTicks) -> (u32, CpuTime) {
    (cpu, CpuTime { total, interrupts, steal })
}

fn softnet(text: &str, online: &[u32]) -> BTreeMap<u32, Softnet> {
    let lines = softnet_lines(text, online).map(|it| {
        let [processed, dropped, squeezed, steered] =
            [it.processed, it.dropped, it.squeezed, it.steered].map(u64::from);
        (it.cpu, Softnet { processed, dropped, squeezed, steered })
    });
    lines.collect()
}

fn requests(line: &str) -> Option<(String, u64)> {
    let mut words = line.split_whitespace().skip(2);
    let name = words.next()?.to_owned();
    let columns: Vec<u64> = words.map_while(|word| word.parse().ok()).collect();
    // Reads, writes, discards and flushes.
    Some((name, sum([0, 4, 11, 15].iter().filter_map(|at| columns.get(*at).copied()))))
}

fn interfaces(files: &Files, counters: &mut Counters) {
    let table = files.text("proc/net/dev").unwrap_or_default();
    let rows = table.lines().filter_map(|line| line.rsplit_once(':'));
    let rows: BTreeMap<_, _> =
        rows.map(|(name, rest)| (name.trim().to_owned(), numbers(rest))).collect();
    let names =
        if rows.is_empty() { files.names("sys/class/net") } else { rows.keys().cloned().collect() };
    for name in names {
        let statistic =
            |file: &str| files.value::<u64>(format!("sys/class/net/{name}/statistics/{file}"));
        let column = |at: usize| rows.get(&name).and_then(|columns| columns.get(at).copied());
        let Some(taken) = column(1).or_else(|| statistic("rx_packets")) else { continue };
        // `drop` also holds packets of unknown protocols, which do no harm. Drivers count a full
        // ring in any of these, and some in several.
        let has_losses = [3, 4, 5].iter().any(|at| column(*at) != Some(0));
        let missed = ["rx_missed_errors", "rx_fifo_errors", "rx_over_errors"]
            .into_iter()
            .filter(|_| has_losses);
        let dropped = missed.filter_map(statistic).chain(column(4)).max().unwrap_or(0);
        let sent = column(9).or_else(|| statistic("tx_packets")).unwrap_or(0);
        counters.packets.insert(name.clone(), sum([taken, sent]));
        counters.nics.insert(name, Intake { taken, dropped });
    }
}

fn gpes(files: &Files, interrupts: &Interrupts) -> BTreeMap<u32, u64> {
    const DIRECTORY: &str = "sys/firmware/acpi/interrupts";
    // Reading one asks the firmware for its state, which is not worth it before any has fired.
    let mut acpi =
        interrupts.rows.iter().filter(|row| row.actions.iter().any(|name| name == "acpi"));
    if files.is_host() && acpi.all(|row| row.total() == 0) {
        return BTreeMap::new();
    }
    let read = |name: &String| {
        let number = u32::from_str_radix(name.strip_prefix("gpe")?, 16).ok()?;
        let text = files.text(format!("{DIRECTORY}/{name}"))?;
        let count = *numbers(&text).first()?;
        text.split_whitespace().all(|word| word != "masked").then_some((number, count))
    };
    files.names(DIRECTORY).iter().filter_map(read).collect()
}
