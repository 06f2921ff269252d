//! What UDP sockets had no room for, and who should have read it.

use std::collections::BTreeMap;
use std::fs;

use super::{Depth, Files};
use crate::diagnosis::evidence::{Counters, Intake, Socket, sum};

/// The most network namespaces that are looked into.
const MOST_NAMESPACES: usize = 1024;

pub(super) fn read(files: &Files, depth: Depth, counters: &mut Counters) {
    let mut places = BTreeMap::from([(String::new(), "proc/net".to_owned())]);
    if depth == Depth::Whole && files.is_host() {
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
        let ours = namespace("self");
        for pid in files.numbers("proc") {
            let theirs = namespace(&pid.to_string()).filter(|it| Some(it) != ours.as_ref());
            if let Some(name) = theirs.filter(|_| places.len() < MOST_NAMESPACES) {
                places.entry(name.to_string_lossy().into()).or_insert(format!("proc/{pid}/net"));
            }
        }
    }
    for (namespace, place) in places {
        let text = |file| files.text(format!("{place}/{file}")).unwrap_or_default();
        let Some(intake) = udp(&text("snmp"), &text("snmp6")) else { continue };
        if intake.dropped > 0 && depth == Depth::Whole {
            counters.sockets.extend(
                [text("udp"), text("udp6")].iter().flat_map(|it| it.lines()).filter_map(drops),
            );
        }
        counters.udp.insert(namespace, intake);
    }
}

fn udp(snmp: &str, snmp6: &str) -> Option<Intake> {
    let mut rows =
        snmp.lines().filter_map(|line| line.strip_prefix("Udp:")).map(str::split_whitespace);
    let columns: BTreeMap<_, _> = rows.next()?.zip(rows.next()?).collect();
    let both = |name: &str| {
        let of_v6 = super::counters::field(snmp6, &format!("Udp6{name}"));
        Some(sum([columns.get(name)?.parse().ok()?, of_v6.unwrap_or(0)]))
    };
    Some(Intake { taken: both("InDatagrams")?, dropped: both("RcvbufErrors")? })
}

/// A line of /proc/net/udp, as `PORT INODE` and its drops.
fn drops(line: &str) -> Option<(String, u64)> {
    let words: Vec<_> = line.split_whitespace().collect();
    let port = u16::from_str_radix(words.get(1)?.rsplit_once(':')?.1, 16).ok()?;
    let drops = words.get(12)?.parse().ok().filter(|drops| *drops > 0)?;
    Some((format!("{port} {}", words[9]), drops))
}

pub(super) fn fullest(files: &Files, sockets: &BTreeMap<String, u64>) -> Option<Socket> {
    let (key, &drops) =
        sockets.iter().max_by_key(|(_, drops)| **drops).filter(|(_, drops)| **drops > 0)?;
    let (port, inode) = key.split_once(' ')?;
    let link = format!("socket:[{inode}]");
    let holds = |pid: &u32| {
        let descriptors =
            fs::read_dir(files.path(format!("proc/{pid}/fd"))).into_iter().flatten().flatten();
        descriptors
            .into_iter()
            .any(|it| fs::read_link(it.path()).is_ok_and(|target| target.as_os_str() == &*link))
    };
    let pid = files.numbers("proc").into_iter().find(holds);
    let comm = pid.and_then(|pid| files.text(format!("proc/{pid}/comm")));
    Some(Socket { port: port.parse().ok()?, drops, pid, comm })
}
