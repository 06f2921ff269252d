//! For whom the work was done, on this machine's own interrupts.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use perf_irq_tests::{
    Cgroup, Cmd, Result, Rows, Running, Test, ensure, load, need, perf_irq, skip, tests,
};
use rustix::thread::{CpuSet, move_into_link_name_space, sched_setaffinity};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use serde_json::Value;

use crate::bench_loads;
use crate::parts::{dropped, dropped_hardirqs};

pub fn tests() -> Vec<Test> {
    tests![
        receivers_own_their_packets_while_a_third_cgroup_pays,
        segments_and_drops_have_their_owners,
        timers_reads_and_work_items_are_counted_for_their_owner,
        a_cpu_that_is_not_measured_names_the_sender_of_a_shootdown,
        the_raising_task_is_followed_through_rps,
        namespaces_go_by_a_process_in_them,
        owners_are_stored_compared_and_drawn,
        top_has_a_line_for_each_owner_and_payer,
        samples_are_sorted_by_cgroup,
    ]
}

fn sum(report: &Value, figure: &str, wanted: impl Fn(&Value) -> bool) -> Result<u64> {
    report.rows()?.iter().filter(|row| wanted(row)).map(|row| row.number(&[figure])).sum()
}

fn on_cpu<T: Send>(cpu: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pinned = || {
        let mut cpus = CpuSet::new();
        cpus.set(cpu);
        sched_setaffinity(None, &cpus)?;
        work()
    };
    thread::scope(|scope| scope.spawn(pinned).join().expect("the work does not panic"))
}

/// A network namespace with only its loopback device. It ends with the process that holds it.
struct Namespace(Running);

impl Namespace {
    fn new() -> Result<Self> {
        let ip = need::tool("ip")?;
        let script =
            r#"mount -t sysfs sys /sys && "$0" link set lo up && echo ready && read -r line"#;
        let unshare = Cmd::new(need::tool("unshare")?).words("-n -m sh -c");
        let mut holder = unshare.arg(script).arg(ip).spawn()?;
        holder.wait_for("ready")?;
        Ok(Self(holder))
    }

    fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_cpu(0, || {
            move_into_link_name_space(
                File::open(format!("/proc/{}/ns/net", self.0.pid()))?.as_fd(),
                None,
            )?;
            work()
        })
    }

    fn socket(&self) -> Result<UdpSocket> {
        let socket = self.enter(|| Ok(UdpSocket::bind("127.0.0.1:0")?))?;
        socket.set_read_timeout(Some(Duration::from_secs(30)))?;
        Ok(socket)
    }

    /// Has RPS hand its packets to CPU 1.
    fn steer(&self) -> Result {
        let file = format!("/proc/{}/root/sys/class/net/lo/queues/rx-0/rps_cpus", self.0.pid());
        Ok(fs::write(need::file(file)?, "2")?)
    }
}

/// Sends each receiver a datagram in turn, from CPU 0.
fn send(sender: &UdpSocket, receivers: &[&UdpSocket], rounds: u64) -> Result {
    on_cpu(0, || {
        for _ in 0..rounds {
            for receiver in receivers {
                sender.send_to(&[0], receiver.local_addr()?)?;
            }
            for receiver in receivers {
                receiver.recv(&mut [0])?;
            }
        }
        Ok(())
    })
}

/// Keeps a thread of ours on CPU 1 meanwhile. `work` gets a way to wait until that is running.
fn beside_a_spinner(work: impl FnOnce(&(dyn Fn() + Sync)) -> Result) -> Result {
    let (is_done, has_run) = (AtomicBool::new(false), AtomicBool::new(false));
    let wait = || {
        has_run.store(false, Ordering::Relaxed);
        while !has_run.load(Ordering::Relaxed) {
            std::hint::spin_loop();
        }
    };
    let spin = || {
        while !is_done.load(Ordering::Relaxed) {
            has_run.store(true, Ordering::Relaxed);
        }
        Ok(())
    };
    thread::scope(|scope| {
        scope.spawn(|| on_cpu(1, spin));
        let result = work(&wait);
        is_done.store(true, Ordering::Relaxed);
        result
    })
}

fn need_tracepoint(name: &str) -> Result {
    let (btf, wanted) = (fs::read("/sys/kernel/btf/vmlinux")?, format!("\0btf_trace_{name}\0"));
    let has_it = btf.windows(wanted.len()).any(|bytes| bytes == wanted.as_bytes());
    if has_it { Ok(()) } else { skip(format!("needs the tracepoint {name}")) }
}

fn receivers_own_their_packets_while_a_third_cgroup_pays() -> Result {
    const ROUNDS: u64 = 1500;
    need::bpf()?;
    need::cpus(2)?;
    let (a, b, payer) = (Cgroup::new("a")?, Cgroup::new("b")?, Cgroup::new("payer")?);
    let network = Namespace::new()?;
    let (of_a, of_b) = (a.enter(|| network.socket())?, b.enter(|| network.socket())?);
    let sender = network.socket()?;
    // Each has the first place in a round, where caches are cold, as often as its share says.
    let mut order = [&of_a, &of_a, &of_a, &of_b];
    for has_rps in [false, true] {
        if has_rps {
            network.steer()?;
        }
        let mut traffic = |wait: &(dyn Fn() + Sync)| {
            (0..ROUNDS / 125).try_for_each(|_| {
                order.rotate_left(1);
                on_cpu(0, || {
                    wait();
                    send(&sender, &order, 125)
                })
            })
        };
        let command = perf_irq("stat -n --softirq=NET_RX --by owner,cgroup --format json");
        let run = command.around(|| payer.enter(|| beside_a_spinner(&mut traffic)))?;
        let report = run.ok()?.json()?;
        let of = |owner: &Cgroup, figure| {
            sum(&report, figure, |row| row["owner"]["cgroup"] == *owner.path)
        };
        for (owner, sent) in [(&a, 3 * ROUNDS), (&b, ROUNDS)] {
            let calls = of(owner, "calls")?;
            // A run of NET_RX that was lost can have held a whole round.
            let lost = dropped(&report) * order.len() as u64;
            ensure!(calls <= sent && calls + lost >= sent, "{calls} of {sent}: {report}");
        }
        // A pause of the virtual CPU lands in one packet.
        let time = |owner| Result::Ok((of(owner, "time_ns")? - of(owner, "max_ns")?) as f64);
        let ratio = time(&a)? / time(&b)?;
        print!("(RPS {has_rps}: {ratio:.2} to 1) ");
        ensure!((2.0..4.5).contains(&ratio), "{ratio} to 1: {report}");
        let paid = sum(&report, "calls", |row| {
            row["owner"]["cgroup"] == *a.path && row["victim"]["cgroup"] == *payer.path
        })?;
        // With RPS, whatever else runs on CPU 1 pays too.
        ensure!(paid > if has_rps { 0 } else { 2 * ROUNDS }, "{report}");
        let is_receiver =
            |row: &Value| [&a, &b].iter().any(|it| row["victim"]["cgroup"] == *it.path);
        ensure!(sum(&report, "calls", is_receiver)? == 0);
    }
    Ok(())
}

fn segments_and_drops_have_their_owners() -> Result {
    need::bpf()?;
    let (server, deaf, network) = (Cgroup::new("server")?, Cgroup::new("deaf")?, Namespace::new()?);
    let listener = server.enter(|| network.enter(|| Ok(TcpListener::bind("127.0.0.1:0")?)))?;
    let mut client = network.enter(|| Ok(TcpStream::connect(listener.local_addr()?)?))?;
    let (mut accepted, full) = (listener.accept()?.0, deaf.enter(|| network.socket())?);
    let (sender, closed) = (network.socket()?, network.socket()?.local_addr()?);
    rustix::net::sockopt::set_socket_recv_buffer_size(&full, 0)?;
    let traffic = || {
        for _ in 0..200 {
            client.write_all(&[0])?;
            accepted.read_exact(&mut [0])?;
            accepted.write_all(&[0])?;
            client.read_exact(&mut [0])?;
            sender.send_to(&[0], full.local_addr()?)?;
            sender.send_to(&[0], closed)?;
        }
        Ok(())
    };
    let command = perf_irq("stat -n --softirq=NET_RX --by owner --format json");
    let report = command.around(traffic)?.ok()?.json()?;
    full.set_nonblocking(true)?;
    let queued = std::iter::from_fn(|| full.recv(&mut [0]).ok()).count() as u64;
    let calls = |cgroup: Value, fate: Value| {
        sum(&report, "calls", |row| {
            row["owner"]["cgroup"] == cgroup && row["owner"]["fate"] == fate
        })
    };
    let missed = dropped(&report);
    let is_about = |calls: u64, sent: u64| calls <= sent && calls + missed >= sent;
    ensure!(is_about(calls(deaf.path.as_str().into(), Value::Null)?, queued), "{report}");
    ensure!(
        is_about(calls(deaf.path.as_str().into(), "dropped".into())?, 200 - queued),
        "{report}"
    );
    ensure!(calls(Value::Null, "dropped".into())? + missed >= 200, "{report}");
    // Some acknowledgements come on their own. The first segment comes before anyone has read.
    let is_ours = |row: &Value| {
        row["owner"]["cgroup"] == *server.path && row["owner"]["pid"] == std::process::id()
    };
    ensure!((199..300).contains(&(sum(&report, "calls", is_ours)? + missed)), "{report}");
    Ok(())
}

fn timers_reads_and_work_items_are_counted_for_their_owner() -> Result {
    const TIMERS: u64 = 300;
    const READS: u64 = 1000;
    need::bpf()?;
    let (cgroup, disk, mut work_items) =
        (Cgroup::new("busy")?, load::Disk::find()?, bench_loads::work_items()?);
    let timers = || {
        let timers =
            (0..TIMERS).map(|_| timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::empty()));
        let timers = timers.collect::<rustix::io::Result<Vec<_>>>()?;
        for (timer, us) in timers.iter().zip((50_000..).step_by(100)) {
            let it_value = Duration::from_micros(us).try_into()?;
            timerfd_settime(
                timer,
                TimerfdTimerFlags::empty(),
                &Itimerspec { it_interval: Default::default(), it_value },
            )?;
        }
        timers.iter().try_for_each(|timer| rustix::io::read(timer, &mut [0; 8]).map(drop))?;
        Result::Ok(())
    };
    let command = perf_irq(
        "stat -n --irq=all --softirq=all --workqueue=all --by owner,callback --format json",
    );
    let load = || timers().and(work_items()).and(disk.read(READS));
    let report = command.around(|| cgroup.enter(load))?.ok()?.json()?;
    let is_ours = |row: &Value| row["owner"]["pid"] == std::process::id();
    type Filter<'a> = &'a dyn Fn(&Value) -> bool;
    let kinds: [(u64, Filter); 3] = [
        (TIMERS, &|row| is_ours(row) && row["function"] == "timerfd_tmrproc"),
        (bench_loads::UNITS.into(), &|row| is_ours(row) && row["name"] == "aio_fsync_work"),
        (READS, &|row| {
            row["owner"]["comm"] == "dd" && row["callback"].is_null() && row["context"] != "work"
        }),
    ];
    for (made, is_of_kind) in kinds {
        let calls =
            sum(&report, "calls", |row| row["owner"]["cgroup"] == *cgroup.path && is_of_kind(row))?;
        print!("({calls} of {made}) ");
        ensure!(
            calls <= made && calls + dropped_hardirqs(&report) >= made,
            "{calls} of {made}: {report}"
        );
    }
    Ok(())
}

fn a_cpu_that_is_not_measured_names_the_sender_of_a_shootdown() -> Result {
    need::bpf()?;
    need::cpus(2)?;
    need_tracepoint("tlb_flush")?;
    need_tracepoint("csd_queue_cpu")?;
    // The allocator maps so large a block, and unmaps it again.
    let unmap = |wait: &(dyn Fn() + Sync)| {
        for _ in 0..20 {
            wait();
            let mut block = vec![0u8; 64 << 20];
            block[0] = 1;
            std::hint::black_box(block);
        }
        Ok(())
    };
    let command = perf_irq("stat -n --hardirq=CAL -C 1 --by owner,callback --format json");
    let report =
        command.around(|| beside_a_spinner(|wait| on_cpu(0, || unmap(wait))))?.ok()?.json()?;
    let flushes = |is_ours: bool| {
        sum(&report, "calls", |row| {
            let is_owned = if is_ours {
                row["owner"]["pid"] == std::process::id()
            } else {
                row["owner"]["pid"].is_null()
            };
            row["function"] == "flush_tlb_func" && is_owned
        })
    };
    // Only a CPU that is running our thread at that moment is told.
    ensure!(flushes(true)? > 0 && flushes(false)? <= 2, "{report}");
    Ok(())
}

fn the_raising_task_is_followed_through_rps() -> Result {
    need::bpf()?;
    need::cpus(2)?;
    need_tracepoint("csd_queue_cpu")?;
    let network = Namespace::new()?;
    let socket = network.socket()?;
    network.steer()?;
    let command = perf_irq("stat -n --softirq=NET_RX --by cause,cpu --format json");
    let report = command.around(|| send(&socket, &[&socket], 500))?.ok()?.json()?;
    for cpu in [0, 1] {
        let ours = sum(&report, "calls", |row| {
            let Value::Object(cause) = &row["cause"] else { return false };
            let is_ours = |it: &Value| it["pid"] == std::process::id() && it["cpu"] == 0;
            row["cpu"] == cpu
                && cause["context"] == "task"
                && cause.get("sender").is_some_and(is_ours)
        })?;
        // A packet that comes while the last is still being polled needs no raise.
        ensure!(ours >= 250, "{ours} runs on CPU {cpu}: {report}");
    }
    Ok(())
}

fn namespaces_go_by_a_process_in_them() -> Result {
    need::bpf()?;
    let container = Cgroup::new("container")?;
    let networks = [Namespace::new()?, container.enter(Namespace::new)?];
    let sockets = [networks[0].socket()?, networks[1].socket()?];
    let traffic = || sockets.iter().try_for_each(|socket| send(socket, &[socket], 10));
    let command = perf_irq("stat -n --softirq=NET_RX --by device --format json");
    let report = command.around(traffic)?.ok()?.json()?;
    for name in [format!("sh/{}", networks[0].0.pid()), container.path.clone()] {
        ensure!(
            sum(&report, "calls", |row| row["device"]["netns_name"] == *name)? > 0,
            "{name}: {report}"
        );
    }
    Ok(())
}

fn owners_are_stored_compared_and_drawn() -> Result {
    need::bpf()?;
    let (dir, cgroup) = (tempfile::tempdir()?, Cgroup::new("<b>")?);
    let record = perf_irq("stat record -n --softirq=NET_RX --by owner,cgroup -o a.data").dir(&dir);
    let live = record.around(|| cgroup.enter(|| load::loopback(500)))?.ok()?;
    live.stderr_has("owner's cgroup")?.stderr_has(&cgroup.path)?;
    let run = |words: &str| perf_irq(words).dir(&dir).run()?.ok();
    let stored = run("stat report -i a.data --format json")?.json()?;
    let calls = sum(&stored, "calls", |row| row["owner"]["cgroup"] == *cgroup.path)?;
    ensure!(calls <= 500 && calls + dropped(&stored) >= 500, "{stored}");
    run("stat report -i a.data --format csv")?.stdout_has("owner_pid,owner_comm,owner_cgroup")?;
    let diff = run("stat diff a.data a.data --format json")?.json()?;
    ensure!(
        diff.rows()?.iter().any(|row| row["part"]["owner"]["cgroup"] == *cgroup.path),
        "{diff}"
    );
    let page = run("stat report -i a.data --format html")?.stdout_has("Who pays for whom")?;
    ensure!(!page.stdout.contains(&cgroup.path));
    page.stdout_has(&format!("{} paid ", cgroup.path.replace('<', "\\u003c"))).map(drop)
}

fn top_has_a_line_for_each_owner_and_payer() -> Result {
    need::bpf()?;
    let (owner, payer, network) = (Cgroup::new("o")?, Cgroup::new("p")?, Namespace::new()?);
    let socket = owner.enter(|| network.socket())?;
    let top = perf_irq("top -b -d 60 --softirq=NET_RX --by owner,cgroup");
    let run = top.around(|| payer.enter(|| send(&socket, &[&socket], 100)))?.ok()?;
    let has_both = |line: &str| {
        line.split_once(&owner.path).is_some_and(|(_, rest)| rest.contains(&payer.path))
    };
    ensure!(run.stdout.lines().any(has_both), "{run}");
    Ok(())
}

fn samples_are_sorted_by_cgroup() -> Result {
    need::bpf()?;
    let mounts = fs::read_to_string("/proc/self/mounts")?;
    if mounts.lines().any(|line| line.contains(" cgroup ") && line.contains("perf_event")) {
        return skip("the perf_event controller is in a v1 hierarchy");
    }
    let (dir, older) = (tempfile::tempdir()?, Cgroup::new("older")?);
    let record =
        perf_irq("record --all-cgroups --softirq=NET_RX -e net:netif_receive_skb").dir(&dir);
    let mut paths = vec![older.path.clone()];
    let load = || {
        let newer = Cgroup::new("newer")?;
        paths.push(newer.path.clone());
        older.enter(|| load::loopback(300)).and(newer.enter(|| load::loopback(100)))
    };
    record.around(load)?.ok()?;
    let report = perf_irq("report --sort cgroup --format json").dir(&dir).run()?.ok()?.json()?;
    for (path, sent) in paths.iter().zip([300, 100]) {
        let samples = sum(&report, "samples", |row| row["cgroup"] == **path)?;
        ensure!(samples.abs_diff(sent) <= sent / 5, "{samples} in {path}: {report}");
    }
    Ok(())
}
