//! `try` changes the settings that only a guest can spare, and puts each back.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::thread::sleep;
use std::time::Duration;

use perf_irq_tests::{Cmd, Context, Result, Signal, Test, ensure, perf_irq, wait_until};

use crate::machine::{Guest, beside, load_drivers, on_cpu, write};
use crate::measure::{figure, noted};
use crate::module::Lab;

const QUICK: &str = "--backend proc --pause 0";
const JOURNAL: &str = "/run/perf-irq-try/journal";
const BUDGET: &str = "/proc/sys/net/core/netdev_budget";

pub fn tests(guest: Guest) -> Vec<Test> {
    // The soak, or a run that names the guest, leaves no test to another.
    let in_full = std::env::var("PERF_IRQ_COVERED_BY").unwrap_or_default().is_empty();
    on![
        // As printed, the trial takes half a minute, so it is left to the soak's x86-6.1.
        guest.x86 && guest.old && !guest.oldest && !guest.forced && in_full => [
            the_trial_that_diagnose_prints_shows_that_its_fix_helps,
        ],
        // CI runs these on x86-6.12 alone. The soak adds x86-5.10 and x86-6.12-rt.
        guest.x86 && !guest.newest && (!guest.old || guest.oldest && !guest.rt) => [
            each_setting_is_applied_and_put_back_even_after_a_kill,
            what_cannot_be_set_or_is_moved_by_others_stops_the_trial,
        ],
    ]
}

fn shell(script: &str) -> Result<String> {
    Ok(Cmd::new("sh").args(["-ec", script]).run()?.ok()?.stdout)
}

fn each_setting_is_applied_and_put_back_even_after_a_kill() -> Result {
    let (lab, has_disks) = (Lab::load()?, Guest::this().disks);
    let action = lab.add("pci0 threaded=1 poll=1 name=wifi")?;
    let irq = action.irq;
    // The line may go anywhere, and is on CPU 1. Its list alone would not bring it back there.
    write(&format!("/proc/irq/{irq}/smp_affinity_list"), "0-2")?;
    action.every(Duration::from_millis(20))?;
    let mut settings = "irq/wifi/cpus=2 thread/wifi/priority=70 workqueue/cpus=0-1 \
        net/labnet/rx-usecs=16 net/labnet/gro=off sysctl/net.core.netdev_budget=77"
        .to_owned();
    let mut files = format!("/sys/devices/virtual/workqueue/cpumask {BUDGET}");
    if has_disks {
        load_drivers("disks")?;
        wait_until("the disk", || Ok(fs::exists("/sys/block/vda/queue/rq_affinity")?))?;
        settings += " disk/vda/rq_affinity=2";
        files += " /sys/block/vda/queue/rq_affinity";
    }
    let thread = shell(&format!("grep -lx irq/{irq}-wifi /proc/[0-9]*/comm"))?
        .trim()
        .replace("comm", "stat");
    let state = format!(
        "echo $(cut -d' ' -f40,41 {thread}; (ethtool -c labnet; ethtool -k labnet) |
            grep -E '^(Adaptive RX|rx-usecs|generic-receive-offload):' | sed 's/.*RX://; s/TX.*//; s/.*://'
            cat /proc/irq/{irq}/effective_affinity_list {files})"
    );
    let list = || fs::read_to_string(format!("/proc/irq/{irq}/smp_affinity_list"));
    let before = shell(&state)?;
    ensure!(before.starts_with("50 1 on 48 on 1 "), "{before}");

    let trial =
        perf_irq(&format!("try {settings} --backend proc --pause 100ms --rounds 2 --warmup 0"));
    let run = noted(trial.args(["--", "sh", "-c", &format!("{state} >>/tmp/seen")]).run()?);
    run.ok()?.stderr_has("reset the link")?;
    let during = format!("70 1 off 16 off 2 3 77{}\n", if has_disks { " 2" } else { "" });
    let seen = shell("cat /tmp/seen; rm /tmp/seen")?;
    ensure!(seen == [&*before, &during, &during, &before].concat(), "{seen}");
    ensure!(shell(&state)? == before && list()? == "0-2\n");

    // Only the soak boots the guests that have no disks.
    for kill in 0..if has_disks { 2 } else { 20 } {
        let trial =
            perf_irq(&format!("try {settings} {QUICK} --rounds 1000 -- sleep 0.05")).spawn()?;
        wait_until("side B", || Ok(fs::read_to_string(BUDGET)? == "77\n"))?;
        let delay = Duration::from_millis(RandomState::new().hash_one(0) % (50 + 400 * (kill % 2)));
        sleep(delay);
        trial.signal_group(Signal::KILL)?;
        let lock = File::open("/run/perf-irq-try/lock")?;
        wait_until("the guardian", || Ok(lock.try_lock().is_ok()))?;
        noted(trial.wait()?);
        let after = shell(&state)?;
        ensure!(
            after == before && list()? == "0-2\n" && !fs::exists(JOURNAL)?,
            "{after} after {delay:?}"
        );
    }
    figure(before.trim().into());
    Ok(())
}

fn what_cannot_be_set_or_is_moved_by_others_stops_the_trial() -> Result {
    let lab = Lab::load()?;
    let irq = lab.add("pci0 poll=1 name=wifi")?.irq;
    let (before, list) =
        (fs::read_to_string(BUDGET)?, format!("/proc/irq/{irq}/smp_affinity_list"));
    let stops = |setting: &str, script: &str, reason: &str| {
        let trial = perf_irq(&format!("try sysctl/net.core.netdev_budget=77 {setting} {QUICK}"));
        noted(trial.args(["--", "sh", "-c", script]).run()?).exits(1)?.stderr_has(reason)?;
        ensure!(fs::read_to_string(BUDGET)? == before && !fs::exists(JOURNAL)?);
        Ok(())
    };
    stops("net/labnet/rx-usecs=17", "", "set to 17, and reads 16")?;
    let coalescing = shell("ethtool -c labnet")?;
    ensure!(coalescing.contains("Adaptive RX: on") && coalescing.contains("48"), "{coalescing}");

    stops(
        "irq/wifi/cpus=2",
        &format!("if grep -q 2 {list}; then echo 0 >{list}; fi"),
        "irqbalance",
    )?;
    ensure!(fs::read_to_string(&list)? == "0\n");
    if Guest::this().disks {
        load_drivers("disks")?;
        wait_until(
            "the drive",
            || Ok(fs::read_to_string("/proc/interrupts")?.contains("nvme0q1")),
        )?;
        stops("irq/nvme0q1/cpus=0", "", "the kernel manages")?;
    }
    Ok(())
}

/// A device's handler takes 100 ms, several times a second, on the CPU of a real-time task.
fn the_trial_that_diagnose_prints_shows_that_its_fix_helps() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 name=wifi")?;
    let task = on_cpu(1, || Cmd::new("cyclictest").words("-q -a 1 -p 80 -i 10000").spawn())?;
    let pid = task.pid();
    wait_until("cyclictest's thread", || {
        Ok(fs::read_dir(format!("/proc/{pid}/task"))?.count() > 1)
    })?;
    let interrupt = || {
        action.set(format!("slow_at={} slow_us=100000", action.truth()?.calls + 1))?;
        action.fire(1)?;
        sleep(Duration::from_millis(200));
        Ok(())
    };
    beside(0, interrupt, || {
        let diagnose = perf_irq(&format!("diagnose -p {pid} --duration 2s --format json"));
        let diagnosis = noted(diagnose.run()?).exits(3)?.json()?;
        let finding = &diagnosis["findings"][0];
        ensure!(finding["subject"]["irq"] == action.irq);
        let line = finding["try"].as_str().context("no trial")?;
        let run = noted(Cmd::new("sh").args(["-c", line]).run()?).ok()?;
        figure(format!("{line}: {}", run.stdout.lines().next().unwrap_or_default()));
        ensure!(
            run.stdout.starts_with("better: late-p99") && run.stdout.contains("from CPU 1 to CPU")
        );
        ensure!(
            fs::read_to_string(format!("/proc/irq/{}/smp_affinity_list", action.irq))? == "1\n"
        );
        Ok(())
    })
}
