//! End-to-end tests of the library's sessions, on this machine's own interrupts.

mod example;
mod limits;
mod sessions;
mod splits;

use perf_irq::{Builder, Row, Session, Snapshot};
use perf_irq_tests::{Context, Result, need, run_tests};

fn main() -> std::process::ExitCode {
    run_tests([sessions::tests(), splits::tests(), limits::tests(), example::tests()])
}

fn start(builder: Builder) -> Result<Session> {
    need::bpf()?;
    Ok(builder.start()?)
}

fn net_rx() -> Builder {
    Session::builder().softirq("NET_RX").no_events()
}

/// The sum of the rows that `keep` accepts.
fn total(snapshot: &Snapshot, keep: impl Fn(&Row) -> bool) -> Result<Row> {
    Row::total(snapshot.rows.iter().filter(|row| keep(row)))
        .with_context(|| format!("no such row in {snapshot:#?}"))
}

fn calls(snapshot: &Snapshot, keep: impl Fn(&Row) -> bool) -> u64 {
    snapshot.rows.iter().filter(|row| keep(row)).filter_map(|row| row.calls).sum()
}
