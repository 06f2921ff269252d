//! Lengths of time as people write them, such as `50us` or `1.5s`.

use std::time::Duration;

const UNITS: [(&str, f64); 9] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("µs", 1e3),
    ("μs", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
    ("m", 60e9),
    ("min", 60e9),
    ("h", 3600e9),
];

/// Ten years, which keeps every sum of times far from overflow.
const MAX_NANOSECONDS: f64 = 3.2e17;

/// A bare number is in `default_unit`.
pub fn parse_duration(text: &str, default_unit: &str) -> Result<Duration, String> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text[..text.len() - unit.len()].parse::<f64>().ok();
    let unit = if unit.is_empty() { default_unit } else { unit.trim_start() };
    let scale = UNITS.iter().find(|(name, _)| *name == unit).map(|(_, scale)| scale);
    match number.zip(scale).map(|(number, scale)| number * scale) {
        Some(time) if time <= MAX_NANOSECONDS => Ok(Duration::from_nanos(time.round() as u64)),
        Some(_) => Err("the longest time is ten years".into()),
        None => Err("write a number and one of ns, us, ms, s, m or h, such as 50us".into()),
    }
}
