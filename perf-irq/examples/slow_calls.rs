//! Lists the calls that take longer than 20 µs for five seconds, then judges a budget of 100 µs.
//! Run it as root.

use std::process::ExitCode;
use std::{thread, time::Duration};

use perf_irq::Session;
use perf_irq::analysis::Budget;

fn main() -> Result<ExitCode, perf_irq::Error> {
    let mut session = Session::builder().no_events().trace(Duration::from_micros(20)).start()?;
    for _ in 0..50 {
        thread::sleep(Duration::from_millis(100));
        for call in session.invocations()? {
            println!("{:?} took {} ns on CPU {}", call.id().to_string(), call.time_ns, call.cpu);
        }
    }
    let verdict = Budget::new().max(Duration::from_micros(100)).judge(&session.snapshot()?)?;
    for breach in &verdict.breaches {
        println!("over budget: {:?}, {} ns", breach.row.id().to_string(), breach.measured);
    }
    Ok(if verdict.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
