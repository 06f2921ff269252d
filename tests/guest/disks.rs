//! `--by device` counts each disk's requests, wherever they complete.

use std::fs;

use perf_irq_tests::{Cmd, Context, Result, Rows, Test, ensure, wait_until};

use crate::machine::{Guest, load_drivers, on_cpu};
use crate::measure::{Report, figure, stat};

const READS: u64 = 3000;
pub const DISKS: [&str; 2] = ["vda", "nvme0n1"];

pub fn tests(guest: Guest) -> Vec<Test> {
    on![guest.disks => [each_direct_read_is_one_request_of_its_disk]]
}

/// The reads that a disk has completed, by the block layer's count.
fn completed(disk: &str) -> Result<u64> {
    let figures = fs::read_to_string(format!("/sys/block/{disk}/stat"))?;
    Ok(figures.split_whitespace().next().context("no figures")?.parse()?)
}

pub fn read(disk: &str, count: u64) -> Result {
    let dd = format!("if=/dev/{disk} of=/dev/null bs=4096 count={count} iflag=direct");
    on_cpu(1, || Cmd::new("dd").words(&dd).run()?.ok().map(drop))
}

pub fn load() -> Result {
    load_drivers("disks")?;
    // A disk opens once the kernel has looked for its partitions.
    DISKS.iter().try_for_each(|disk| wait_until(disk, || Ok(read(disk, 1).is_ok())))
}

fn each_direct_read_is_one_request_of_its_disk() -> Result {
    load()?;
    let before = DISKS.map(completed);
    let report = stat("-n --by device", || DISKS.iter().try_for_each(|disk| read(disk, READS)))?;
    for (disk, before) in DISKS.into_iter().zip(before) {
        ensure!(completed(disk)? - before? == READS);
        let requests = report.sum("/work/count", |row| row["device"]["name"] == disk)?;
        ensure!(requests == READS, "{requests} requests on {disk}");
        for row in report.rows()?.iter().filter(|row| row["device"]["name"] == disk) {
            figure(format!(
                "{disk}: {} in {} {}",
                row["work"]["count"], row["context"], row["name"]
            ));
            ensure!(row["work"]["unit"] == "requests" && row.number(&["time_ns"])? > 0);
        }
    }
    Ok(())
}
