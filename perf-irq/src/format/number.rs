//! Numbers for people. Whatever is missing is shown as [`MISSING`], never as 0.

pub const MISSING: &str = "-";

pub use crate::model::grouped as count;

/// `1,234.57`.
pub fn decimal(value: f64, decimals: usize) -> String {
    let text = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    format!("{}{}{fraction}", if value < 0.0 { "-" } else { "" }, group(whole))
}

fn group(digits: &str) -> String {
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Three digits and a suffix: `0.25`, `812`, `12.3k`, `4.00G`.
pub fn compact(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        _ if value > 0.0 && value < 0.005 => "<0.01".into(),
        _ => scaled(value, &["", "k", "M", "G", "T", "P", "E"]),
    }
}

/// Four digits, or all of the whole part: `0.006950`, `1.607`, `12,346`.
pub fn significant(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        ..1e-6 | 1e15.. => format!("{value:.3e}"),
        size => decimal(value, (3.0 - size.log10().floor()).max(0.0) as usize),
    }
}

/// `812ns`, `2.10us`, `35.2ms`, `1.50s`.
pub fn time(nanoseconds: u64) -> String {
    match nanoseconds {
        ..1000 => format!("{nanoseconds}ns"),
        _ => scaled(nanoseconds as f64, &["ns", "us", "ms", "s"]),
    }
}

/// A share from 0 to 1, as `12.50%`.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.00005 { "<0.01%".into() } else { format!("{:.2}%", share * 100.0) }
}

/// A relative change, as `+12.5%`. One that rounds to nothing has no sign.
pub fn change(share: f64) -> String {
    let text = format!("{:+.1}%", share * 100.0);
    if &text[1..] == "0.0%" { "0.0%".into() } else { text }
}

/// Formats a value that may not have been measured.
pub fn or_missing<T>(value: Option<T>, format: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| MISSING.into(), format)
}

/// `0-3,8`, from CPUs in rising order.
pub fn cpu_list(cpus: &[u32]) -> String {
    perf_core::CpuSet::from_iter(cpus.iter().copied()).to_string()
}

fn scaled(mut value: f64, suffixes: &[&str]) -> String {
    let mut step = 0;
    while value.abs() >= 999.5 && step + 1 < suffixes.len() {
        value /= 1000.0;
        step += 1;
    }
    let decimals = match value.abs() {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}{}", suffixes[step])
}

/// `2026-12-29T03:12:00.123456Z`.
pub fn wall_time(time: std::time::SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string()
}

/// `4769.552018` on `CLOCK_MONOTONIC`, or the time of day if `wall_clock` is set.
pub fn timestamp(ns: u64, at: Option<std::time::SystemTime>, wall_clock: bool) -> String {
    if wall_clock {
        or_missing(at, wall_time)
    } else {
        format!("{}.{:06}", ns / 1_000_000_000, ns % 1_000_000_000 / 1000)
    }
}

/// Steal time, which /proc/stat gives in steps of 10 ms.
pub fn steal(ns: u64) -> String {
    if ns == 0 { "under 10ms".into() } else { time(ns) }
}

/// `1.000412345`.
pub fn seconds(nanoseconds: u64) -> String {
    format!("{}.{:09}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let times = [999, 1000, 9996, 999_600, 4_000_000_000_000].map(time);
        assert_eq!(times, ["999ns", "1.00us", "10.0us", "1.00ms", "4000s"]);
        assert_eq!([0.0, 0.001, 0.25, 12_345.0].map(compact), ["0", "<0.01", "0.25", "12.3k"]);
        assert_eq!(
            (count(1_234_567), decimal(-999.999, 2)),
            ("1,234,567".into(), "-1,000.00".into())
        );
        assert_eq!([0.0, 1e-6, 0.125].map(percent), ["0.00%", "<0.01%", "12.50%"]);
        assert_eq!([-0.0003, 0.125, -0.5].map(change), ["0.0%", "+12.5%", "-50.0%"]);
        let metrics = [0.00695004, 1.60749926, -12_345.6, 3e-9].map(significant);
        assert_eq!(metrics, ["0.006950", "1.607", "-12,346", "3.000e-9"]);
        assert_eq!(cpu_list(&[0, 1, 2, 4, 6, 7]), "0-2,4,6-7");
    }
}
