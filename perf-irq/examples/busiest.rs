//! Prints the five interrupt contexts that took the most time in one second. Run it as root.

use std::{thread, time::Duration};

fn main() -> Result<(), perf_irq::Error> {
    let mut session = perf_irq::Session::builder().events("irq:softirq_raise").start()?;
    thread::sleep(Duration::from_secs(1));
    for row in session.snapshot()?.rows.iter().take(5) {
        let (name, raises) = (row.name.as_deref().unwrap_or("?"), row.events[0].value);
        println!(
            "{} {name:?}: {:?} calls, {:?} ns, {raises:?} raises",
            row.context, row.calls, row.time_ns
        );
    }
    Ok(())
}
