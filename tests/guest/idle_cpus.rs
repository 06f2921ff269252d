//! CPUs that poll when idle, and CPUs that are meant to be left alone.

use perf_irq_tests::{Context, Interrupts, Result, Rows, Test, ensure, load, perf_irq};

use crate::machine::{Guest, ISOLATED_CPU, Setting, Variant, on_cpu};
use crate::measure::{Row, figure, noted, stat};

pub fn tests(_: Guest) -> Vec<Test> {
    on![
        Variant::Poll => [a_softirq_from_a_remote_call_is_never_the_tasks],
        Variant::Nohz => [the_ipis_of_attaching_are_few_and_stated],
    ]
}

fn a_softirq_from_a_remote_call_is_never_the_tasks() -> Result {
    const PACKETS: u64 = 200;
    let _steered = Setting::new("/sys/class/net/lo/queues/rx-0/rps_cpus", 2)?;
    // One run of NET_RX can take two packets, so /proc says how many runs there were.
    let runs = || anyhow::Ok(Interrupts::read_softirqs()?.line("NET_RX")?.counts[1]);
    let before = runs()?;
    let report =
        stat("-n -C 1 --softirq=NET_RX --by cause", || on_cpu(0, || load::loopback(PACKETS)))?;
    let runs = runs()? - before;
    ensure!(runs > PACKETS / 2);
    let calls_of = |context: &str, name: Option<&str>| {
        let rows = report.rows()?.iter();
        let rows = rows.filter(|row| {
            row["cause"]["context"] == context && row["cause"]["name"].as_str() == name
        });
        rows.map(Row::calls).sum::<Result<u64>>()
    };
    let (remote, idle) = (calls_of("vector", Some("CAL"))?, calls_of("idle", None)?);
    ensure!(calls_of("task", None)? == 0 && remote + idle == runs);
    // Only newer kernels have tracepoints around remote calls.
    ensure!(if Guest::this().old { idle > 0 } else { idle == 0 });
    Ok(())
}

fn the_ipis_of_attaching_are_few_and_stated() -> Result {
    let ipis =
        || Ok::<_, anyhow::Error>(Interrupts::read()?.line("CAL")?.counts[ISOLATED_CPU as usize]);
    for (options, most) in [("--hardirq=LOC", 180), ("--hardirq=all", 340), ("", 420)] {
        let before = ipis()?;
        let command =
            perf_irq("stat -n --format json -C").arg(ISOLATED_CPU.to_string()).words(options);
        let report = noted(command.arg("true").run()?).ok()?.json()?;
        let sent = ipis()? - before;
        figure(format!("{options}: {sent}"));
        let details = report["warning_details"].as_array().context("no warnings")?;
        let note = details
            .iter()
            .find(|warning| warning["code"] == "isolated_cpu_interrupted")
            .context("no note")?;
        let mut numbers = note["message"]
            .as_str()
            .unwrap_or_default()
            .split(' ')
            .filter_map(|word| word.parse().ok());
        let stated: u64 = numbers.next().context("the note has no count")?;
        ensure!(
            sent <= most && (sent / 3..=sent).contains(&stated),
            "{stated} stated, {sent} sent"
        );
    }
    Ok(())
}
