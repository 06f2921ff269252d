//! `--workqueue` counts work items by function, while they are on a CPU.

use perf_irq_tests::{Result, Rows, Test, ensure};
use serde_json::Value;

use crate::machine::{Guest, beside, on_cpu, write};
use crate::measure::{INSTRUCTIONS, Report, Row, figure, near, stat};
use crate::module::{Lab, MARK, run, tune};
use crate::raw;

const ITEMS: [&str; 2] = ["lab_work_a", "lab_work_b"];

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [an_item_is_charged_to_the_interrupt_that_queued_it],
        guest.x86 => [what_a_task_queues_on_other_cpus_and_waits_for_is_its_own],
        guest.arm64 => [a_longer_item_reads_that_much_longer, an_items_sleep_is_left_out],
    ]
}

fn an_item_is_charged_to_the_interrupt_that_queued_it() -> Result {
    let lab = Lab::load()?;
    let actions = [lab.add("pci0 queue=1")?, lab.add("pci0 queue=1")?];
    tune(ITEMS[0], "marks=3 nap_us=200")?;
    let report = stat(format!("--workqueue={} --by cause -e {MARK}", ITEMS[0]), || {
        actions[0].fire(30)?;
        actions[1].fire(50)?;
        ITEMS.iter().try_for_each(|item| run(item, 20))
    })?;
    ensure!(report.rows()?.iter().all(|row| row["context"] == "work" && row["name"] == ITEMS[0]));
    let causes =
        [("name", &*actions[0].name, 30), ("name", &actions[1].name, 50), ("context", "task", 20)];
    for (key, cause, count) in causes {
        let queued = |row: &Value| row["cause"][key] == cause;
        let calls = report.sum("/calls", queued)?;
        ensure!(calls == count, "{cause} queued {count} items, not {calls}");
        ensure!(report.sum(&format!("/events/{MARK}/value"), queued)? == 3 * count);
    }
    Ok(())
}

fn what_a_task_queues_on_other_cpus_and_waits_for_is_its_own() -> Result {
    let refresh = || (0..20).try_for_each(|_| write("/proc/sys/vm/stat_refresh", 1));
    let report = stat("-n --workqueue=all --by cause", || on_cpu(0, refresh))?;
    for item in ["refresh_vm_stats", "wq_barrier_func"] {
        let calls = report.sum("/calls", |row| row["name"] == item)?;
        let own =
            report.sum("/calls", |row| row["name"] == item && row["cause"]["context"] == "task")?;
        ensure!(calls > 0 && own == calls, "{own} of {calls} calls of {item} are the task's");
    }
    Ok(())
}

fn a_longer_item_reads_that_much_longer() -> Result {
    let _lab = Lab::load()?;
    let lengths = |length: u64| -> Result<[f64; 2]> {
        tune(ITEMS[0], format!("work={length}"))?;
        let options = format!("--workqueue=lab_work_* -e {INSTRUCTIONS}");
        let report = stat(options, || ITEMS.iter().try_for_each(|item| run(item, 500)))?;
        let [a, b] = ITEMS.map(|item| report.row("work", item)?.per_call(INSTRUCTIONS));
        Ok([a?, b?])
    };
    tune(ITEMS[1], "work=3000")?;
    let (before, after) = (lengths(6000)?, lengths(8000)?);
    let [own, other] = [0, 1].map(|item| after[item] - before[item]);
    figure(format!("6000 reads {:.0}; {own:+.1}, the other {other:+.1}", before[0]));
    near("an item of 6000", before[0], 6000.0, 150.0)?;
    near("its gain", own, 2000.0, 20.0)?;
    near("the other item's gain", other, 0.0, 20.0)
}

fn an_items_sleep_is_left_out() -> Result {
    const LENGTH: f64 = 100_000.0;
    let _lab = Lab::load()?;
    tune(ITEMS[0], format!("work={LENGTH} nap_us=1000"))?;
    // Another task runs meanwhile, or the counter would stand still by itself.
    let spin = || {
        raw::spin(10_000);
        Ok(())
    };
    let options = format!("--workqueue={} -e {INSTRUCTIONS}", ITEMS[0]);
    let report = stat(options, || beside(0, spin, || run(ITEMS[0], 20)))?;
    let row = report.row("work", ITEMS[0])?;
    ensure!(row.calls()? == 20);
    let (count, time) = (row.per_call(INSTRUCTIONS)?, row.number(&["time_ns"])? as f64 / 20.0);
    figure(format!("{LENGTH} and a sleep of 1 ms read {count:.0}, {time:.0} ns"));
    // Going to sleep and waking up are the item's own work.
    ensure!([count, time].iter().all(|length| (LENGTH..LENGTH * 1.1).contains(length)));
    Ok(())
}
