//! A victim whose name would do harm if it were printed as it is.

use perf_irq_tests::{Result, load};

pub const NAME: &str = "=a,\"\x1b[2J\nb";
/// How the name looks where it has been made safe.
pub const SHOWN: &str = r#"=a,"\x1b[2J\nb"#;

/// Sends datagrams from this process under that name, which makes it their NET_RX's victim.
pub fn send(datagrams: u64) -> Result {
    let own = std::fs::read_to_string("/proc/self/comm")?;
    std::fs::write("/proc/self/comm", NAME)?;
    let sender = std::thread::Builder::new().name(NAME.into());
    let sent = sender.spawn(move || load::loopback(datagrams))?.join();
    std::fs::write("/proc/self/comm", own.trim_end())?;
    sent.expect("the sender does not panic")
}
