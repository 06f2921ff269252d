//! The time that each split adds to a callback, a poll, a packet or a work item, against bpftrace's.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::loads::{self, Load};
use super::rounds::{self, Probe, WAITER, words};
use super::verdict;

const ROUNDS: usize = 25;
const TARGET: f64 = 0.5;
/// The name of this process, which makes the loads.
const OURSELVES: &str = "xtask";

struct Split {
    /// What the load is made of.
    unit: &'static str,
    load: Load,
    /// The run without the split.
    base: &'static str,
    option: &'static str,
    /// The function, device or owner whose row the load should fill.
    row: &'static str,
    /// It gives the calls, time and histogram of each row, though not the maximum.
    one_liner: &'static str,
}

const SPLITS: [Split; 7] = [
    Split {
        unit: "hrtimer callback",
        load: loads::hrtimers,
        base: "-n --hardirq=all",
        option: "--by callback",
        row: "timerfd_tmrproc",
        one_liner: "t:timer:hrtimer_expire_entry { @f[cpu] = args->function; @t[cpu] = nsecs }
            t:timer:hrtimer_expire_exit /@t[cpu]/ { $ns = nsecs - @t[cpu];
                @ns[ksym(@f[cpu])] = sum($ns); @calls[ksym(@f[cpu])] = hist($ns) }",
    },
    Split {
        unit: "poll",
        load: loads::datagrams,
        base: "-n --softirq=NET_RX",
        option: "--by callback",
        row: "process_backlog",
        one_liner: "t:irq:softirq_entry /args->vec == 3/ { @t[cpu] = nsecs }
            t:napi:napi_poll /@t[cpu]/ { $now = nsecs; $ns = $now - @t[cpu]; @t[cpu] = $now;
                $f = ksym(((struct napi_struct *)args->napi)->poll);
                @ns[$f] = sum($ns); @calls[$f] = hist($ns) }",
    },
    Split {
        unit: "poll of one packet",
        load: loads::datagrams,
        base: "-n --softirq=NET_RX",
        option: "--by device",
        row: "lo",
        one_liner: "t:irq:softirq_entry /args->vec == 3/ { @t[cpu] = nsecs }
            t:net:netif_receive_skb { @dev[cpu] = str(args->name, 16) }
            t:napi:napi_poll /@t[cpu]/ { $now = nsecs; $ns = $now - @t[cpu]; @t[cpu] = $now;
                @ns[@dev[cpu]] = sum($ns); @calls[@dev[cpu]] = hist($ns);
                @packets[@dev[cpu]] = sum(args->work) }",
    },
    Split {
        unit: "work item",
        load: loads::work_items,
        base: "-n --softirq=all",
        option: "--workqueue=all",
        row: "aio_fsync_work",
        // Unlike ours, this counts the time that an item sleeps.
        one_liner: "t:workqueue:workqueue_execute_start { @t[tid] = nsecs }
            t:workqueue:workqueue_execute_end /@t[tid]/ { $ns = nsecs - @t[tid];
                @ns[ksym(args->function)] = sum($ns); @calls[ksym(args->function)] = hist($ns) }",
    },
    Split {
        unit: "hrtimer armed and run",
        load: loads::armed_hrtimers,
        base: "-n --hardirq=all",
        option: "--by owner",
        row: OURSELVES,
        one_liner: "t:timer:hrtimer_start { @who[args->hrtimer] = (comm, pid, cgroup) }
            t:timer:hrtimer_expire_entry { @t[cpu] = nsecs }
            t:timer:hrtimer_expire_exit /@t[cpu]/ { $ns = nsecs - @t[cpu]; $o = @who[args->hrtimer];
                @ns[$o.0, $o.1, $o.2] = sum($ns); @calls[$o.0, $o.1, $o.2] = hist($ns) }",
    },
    Split {
        unit: "packet",
        load: loads::datagrams,
        base: "-n --softirq=NET_RX",
        option: "--by owner",
        row: OURSELVES,
        one_liner: "t:sock:sock_recv_length, t:sock:sock_send_length { @who[args->sk] = (comm, pid) }
            t:irq:softirq_entry /args->vec == 3/ { @t[cpu] = nsecs }
            t:sock:sk_data_ready /@t[cpu]/ { @sk[cpu] = args->skaddr }
            t:napi:napi_poll /@t[cpu]/ { $now = nsecs; $ns = $now - @t[cpu]; @t[cpu] = $now;
                $o = @who[@sk[cpu]];
                $id = ((struct kernfs_node *)((struct sock *)@sk[cpu])->sk_cgrp_data.cgroup->kn)->id;
                @ns[$o.0, $o.1, $id] = sum($ns); @calls[$o.0, $o.1, $id] = hist($ns) }",
    },
    Split {
        unit: "work item",
        load: loads::work_items,
        base: "-n --workqueue=all",
        option: "--by owner",
        row: OURSELVES,
        one_liner: "t:workqueue:workqueue_queue_work { @who[args->work] = (comm, pid, cgroup) }
            t:workqueue:workqueue_execute_start { @t[tid] = nsecs }
            t:workqueue:workqueue_execute_end /@t[tid]/ { $ns = nsecs - @t[tid]; $o = @who[args->work];
                @ns[$o.0, $o.1, $o.2] = sum($ns); @calls[$o.0, $o.1, $o.2] = hist($ns) }",
    },
];

pub fn run(binary: &Path) -> Result<()> {
    rounds::need_peers(&[("bpftrace", "bpftrace")])?;
    println!("Added ns: by the split, by the whole run with it, and by bpftrace's one-liner");
    for split in &SPLITS {
        let Split { unit, base, option, .. } = split;
        let probes = [
            Probe::Nothing,
            Probe::stat(binary, base),
            Probe::stat(binary, &format!("{base} {option}")),
            bpftrace(split.one_liner),
        ];
        split.check(binary, &probes[3]).with_context(|| format!("{option}, per {unit}"))?;
        let [alone, without, with, peer] = rounds::fastest(&probes, split.load, ROUNDS)?[..] else {
            unreachable!("there is a time for each probe")
        };
        let (added, whole, peer) = (with - without, with - alone, peer - alone);
        ensure!(added > 0.0 && peer > 0.0, "the machine was too noisy for a ratio: run it again");
        println!("{added:6.0} {whole:6.0} {peer:6.0}  {option}, per {unit} of {alone:.0} ns");
        println!(
            "{:6.2} {:6.2}         to bpftrace; at most {TARGET}: {}",
            added / peer,
            whole / peer,
            verdict(added / peer, TARGET)
        );
    }
    Ok(())
}

/// It looks for tracepoints under debugfs, which it gets in a mount namespace of its own.
fn bpftrace(program: &str) -> Probe {
    let script = format!(
        r#"mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
        exec bpftrace -q -c {WAITER} -e "$0""#
    );
    Probe::Around([words("unshare --mount sh -c"), vec![script.into(), program.into()]].concat())
}

impl Split {
    /// A probe that doesn't see the load would look cheap.
    fn check(&self, binary: &Path, peer: &Probe) -> Result<()> {
        let ours = Probe::stat(binary, &format!("{} {} --format json", self.base, self.option));
        let report: Value = serde_json::from_str(&ours.round(self.load)?.1)?;
        let is_loaded = |row: &&Value| {
            [&row["name"], &row["function"], &row["device"]["name"], &row["owner"]["comm"]]
                .iter()
                .any(|it| *it == self.row)
        };
        let rows = report["rows"].as_array().context("no rows")?.iter().filter(is_loaded);
        let calls: u64 = rows.filter_map(|row| row["calls"].as_u64()).sum();
        ensure!(calls >= Probe::UNITS * 9 / 10, "we saw {calls} calls of {}", Probe::UNITS);
        let printed = peer.round(self.load)?.1;
        ensure!(
            [']', ','].iter().any(|end| printed.contains(&format!("@ns[{}{end}", self.row))),
            "bpftrace printed {printed:.300}"
        );
        Ok(())
    }
}
