//! Made-up recordings of the irq:* tracepoints, with records missing.

use std::fs::File;

use perf_core::Root;
use perf_core::internal::data::{Event, Writer};
use perf_core::internal::sampling::abi::{field, kind};
use perf_core::internal::sampling::encode::{Put, record};
use perf_core::system::tracefs;
use perf_core::tracepoint::Format;
use perf_irq_tests::{Result, Test, need, tests};

use crate::support::Lab;

pub fn tests() -> Vec<Test> {
    tests![nothing_is_paired_across_a_loss, nothing_is_paired_while_throttled]
}

const RAISE: u64 = 1;
const ENTRY: u64 = 2;
const EXIT: u64 = 3;

/// A sample of NET_RX on CPU 0.
fn hit(id: u64, micros: u64) -> Vec<u8> {
    record(kind::SAMPLE, 0, |out| out.u64(id).u64(micros * 1000).u64(0).u32(12).u64(0).u32(3))
}

fn notice(kind: u32, body: &[u64], micros: u64) -> Vec<u8> {
    let body: Vec<_> = body.iter().flat_map(|word| word.to_ne_bytes()).collect();
    record(kind, 0, |out| out.put(&body).u64(micros * 1000).u64(0).u64(EXIT))
}

/// The time and the wait of each call in the timeline.
fn timeline(records: &[Vec<u8>]) -> Result<Vec<String>> {
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    need::root()?;
    let (lab, tracefs) = (Lab::empty()?, tracefs(&Root::host())?);
    let mut writer = Writer::new(File::create(lab.path("perf.data"))?);
    let mut formats = Vec::new();
    for (id, name) in [(RAISE, "softirq_raise"), (ENTRY, "softirq_entry"), (EXIT, "softirq_exit")] {
        let format = Format::load(&tracefs, "irq", name)?;
        let fields = field::IDENTIFIER | field::TIME | field::CPU | field::RAW;
        let mut attr = Vec::new();
        attr.u32(2)
            .u32(64)
            .u64(format.id)
            .u64(1)
            .u64(fields)
            .u64(0)
            .u64(SAMPLE_ID_ALL)
            .fixed(&[], 16);
        writer.add_event(Event::new(format!("irq:{name}"), &attr, vec![id]));
        formats.push(format);
    }
    writer.set_tracepoints(&tracefs, &formats)?;
    records.iter().for_each(|record| writer.write(record));
    writer.finish()?;
    let text = lab.ours("report irq-timeline")?;
    let cells = |line: &str| line.split_whitespace().skip(2).collect::<Vec<_>>().join(" ");
    Ok(text.lines().skip(1).map(cells).collect())
}

fn nothing_is_paired_across_a_loss() -> Result {
    // As the kernel does, this stamps a loss later than the record that follows it.
    let lost = |micros| notice(kind::LOST, &[EXIT, 9], micros);
    let calls = timeline(
        &[
            [hit(RAISE, 10), hit(ENTRY, 12), lost(1001), hit(EXIT, 1000)].to_vec(),
            [hit(RAISE, 1010), lost(2001), hit(RAISE, 2000), hit(RAISE, 2005)].to_vec(),
            [hit(ENTRY, 2010), hit(EXIT, 2013)].to_vec(),
            [hit(RAISE, 3000), hit(ENTRY, 3002), hit(EXIT, 3006)].to_vec(),
        ]
        .concat(),
    )?;
    assert_eq!(calls, ["3.000 softirq NET_RX", "4.000 2.000 softirq NET_RX"]);
    Ok(())
}

fn nothing_is_paired_while_throttled() -> Result {
    let at = |kind, micros| notice(kind, &[micros * 1000, EXIT, EXIT], micros);
    let calls = timeline(
        &[
            [hit(ENTRY, 10), at(kind::THROTTLE, 11), hit(RAISE, 20), hit(ENTRY, 30)].to_vec(),
            [at(kind::UNTHROTTLE, 900), hit(EXIT, 1000), hit(ENTRY, 2000), hit(EXIT, 2003)]
                .to_vec(),
        ]
        .concat(),
    )?;
    assert_eq!(calls, ["3.000 softirq NET_RX"]);
    Ok(())
}
