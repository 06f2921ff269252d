//! The lab does what the other tests rely on.

use std::fs;

use perf_irq_tests::{Cmd, Interrupts, Result, Test, ensure};

use crate::kernel_log;
use crate::machine::{Guest, ISOLATED_CPU, Setting, Variant};
use crate::module::{Lab, command};

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [a_warning_in_the_kernels_log_is_noticed],
        guest.x86 => [proc_counts_each_untraced_vector],
        guest.forced => [a_handler_with_a_thread_gets_a_secondary_thread],
        !guest.btf => [btf_is_hidden],
        Variant::Poll => [idle_cpus_poll],
        Variant::Nohz => [one_cpu_is_isolated, proc_counts_each_untraced_vector],
    ]
}

fn a_warning_in_the_kernels_log_is_noticed() -> Result {
    let _lab = Lab::load()?;
    let _silent_console = Setting::new("/proc/sys/kernel/printk", 1)?;
    kernel_log::check()?;
    command("warn 1")?;
    ensure!(kernel_log::check().is_err_and(|error| error.to_string().contains("asked to warn")));
    Ok(())
}

fn proc_counts_each_untraced_vector() -> Result {
    let lab = Lab::load()?;
    // Linux 7.3 leaves out some rows until they have counted something.
    let taken = || Interrupts::read().map(|all| all.line("PIW").map_or(0, |line| line.counts[2]));
    let before = taken()?;
    lab.send_untraced(2, 100)?;
    ensure!(taken()? - before == 100);
    Ok(())
}

fn a_handler_with_a_thread_gets_a_secondary_thread() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 threaded=1")?;
    let comm = |entry: fs::DirEntry| fs::read_to_string(entry.path().join("comm")).ok();
    let comms: Vec<_> = fs::read_dir("/proc")?.flatten().filter_map(comm).collect();
    for kind in ["", "s-"] {
        ensure!(comms.contains(&format!("irq/{}-{kind}lab0\n", action.irq)), "{comms:?}");
    }
    Ok(())
}

fn btf_is_hidden() -> Result {
    ensure!(fs::read_dir("/sys/kernel/btf")?.next().is_none());
    Ok(())
}

fn idle_cpus_poll() -> Result {
    let log = Cmd::new("dmesg").run()?.ok()?;
    log.stdout_has("using polling idle threads").map(drop)
}

fn one_cpu_is_isolated() -> Result {
    for list in ["nohz_full", "isolated"] {
        let cpus = fs::read_to_string(format!("/sys/devices/system/cpu/{list}"))?;
        ensure!(cpus.trim() == ISOLATED_CPU.to_string(), "{list} is {cpus}");
    }
    Ok(())
}
